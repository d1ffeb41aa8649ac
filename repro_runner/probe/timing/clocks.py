"""Slowness: makes the program's own clocks wait for the GPU, and adds up the sections that they time."""

from __future__ import annotations

import sys
import time
import timeit
from pathlib import Path
from types import CodeType
from typing import Any, Callable

from repro_runner.probe.failures import is_in_program
from repro_runner.probe.first_iterations import shortened_timeit
from repro_runner.probe.timing.rehearsal import Rehearsal
from repro_runner.probe.watcher import Watcher

CLOCKS = ("time", "perf_counter", "monotonic", "time_ns", "perf_counter_ns", "monotonic_ns")
TIMEIT_SHARE = 20  # one timeit call gets this fraction of the time budget, and its result is scaled up


class ClockWatcher(Watcher):
    def watch(self, code: CodeType) -> None:
        if not self.plan.untouched:
            Rehearsal(self.plan, self.journal).warm_up(self.source, Path(code.co_filename))
        self._now = time.perf_counter
        self.readings: list[float] = []
        """The program's first and last reading of a clock."""
        for name in CLOCKS:
            setattr(time, name, self._synchronized(getattr(time, name)))
        timeit.default_timer = time.perf_counter
        by_timeit: list[float] = []
        with shortened_timeit(
            seconds=self.plan.seconds / TIMEIT_SHARE, clock=self._settled_now, on_result=by_timeit.append
        ):
            started = self._settled_now()
            self.execute(code)
            whole = self._settled_now() - started
        clocked = self.readings[-1] - self.readings[0] if self.readings else 0
        self.journal.note("timed", seconds=sum(by_timeit) or clocked or whole)

    def _settled_now(self) -> float:
        if self.witness:
            self.witness.observe()
        self.synchronize()
        return self._now()

    def _synchronized(self, clock: Callable[[], Any]) -> Callable[[], Any]:
        def read() -> Any:
            if is_in_program(sys._getframe(1)):
                self.readings[1:] = [self._settled_now()]
            return clock()

        return read
