"""One run of one loop: its samples, its bounds, the branches that it took, and the clean-up after it."""

from __future__ import annotations

import contextlib
import gc
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Callable, Sequence

from repro_runner.probe.counters import COUNTER_NAMES
from repro_runner.probe.journal import NOT_MEASURED
from repro_runner.probe.memory.enlarging import Enlargements
from repro_runner.probe.memory.held import Held, held_by
from repro_runner.probe.memory.stages import Stage
from repro_runner.probe.watcher import Watcher

SAMPLES_PER_STRIDE = 4096  # then every second iteration, and so on, which bounds the file
WORTH_WAITING_FOR = 2**20  # bytes
WEIGHED_ONE_IN = 32  # of a comprehension's entries


@dataclass
class Answers:
    """How often a test gave one answer, and at which iterations it first and last did."""

    times: int = 0
    first: int = 0
    last: int = 0


def by_name(counters: tuple[int, int, int]) -> dict[str, int]:
    return {name: value for name, value in zip(COUNTER_NAMES, counters) if value != NOT_MEASURED}


class LoopRun:
    def __init__(self, watcher: Watcher, read: Callable[[], tuple[int, int, int]], number: int, seconds: float) -> None:
        self._watcher, self._read, self.number = watcher, read, number
        self._ceiling, self._stride = watcher.plan.ceiling, 1
        self._lock = threading.Lock()
        self.limit: float = watcher.plan.iterations
        self.count = 0
        self.turns = 0
        """Of the loop itself. They are fewer than `count` where an inner loop's are the iterations."""
        self.inner_threshold = 0
        """How long an inner loop has to be for that."""
        self._counts_batches = False
        self._relief: Sequence[str] = watcher.plan.task.get("relief", ())
        """The waits that an experiment adds to each iteration."""
        self.after_each: Callable[[], None] | None = None
        """Is called once an iteration has been counted."""
        self.stopped_by: str | None = None
        self.answers: dict[tuple[int, bool], Answers] = {}
        self.stages: dict[int, Stage] = defaultdict(Stage)
        self.empties_cache = False
        self._entries, self._weighed = Held(), 0
        self._started = self._now = time.monotonic()
        self.deadline = self._started + seconds
        self._first = self._warm = self._last = read()
        watcher.journal.sample(number, 0, self._first)

    def take_off(self, enlargements: Enlargements) -> None:
        read = self._read
        self._read = lambda: enlargements.taken_off(self.count, read)

    def tick(self) -> None:
        """Runs after each iteration. A wait here hides real leaks, so only the experiment on relief adds one."""
        if self._relief:
            self.wait(self._relief)
        with self._lock:
            self.count += 1
            if self.count % self._stride == 0:
                self._last = self._read()
                self._watcher.journal.sample(self.number, self.count, self._last)
                if self.count == 1:
                    self._warm = self._last
                if self.count == SAMPLES_PER_STRIDE * self._stride:
                    self._stride *= 2
        self._now = time.monotonic()
        if max(self._last) > self._ceiling:
            self.stopped_by = "memory"
        elif self._now > self.deadline:
            self.stopped_by = "time"
        elif self.count >= self.limit:
            self.stopped_by = "iterations"
        if self.after_each:
            self.after_each()

    def tick_for_a_batch(self) -> None:
        """Counts a turn of an inner loop."""
        if not self._counts_batches:
            self._counts_batches = True
            self._watcher.journal.note("counts_batches", number=self.number, iterations=self.count)
        self.tick()

    def end_if_grown(self, iterations: int, rate: float) -> None:
        """Ends the loop at this count, if any counter has gained `rate` bytes in each iteration."""
        if self.count != iterations or self.stopped_by:
            return
        if any(now - warm > rate * iterations for warm, now in zip(self._warm, self._last)):
            self.stopped_by = "iterations"

    def note_answer(self, test: int, answer: bool) -> None:
        if (test, answer) not in self.answers:
            self.answers.setdefault((test, True), Answers())
            self.answers.setdefault((test, False), Answers())
        if not self.stopped_by:  # what runs after a cut is not on the curve
            answers = self.answers[test, answer]
            if not answers.times:
                answers.first = self.count
            answers.times += 1
            answers.last = self.count

    def note_entry(self, entry: object) -> None:
        """Counts one entry of a comprehension as an iteration."""
        if self.stopped_by:
            return
        if self.count % WEIGHED_ONE_IN == 0 or self.count < WEIGHED_ONE_IN:
            self._entries.add(held_by([entry]))
            self._weighed += 1
        self.turns += 1
        self.tick()

    def entries_kept(self) -> Held:
        kept = Held()
        kept.add(self._entries, times=self.count / max(self._weighed, 1))
        return kept

    def wait(self, waits: Sequence[str]) -> None:
        backend = self._watcher.backend
        actions = {"synchronize": backend.synchronize, "collect": gc.collect, "empty_cache": backend.empty_cache}
        with contextlib.suppress(RuntimeError):  # after running out of memory, say
            for name in waits:
                actions[name]()  # type: ignore[operator]

    def finish(self, waits: Sequence[str] = (), cleans_up: bool = True, **facts: object) -> None:
        """Notes the end, and what the program's own `waits` and then our clean-up leave of the growth."""
        after_waits = after_clean_up = {}
        if waits:
            self.wait(waits)
            after_waits = by_name(self._read())
        if cleans_up:
            after_clean_up = by_name(self._clean_up())
        self._watcher.journal.note(
            "loop_end",
            number=self.number,
            iterations=self.count,
            turns=self.turns,
            seconds=round(self._now - self._started, 4),
            stopped_by=self.stopped_by,
            before=by_name(self._first),
            after=by_name(self._last),
            after_waits=after_waits,
            after_clean_up=after_clean_up,
            **facts,
        )

    def _clean_up(self) -> tuple[int, int, int]:
        self.wait(("synchronize", "collect", "empty_cache"))
        # Metal lets go of memory some seconds after empty_cache. A loop that calls that has had those seconds.
        seconds = self._watcher.plan.settle_seconds
        has_waited = self.empties_cache and self._now - self._started > seconds
        deadline = time.monotonic() + (0 if has_waited else seconds)
        while self._watcher.witness and self._is_held() and time.monotonic() < deadline:
            time.sleep(0.1)
        return self._read()

    def _is_held(self) -> bool:
        grown = [(last - warm, now - warm) for warm, last, now in zip(self._warm, self._last, self._read())]
        return any(growth > WORTH_WAITING_FOR and left > growth / 10 for growth, left in grown)
