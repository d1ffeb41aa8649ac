"""Lets a person's command pass the work that nobody waits for."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_GIVING_WAY_SECONDS = 1  # so that a stream of commands cannot stop all other work
_HANDOVER_SECONDS = 0.05  # in which a command's next step begins, on another thread


class RightOfWay:
    """Python runs one thread at a time, and GitHub takes one write a second, so the others have to stand aside."""

    def __init__(self) -> None:
        self._holders: set[int] = set()
        self._last_holder, self._released_at = 0, 0.0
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
                self._last_holder, self._released_at = threading.get_ident(), time.monotonic()
                self._changed.notify_all()

    def give_way(self) -> None:
        """Waits until a command's steps are over, unless this thread is taking them."""
        thread, deadline = threading.get_ident(), time.monotonic() + _LONGEST_GIVING_WAY_SECONDS
        with self._changed:
            while thread not in self._holders:
                until = deadline
                if not self._holders:
                    if thread == self._last_holder:
                        return
                    until = min(deadline, self._released_at + _HANDOVER_SECONDS)
                if until <= time.monotonic():
                    return
                self._changed.wait(until - time.monotonic())
