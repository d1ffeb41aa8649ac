"""Takes off the counters what a loop adds to the program's own tensors, as with `tokens = torch.cat([tokens, new])`.

Such a variable holds ever more bytes in a fixed number of tensors. A leak adds tensors, so it is never taken for one.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable, Container, Iterable, Tuple

from repro_runner.probe.backends import running_backend
from repro_runner.probe.journal import NOT_MEASURED
from repro_runner.probe.memory.containers import LARGEST_RECORD, variables_of
from repro_runner.probe.memory.held import KNOWN_LIBRARIES, Storages, held_by

Counters = Tuple[int, int, int]

# Variables are weighed ever more seldom, from just after the iteration at which graphs are detached.
FIRST_WEIGHING, LEAST_GAP, GAP_SHARE = 10, 2, 8
# A batch of random length often grows, but hardly ever goes through this many weighings without shrinking.
LEAST_WEIGHINGS, LEAST_RISES = 5, 3
LEAST_BLAMED = 2**12  # bytes; a mask that gains less is not why memory grows
# MPS takes 8 MiB at a time, 32 MiB for tensors over 1 MiB, and 1 GiB from 10 MiB on. CUDA takes multiples of 2 MiB.
SMALLEST_HEAP, SMALL_HEAPS, LARGE_HEAP = 2**21, 2**23 + 2**25, 2**30
HEAP_BOOKKEEPING = 2**17  # bytes that the driver may take beside a heap
MOST_HEAPS = 3  # as many as an allocator that settles may take


def total_of(storages: Storages, on_device: bool | None = None) -> int:
    return sum(each.size for each in storages.values() if on_device in (None, each.is_on_device))


def has_new_shapes(now: Storages, before: Storages) -> bool:
    """Says whether they are as many tensors, in other shapes. A storage that grows under one shape is torch's doing."""
    return len(now) == len(before) and any(a.shape != b.shape for a, b in zip(now.values(), before.values()))


def fits_new_heaps(rise: int, held: int) -> bool:
    """Says whether an allocator could take this much at once to enlarge tensors of `held` bytes, and copy them."""
    if rise < SMALLEST_HEAP or rise % SMALLEST_HEAP > HEAP_BOOKKEEPING:
        return False
    if rise >= LARGE_HEAP and held >= SMALLEST_HEAP:  # a result that is computed from them may be larger than they are
        rise -= LARGE_HEAP
    return rise <= SMALL_HEAPS + 2 * held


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

    def __init__(
        self, frame: FrameType, assigned: Container[str] | None, on_found: Callable[[str], None] | None
    ) -> None:
        self._frame, self._assigned, self._on_found = frame, assigned, on_found
        self._candidates: dict[str, Candidate] = {}
        self._decided: set[str] = set()
        self._next_weighing = FIRST_WEIGHING
        self._found: list[str] = []
        self._followed: Storages = {}
        self._on_device = self._on_host = 0  # what the variables have gained since they were found
        self._most_on_device = self._most_on_host = 0  # a process hardly shrinks when a tensor does
        self._heaps: list[int] = []
        self._last_driver = self._first_process = 0
        self._at_first: Storages = {}
        if on_found:
            held_by(variables_of(frame).values(), self._at_first)

    def taken_off(self, iteration: int, read: Callable[[], Counters]) -> Counters:
        if self._found:
            self._follow()
        if iteration >= self._next_weighing:
            self._next_weighing = iteration + max(LEAST_GAP, iteration // GAP_SHARE)
            self._weigh(iteration)
        allocated, driver, process = read()
        if self._on_found and self._found:
            driver, process = self._without_new_heaps(driver), self._beyond_the_tensors(process, driver)
        return _less(allocated, self._on_device), driver, process

    def _without_new_heaps(self, driver: int) -> int:
        """The allocator answers larger tensors with a few large heaps. Any finer or further growth stays."""
        rise = driver - (self._last_driver or driver)
        self._last_driver = driver
        if len(self._heaps) < MOST_HEAPS and fits_new_heaps(rise, total_of(self._followed, on_device=True)):
            self._heaps.append(rise)
        return _less(driver, sum(self._heaps))

    def _beyond_the_tensors(self, process: int, driver: int) -> int:
        """The driver's bytes may be the process's too. Growth that fits neither stays, so none hides behind them."""
        self._first_process = self._first_process or process
        rest = process - self._first_process - self._most_on_host
        shared = min(self._most_on_device, driver) if running_backend().uses_the_hosts_memory else 0
        return self._first_process + min(abs(rest), abs(rest - shared))

    def _storages(self, names: Iterable[str]) -> Storages:
        storages: Storages = {}
        variables = variables_of(self._frame)
        follows_leaf = self._is_a_new_parameter if self._on_found else None
        held_by([variables.get(name) for name in names], storages, follows_leaf)
        return {address: storage for address, storage in storages.items() if storage.size}

    def _is_a_new_parameter(self, leaf: Any) -> bool:
        """A loop that replaces a parameter with a larger one leaves the one before in the graph of its last loss."""
        first = self._at_first.get(leaf.data_ptr() - leaf.storage_offset() * leaf.element_size())
        is_new = first is None or first.shape != leaf.shape
        return is_new and type(leaf).__name__ == "Parameter"

    def _weigh(self, iteration: int) -> None:
        for name, value in variables_of(self._frame).items():
            if name not in self._decided and self._may_be_the_programs_doing(name, value):
                self._weigh_one(name, iteration)

    def _may_be_the_programs_doing(self, name: str, value: Any) -> bool:
        """What grows with no assignment was enlarged by torch, unless it is a library's own, like a model's cache."""
        is_a_librarys = not type(value).__module__.startswith(KNOWN_LIBRARIES)
        return self._assigned is None or name in self._assigned or is_a_librarys

    def _weigh_one(self, name: str, iteration: int) -> None:
        now, candidate = self._storages([name]), self._candidates.get(name)
        if candidate is None or len(now) > len(candidate.storages):  # as after `cache = None`
            self._candidates[name] = Candidate(iteration, total_of(now), now)
            return
        before, candidate.storages = candidate.storages, now
        is_larger = total_of(now) > total_of(before) and has_new_shapes(now, before)
        if not is_larger and total_of(now) != total_of(before):
            self._decided.add(name)
            return
        candidate.weighings += 1
        candidate.rises += is_larger
        if candidate.weighings < LEAST_WEIGHINGS or candidate.rises < LEAST_RISES:
            return
        gained = total_of(now) - candidate.first_size
        if name not in self._found and (self._on_found or gained <= LARGEST_RECORD * (iteration - candidate.since)):
            self._found.append(name)
            self._followed = self._storages(self._found)
        if self._on_found is None or gained >= LEAST_BLAMED:
            self._decided.add(name)
            if self._on_found:
                self._on_found(name)

    def _follow(self) -> None:
        """Adds what the variables have gained. A tensor that is new to them is no enlargement, and stays on."""
        now, before = self._storages(self._found), self._followed
        if len(now) == len(before):
            self._on_device += total_of(now, on_device=True) - total_of(before, on_device=True)
            self._on_host += total_of(now, on_device=False) - total_of(before, on_device=False)
            self._most_on_device = max(self._most_on_device, self._on_device)
            self._most_on_host = max(self._most_on_host, self._on_host)
        if len(now) >= len(before):
            self._followed = now


def _less(reading: int, size: int) -> int:
    return reading if reading == NOT_MEASURED else max(reading - size, 0)
