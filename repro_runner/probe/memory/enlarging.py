"""Takes off the counters what a loop adds to the program's own tensors, as with `tokens = torch.cat([tokens, new])`.

Such a variable holds ever more bytes in a fixed number of tensors. A leak adds tensors, so it is never taken for one.
"""

from __future__ import annotations

from types import FrameType
from typing import Callable, Iterable, Tuple

from repro_runner.probe.journal import NOT_MEASURED
from repro_runner.probe.memory.containers import LARGEST_RECORD, variables_of
from repro_runner.probe.memory.held import Storages, held_by

Counters = Tuple[int, int, int]

# A variable has to grow from each of these iterations to the next. They follow the one at which graphs are detached.
WEIGHED_AT = (10, 12, 14, 16, 18, 20)
SMALLEST_HEAP = 2**21  # bytes; MPS takes 8 MiB at a time, and 32 MiB for tensors over 1 MiB
MOST_HEAPS = 3  # as many as an allocator that settles may take


def total_of(storages: Storages, on_device: bool | None = None) -> int:
    return sum(each.size for each in storages.values() if on_device in (None, each.is_on_device))


def has_new_shapes(now: Storages, before: Storages) -> bool:
    """Says whether they are as many tensors, in other shapes. A storage that grows under one shape is torch's doing."""
    return len(now) == len(before) and any(a.shape != b.shape for a, b in zip(now.values(), before.values()))


class Enlargements:
    """Without `on_found`, it takes off only what is as small as a record, and only from the exact counter.

    With it, all is taken off, and it is given each variable's name. That is for an experiment, which blames them.
    """

    def __init__(self, frame: FrameType, on_found: Callable[[str], None] | None) -> None:
        self._frame, self._on_found = frame, on_found
        self._growing: dict[str, Storages] = {}
        self._base: Storages = {}
        self._weighed_at = self._on_device = 0
        self._most_on_device = self._most_on_host = 0  # a process hardly shrinks when a tensor does
        self._heaps: list[int] = []
        self._last_driver = self._first_process = 0

    def taken_off(self, iteration: int, read: Callable[[], Counters]) -> Counters:
        if iteration in WEIGHED_AT and iteration > self._weighed_at:
            self._weighed_at = iteration
            self._narrow_down(iteration)
        elif self._base:
            self._follow()
        allocated, driver, process = read()
        if self._on_found and self._base:
            driver, process = self._without_new_heaps(driver), self._beyond_the_tensors(process)
        return _less(allocated, self._on_device), driver, process

    def _without_new_heaps(self, driver: int) -> int:
        """The allocator answers larger tensors with a few large heaps. Any finer or further growth stays."""
        rise = driver - (self._last_driver or driver)
        self._last_driver = driver
        if rise >= SMALLEST_HEAP and len(self._heaps) < MOST_HEAPS:
            self._heaps.append(rise)
        return _less(driver, sum(self._heaps))

    def _beyond_the_tensors(self, process: int) -> int:
        """The device's bytes may be the process's too. Growth that fits neither stays, so none hides behind them."""
        self._first_process = self._first_process or process
        rest = process - self._first_process - self._most_on_host
        return self._first_process + min(abs(rest), abs(rest - self._most_on_device))

    def _storages(self, names: Iterable[str]) -> Storages:
        storages: Storages = {}
        variables = variables_of(self._frame)
        held_by([variables.get(name) for name in names], storages)
        return storages

    def _narrow_down(self, iteration: int) -> None:
        if iteration == WEIGHED_AT[0]:
            self._growing = {name: self._storages([name]) for name in variables_of(self._frame)}
            return
        most = float("inf") if self._on_found else LARGEST_RECORD * (WEIGHED_AT[1] - WEIGHED_AT[0])
        for name, before in list(self._growing.items()):
            now = self._growing[name] = self._storages([name])
            if not has_new_shapes(now, before) or not 0 < total_of(now) - total_of(before) <= most:
                del self._growing[name]
        if iteration == WEIGHED_AT[-1]:
            self._base = self._storages(self._growing)
            if self._on_found:
                for name in self._growing:
                    self._on_found(name)

    def _follow(self) -> None:
        now = self._storages(self._growing)
        if len(now) == len(self._base):
            self._on_device = total_of(now, on_device=True) - total_of(self._base, on_device=True)
            self._most_on_device = max(self._most_on_device, self._on_device)
            self._most_on_host = max(self._most_on_host, total_of(now) - total_of(self._base) - self._on_device)


def _less(reading: int, size: int) -> int:
    return reading if reading == NOT_MEASURED else max(reading - size, 0)
