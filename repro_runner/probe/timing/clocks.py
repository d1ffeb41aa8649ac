"""Slowness: makes the program's own clocks wait for the GPU, and adds up the sections that they time."""

from __future__ import annotations

import sys
import time
import timeit
from pathlib import Path
from types import CodeType
from typing import Any, Callable

from repro_runner.probe.timing.rehearsal import Rehearsal
from repro_runner.probe.watcher import Watcher

CLOCKS = ("time", "perf_counter", "monotonic", "time_ns", "perf_counter_ns", "monotonic_ns")
TIMEIT_SHARE = 20  # one timeit call gets this fraction of the time budget, and its result is scaled up


class ClockWatcher(Watcher):
    def compile(self, source: str, path: Path) -> CodeType:
        self._source, self._path = source, path
        return super().compile(source, path)

    def watch(self, code: CodeType) -> None:
        if not self.plan.untouched:
            Rehearsal(self.plan, self.journal).warm_up(self._source, self._path)
        self._now, self._filename = time.perf_counter, code.co_filename
        self._readings: list[float] = []
        self._timeit_seconds = 0.0
        for name in CLOCKS:
            setattr(time, name, self._synchronized(getattr(time, name)))
        timeit.default_timer = time.perf_counter
        timeit.Timer.timeit = self._bounded(timeit.Timer.timeit)  # type: ignore[method-assign]
        started = self._settled_now()
        self.execute(code)
        whole = self._settled_now() - started
        clocked = self._readings[-1] - self._readings[0] if self._readings else 0
        self.journal.note("timed", seconds=self._timeit_seconds or clocked or whole)

    def _settled_now(self) -> float:
        if self.witness:
            self.witness.observe()
        self.synchronize()
        return self._now()

    def _synchronized(self, clock: Callable[[], Any]) -> Callable[[], Any]:
        def read() -> Any:
            if sys._getframe(1).f_code.co_filename == self._filename:
                self._readings[1:] = [self._settled_now()]
            return clock()

        return read

    def _bounded(self, original: Callable[[Any, int], float]) -> Any:
        def run(timer: Any, number: int = 1_000_000) -> float:
            timer.timer = self._settled_now
            done, seconds = 0, 0.0
            while done < number and seconds < self.plan.seconds / TIMEIT_SHARE:
                batch = min(max(3 * done, 1), number - done)
                seconds += original(timer, batch)
                done += batch
            seconds *= number / max(done, 1)
            self._timeit_seconds += seconds
            return seconds

        return run
