"""One run of one loop: its samples, its bounds, and the clean-up after it."""

from __future__ import annotations

import contextlib
import gc
import time
from typing import Callable

from repro_runner.probe.counters import COUNTER_NAMES
from repro_runner.probe.journal import NOT_MEASURED
from repro_runner.probe.watcher import Watcher

SAMPLES_PER_STRIDE = 4096  # then every second iteration, and so on, which bounds the file
WORTH_WAITING_FOR = 2**20  # bytes


class LoopRun:
    def __init__(self, watcher: Watcher, read: Callable[[], tuple[int, int, int]], number: int, seconds: float) -> None:
        self._watcher, self._read, self.number = watcher, read, number
        self._ceiling, self._stride = watcher.plan.ceiling, 1
        self.limit: float = watcher.plan.iterations
        self.count = 0
        self.stopped_by: str | None = None
        self._started = self._now = time.monotonic()
        self._deadline = self._started + seconds
        self._first = self._warm = self._last = read()
        watcher.journal.sample(number, 0, self._first)

    def tick(self) -> None:
        """Runs after each iteration. A `synchronize` or `empty_cache` here would hide real leaks."""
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
        elif self._now > self._deadline:
            self.stopped_by = "time"
        elif self.count >= self.limit:
            self.stopped_by = "iterations"

    def finish(self, **facts: object) -> None:
        def named(counters: tuple[int, int, int]) -> dict[str, int]:
            return {name: value for name, value in zip(COUNTER_NAMES, counters) if value != NOT_MEASURED}

        self._watcher.journal.note(
            "loop_end",
            number=self.number,
            iterations=self.count,
            seconds=round(self._now - self._started, 4),
            stopped_by=self.stopped_by,
            before=named(self._first),
            after=named(self._last),
            after_clean_up=named(self._clean_up()),
            **facts,
        )

    def _clean_up(self) -> tuple[int, int, int]:
        with contextlib.suppress(RuntimeError):  # after running out of memory, say
            self._watcher.synchronize()
            gc.collect()
            self._watcher.backend.empty_cache()
        deadline = time.monotonic() + self._watcher.plan.settle_seconds
        # Metal lets go of memory some seconds after empty_cache.
        while self._watcher.witness and self._is_held() and time.monotonic() < deadline:
            time.sleep(0.1)
        return self._read()

    def _is_held(self) -> bool:
        grown = [(last - warm, now - warm) for warm, last, now in zip(self._warm, self._last, self._read())]
        return any(growth > WORTH_WAITING_FOR and left > growth / 10 for growth, left in grown)
