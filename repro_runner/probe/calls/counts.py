"""Slowness: counts each distinct call that the program makes once it has read a clock."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from types import CodeType

from repro_runner.probe.calls.recorder import CallRecorder, NotedCall
from repro_runner.probe.timing.clocks import ClockWatcher


class CountingWatcher(ClockWatcher):
    """A program that reads no clock is counted whole. One that outlasts its seconds is counted that far."""

    def execute(self, code: CodeType) -> None:
        self._set_up: Counter[NotedCall] = Counter()
        self._timed: Counter[NotedCall] = Counter()
        self._deadline = time.monotonic() + self.plan.seconds
        recorder = CallRecorder(self, self._count)
        with suppress(SystemExit), recorder.recording():
            super().execute(code)
        for noted, count in (self._timed or self._set_up).items():
            self.journal.note_call(kind="counted", calls_per_iteration=count, **noted.facts)

    def _count(self, noted: NotedCall) -> None:
        (self._timed if self._readings else self._set_up)[noted] += 1
        if time.monotonic() > self._deadline:
            raise SystemExit("the time for counting calls ran out")
