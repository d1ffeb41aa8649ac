"""Lets a person's command pass the work that nobody waits for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_GIVING_WAY_SECONDS = 1  # so that a stream of commands cannot stop all other work


class RightOfWay:
    """Python runs one thread at a time, and GitHub takes one write a second, so the others have to stand aside."""

    def __init__(self) -> None:
        self._holders: set[int] = set()
        self._changed = threading.Condition()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._changed:
            self._holders.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._holders.remove(threading.get_ident())
                self._changed.notify_all()

    def give_way(self) -> None:
        """Waits for those who hold it, unless this thread is one of them."""
        with self._changed:
            if threading.get_ident() not in self._holders:
                self._changed.wait_for(lambda: not self._holders, _LONGEST_GIVING_WAY_SECONDS)
