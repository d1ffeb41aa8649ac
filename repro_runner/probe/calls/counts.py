"""Slowness: counts each distinct call that the program makes once it has read a clock."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import contextmanager, suppress
from typing import Iterator

from repro_runner.probe.calls.recorder import CallRecorder, NotedCall
from repro_runner.probe.journal import Journal
from repro_runner.probe.plan import Plan
from repro_runner.probe.timing.clocks import ClockWatcher


def counting_calls(plan: Plan, journal: Journal) -> ClockWatcher:
    """A program that reads no clock is counted whole. One that outlasts its seconds is counted that far."""
    watcher, deadline = ClockWatcher(plan, journal), time.monotonic() + plan.seconds
    set_up: Counter[NotedCall] = Counter()
    timed: Counter[NotedCall] = Counter()

    def count(noted: NotedCall) -> None:
        (timed if watcher.readings else set_up)[noted] += 1
        if time.monotonic() > deadline:
            raise SystemExit("the time for counting calls ran out")

    @contextmanager
    def counting() -> Iterator[None]:
        with suppress(SystemExit), CallRecorder(watcher, count).recording():
            yield
        for noted, calls in list((timed or set_up).items()):
            journal.note_call(kind="counted", calls_per_iteration=calls, **noted.facts)

    watcher.surroundings.append(counting)
    return watcher
