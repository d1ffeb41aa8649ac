"""Takes off the counters what a loop adds to the program's own tensors, as with `tokens = torch.cat([tokens, new])`.

Such a variable holds ever more bytes in a fixed number of tensors. A leak adds tensors, so it is never taken for one.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import FrameType
from typing import Callable, Iterable, Tuple

from repro_runner.probe.backends import running_backend
from repro_runner.probe.journal import NOT_MEASURED
from repro_runner.probe.memory.containers import LARGEST_RECORD, variables_of
from repro_runner.probe.memory.held import Storages, held_by

Counters = Tuple[int, int, int]

# Variables are weighed ever more seldom, from just after the iteration at which graphs are detached.
FIRST_WEIGHING, LEAST_GAP, GAP_SHARE = 10, 2, 8
# A batch of random length often grows, but hardly ever goes through this many weighings without shrinking.
LEAST_WEIGHINGS, LEAST_RISES = 5, 3
SMALLEST_HEAP = 2**21  # bytes; MPS takes 8 MiB at a time, and 32 MiB for tensors over 1 MiB
MOST_HEAPS = 3  # as many as an allocator that settles may take


def total_of(storages: Storages, on_device: bool | None = None) -> int:
    return sum(each.size for each in storages.values() if on_device in (None, each.is_on_device))


def has_new_shapes(now: Storages, before: Storages) -> bool:
    """Says whether they are as many tensors, in other shapes. A storage that grows under one shape is torch's doing."""
    return len(now) == len(before) and any(a.shape != b.shape for a, b in zip(now.values(), before.values()))


@dataclass
class Candidate:
    """A variable that has never shrunk, since the iteration at which it first held these tensors."""

    since: int
    first_size: int
    storages: Storages
    weighings: int = 0
    rises: int = 0


class Enlargements:
    """Without `on_found`, it takes off only what is as small as a record, and only from the exact counter.

    With it, all is taken off, and it is given each variable's name. That is for an experiment, which blames them.
    """

    def __init__(self, frame: FrameType, on_found: Callable[[str], None] | None) -> None:
        self._frame, self._on_found = frame, on_found
        self._candidates: dict[str, Candidate] | None = None
        self._next_weighing = FIRST_WEIGHING
        self._found: list[str] = []
        self._followed: Storages = {}
        self._on_device = self._on_host = 0  # what the variables have gained since they were found
        self._most_on_device = self._most_on_host = 0  # a process hardly shrinks when a tensor does
        self._heaps: list[int] = []
        self._last_driver = self._first_process = 0

    def taken_off(self, iteration: int, read: Callable[[], Counters]) -> Counters:
        if self._found:
            self._follow()
        if iteration >= self._next_weighing:
            self._next_weighing = iteration + max(LEAST_GAP, iteration // GAP_SHARE)
            self._weigh(iteration)
        allocated, driver, process = read()
        if self._on_found and self._found:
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
        shared = self._most_on_device if running_backend().uses_the_hosts_memory else 0
        return self._first_process + min(abs(rest), abs(rest - shared))

    def _storages(self, names: Iterable[str]) -> Storages:
        storages: Storages = {}
        variables = variables_of(self._frame)
        held_by([variables.get(name) for name in names], storages)
        return storages

    def _weigh(self, iteration: int) -> None:
        if self._candidates is None:
            self._candidates = {name: Candidate(iteration, 0, {}) for name in variables_of(self._frame)}
        for name, candidate in list(self._candidates.items()):
            now, before = self._storages([name]), candidate.storages
            if not before:  # as with `cache = None` before the loop
                self._candidates[name] = Candidate(iteration, total_of(now), now)
                continue
            is_larger = total_of(now) > total_of(before) and has_new_shapes(now, before)
            if len(now) != len(before) or not (is_larger or total_of(now) == total_of(before)):
                del self._candidates[name]
                continue
            candidate.storages = now
            candidate.weighings += 1
            candidate.rises += is_larger
            if candidate.weighings >= LEAST_WEIGHINGS and candidate.rises >= LEAST_RISES:
                del self._candidates[name]
                self._take_up(name, (total_of(now) - candidate.first_size) / (iteration - candidate.since))

    def _take_up(self, name: str, rate: float) -> None:
        if self._on_found:
            self._on_found(name)
        elif rate > LARGEST_RECORD:
            return
        self._found.append(name)
        self._followed = self._storages(self._found)

    def _follow(self) -> None:
        now, before = self._storages(self._found), self._followed
        if len(now) == len(before):
            self._followed = now
            self._on_device += total_of(now, on_device=True) - total_of(before, on_device=True)
            self._on_host += total_of(now, on_device=False) - total_of(before, on_device=False)
            self._most_on_device = max(self._most_on_device, self._on_device)
            self._most_on_host = max(self._most_on_host, self._on_host)


def _less(reading: int, size: int) -> int:
    return reading if reading == NOT_MEASURED else max(reading - size, 0)
