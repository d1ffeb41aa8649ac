"""Leaks: records the first iterations of the loop that grew, and then replays each distinct call in its own loop."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.growth import CallRunner, GrowthMeter
from repro_runner.probe.calls.recorder import CallRecorder, NotedCall
from repro_runner.probe.calls.source import source_of_call
from repro_runner.probe.loops import Site
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.memory.watcher import MemoryWatcher

ACCOUNTS_FOR = 0.6  # of the program's growth
SECONDS_FOR_A_CALL = 2.0
OWN_SHARE = 1 / 3  # of its leak has to stay when a function is given a layer that does nothing


def with_idle_layers(call: RecordedCall) -> RecordedCall:
    def idle(argument: Any) -> Any:
        return {"layer": "Identity()"} if isinstance(argument, dict) and "layer" in argument else argument

    return call.with_arguments(idle)


@dataclass
class LeakSuspect:
    noted: NotedCall
    call: RecordedCall
    calls_per_iteration: float
    on_new_inputs: bool = False


class LeakScreenWatcher(MemoryWatcher):
    """Its instructions give the loop's `line`, the `counter` that grew, the `bytes_per_iteration` and the `seconds`."""

    def watch(self, code: CodeType) -> None:
        self._recorder = CallRecorder(self, self._count)
        self._leak = self._recorder.journal.instructions
        self._counts: dict[LoopRun, Counter[NotedCall]] = {}
        # The code after a loop may fail, since the loop was cut short.
        with suppress(Exception, SystemExit), self._recorder.recording():
            super().watch(code)
            if not self._counts:
                self._repeat_program(code)
        self._deadline = time.monotonic() + self._leak["seconds"]
        for suspects in self._rounds():
            explained = sum(map(self._growth_per_iteration, suspects))
            if explained >= ACCOUNTS_FOR * self._leak["bytes_per_iteration"]:
                return

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        run = super()._begin(site, length)
        if site.line == self._leak["line"]:
            self._counts[run] = Counter()
        return run

    def _count(self, noted: NotedCall) -> None:
        if self._run and self._run in self._counts:
            self._counts[self._run][noted] += 1

    def _rounds(self) -> list[list[LeakSuspect]]:
        """From the narrowest to the widest: ops, whole functions, their backward passes, and a leak of the inputs."""
        frequencies: dict[NotedCall, float] = defaultdict(float)
        for run, counts in self._counts.items():
            for noted, count in counts.items():
                frequencies[noted] = max(frequencies[noted], count / max(run.count, 1))
        suspects = [LeakSuspect(noted, noted.call, frequency) for noted, frequency in frequencies.items()]
        ops = [suspect for suspect in suspects if suspect.call.is_op]
        functions = [suspect for suspect in suspects if not suspect.call.is_op]
        differentiable = [suspect for suspect in functions if suspect.call.has_gradient]
        rounds = [
            ops,
            functions,
            [replace(each, call=replace(each.call, with_backward=True)) for each in differentiable],
        ]
        return rounds + [[replace(suspect, on_new_inputs=True) for suspect in earlier] for earlier in rounds]

    def _rate(self, suspect: LeakSuspect) -> float:
        if time.monotonic() > self._deadline:
            raise SystemExit("the time for replays ran out")
        source, raises = source_of_call(suspect.call), suspect.noted.has_raised
        expected = self._leak["bytes_per_iteration"] / suspect.calls_per_iteration
        meter = GrowthMeter(self.plan.device, self._leak["counter"])
        try:
            runner = CallRunner(source.set_up, source.expression, self.plan.device, tolerates_errors=raises)
            return meter.measure(runner, expected, SECONDS_FOR_A_CALL, suspect.on_new_inputs).bytes_per_call
        except Exception:  # random inputs do not suit every call
            return 0

    def _growth_per_iteration(self, suspect: LeakSuspect) -> float:
        rate, idle = self._rate(suspect), replace(suspect, call=with_idle_layers(suspect.call))
        if rate > 0 and idle.call != suspect.call and self._rate(idle) < OWN_SHARE * rate:
            return 0  # the leak is the layer's, and not of the function that runs it
        if rate > 0:
            how = {"calls_per_iteration": suspect.calls_per_iteration, "on_new_inputs": suspect.on_new_inputs}
            calls = {**suspect.noted.facts, "call": suspect.call.as_fields()}
            self._recorder.journal.note(
                kind="leaks", bytes_per_call=rate, raises=suspect.noted.has_raised, **how, **calls
            )
        return max(rate, 0) * suspect.calls_per_iteration
