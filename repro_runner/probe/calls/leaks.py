"""Leaks: records the first iterations of the program's loops, and then replays each distinct call in its own loop."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any

from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.growth import CallRunner, GrowthMeter
from repro_runner.probe.calls.recorder import WAITS, CallRecorder, NotedCall
from repro_runner.probe.calls.source import source_of_call, wait_source
from repro_runner.probe.loops import Site
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.memory.watcher import MemoryWatcher

ACCOUNTS_FOR = 0.6  # of the program's growth has to be found before any op is named
NEARLY_ALL = 0.9  # with less of the growth found, a further op may leak too
SECONDS_FOR_A_CALL = 2.0
OWN_SHARE = 1 / 3  # of its leak has to stay when a function is given a layer that does nothing
# Of the growth, the least that makes a call a leak. Only the process counter drifts by itself.
LEAST_SHARE = {"allocated": 0.001, "driver": 0.001, "process": 0.05}


def with_idle_layers(call: RecordedCall) -> RecordedCall:
    def idle(argument: Any) -> Any:
        return {"layer": "Identity()"} if isinstance(argument, dict) and "layer" in argument else argument

    return call.with_arguments(idle)


@dataclass
class LeakSuspect:
    noted: NotedCall
    call: RecordedCall
    calls_per_iteration: float
    wait: str | None
    """The function that waits for the GPU after each call."""
    on_new_inputs: bool = False
    bytes_per_call: float = 0


def growth_of(suspects: list[LeakSuspect]) -> float:
    return sum(suspect.bytes_per_call * suspect.calls_per_iteration for suspect in suspects)


@dataclass
class LoopCalls:
    """What one run of one of the program's loops called."""

    line: int
    calls: Counter[NotedCall] = field(default_factory=Counter)
    waits: Counter[str] = field(default_factory=Counter)


class LeakingCallsWatcher(MemoryWatcher):
    """Its instructions give the `line` of the loop that grew, its `rates` by counter, and the `seconds` for replays.

    The counters come in the order allocated, driver, process.
    """

    def watch(self, code: CodeType) -> None:
        self._recorder = CallRecorder(self, self._count_call, self._count_wait)
        self._leak = self._recorder.journal.instructions
        self._loops: dict[LoopRun, LoopCalls] = {}
        # The code after a loop may fail, since the loop was cut short.
        with suppress(Exception, SystemExit), self._recorder.recording():
            super().watch(code)
            if all(loop.line != self._leak["line"] for loop in self._loops.values()):
                self._repeat_program(code)
        self._deadline = time.monotonic() + self._leak["seconds"]
        leading, others = self._suspects()
        found: list[LeakSuspect] = []
        for counter, growth in self._leak["rates"].items():
            # One leak may move several counters. The driver's follows live tensors, in steps too rare for a replay.
            explained = growth_of(found if counter == "driver" else self._leaking(found, counter))
            growth_left = growth - explained
            if growth_left > (1 - NEARLY_ALL) * growth:
                known = {suspect.noted for suspect in found}
                leaks = self._explain([each for each in leading if each.noted not in known], counter, growth_left)
                self._note("leaks", leaks, counter)
                found += leaks
            self._note("leaks_elsewhere", self._leaking(others, counter), counter)

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        run = super()._begin(site, length)
        self._loops[run] = LoopCalls(site.line)
        return run

    def _count_call(self, noted: NotedCall) -> None:
        if self._run:
            self._loops[self._run].calls[noted] += 1

    def _count_wait(self, name: str) -> None:
        if self._run:
            self._loops[self._run].waits[name] += 1

    def _suspects(self) -> tuple[list[LeakSuspect], list[LeakSuspect]]:
        """Returns the calls of the loop that grew most, and the ops that only the program's other loops call."""
        leading: dict[NotedCall, LeakSuspect] = {}
        others: dict[NotedCall, LeakSuspect] = {}
        for run, loop in self._loops.items():
            iterations = max(run.count, 1)
            usual_waits = [name for name in WAITS if 2 * loop.waits[name] >= iterations]
            wait = usual_waits[-1] if usual_waits else None
            for noted, count in loop.calls.items():
                suspect = LeakSuspect(noted, noted.call, count / iterations, wait)
                if loop.line != self._leak["line"]:
                    # No rate says whether this loop grew at all, so only what outlasts a wait counts.
                    others[noted] = replace(suspect, wait=wait or self._plain_wait)
                elif noted not in leading or suspect.calls_per_iteration > leading[noted].calls_per_iteration:
                    leading[noted] = suspect
        return list(leading.values()), [
            each for each in others.values() if each.call.is_op and each.noted not in leading
        ]

    @property
    def _plain_wait(self) -> str | None:
        return "synchronize" if self.backend.is_gpu else None

    def _explain(self, suspects: list[LeakSuspect], counter: str, growth: float) -> list[LeakSuspect]:
        """Returns the narrowest calls that leak the growth between them, or else those that come closest.

        The rounds are ops, whole functions and their backward passes, and then all three on new inputs each time.
        """
        ops = [suspect for suspect in suspects if suspect.call.is_op]
        functions = [suspect for suspect in suspects if not suspect.call.is_op]
        differentiable = [suspect for suspect in functions if suspect.call.has_gradient]
        with_backward = [replace(each, call=replace(each.call, with_backward=True)) for each in differentiable]
        best: list[LeakSuspect] = []
        for on_new_inputs in (False, True):
            for calls in (ops, functions, with_backward):
                leaks = self._leaking([replace(each, on_new_inputs=on_new_inputs) for each in calls], counter)
                leaks = self._allowing_for_unseen_waits(leaks, counter, growth)
                if growth_of(leaks) >= NEARLY_ALL * growth:
                    return leaks
                if NEARLY_ALL * growth_of(leaks) > growth_of(best):
                    best = leaks
            if growth_of(best) >= ACCOUNTS_FOR * growth:
                break
        return best

    def _allowing_for_unseen_waits(self, leaks: list[LeakSuspect], counter: str, growth: float) -> list[LeakSuspect]:
        """Drops the calls whose growth a wait frees, if the rest then fit the program's growth better.

        A program may wait too seldom for its first iterations to show it.
        """
        if len(leaks) < 2 or not self._plain_wait:
            return leaks
        waiting = self._leaking([replace(each, wait=each.wait or self._plain_wait) for each in leaks], counter)
        fits_better = abs(growth_of(waiting) - growth) < abs(growth_of(leaks) - growth)
        return waiting if fits_better and len(waiting) < len(leaks) else leaks

    def _leaking(self, suspects: list[LeakSuspect], counter: str) -> list[LeakSuspect]:
        """Returns those of the suspects that leak alone, each with its rate."""
        leaks = []
        for suspect in suspects:
            rate = self._rate(suspect, counter)
            if rate * suspect.calls_per_iteration <= LEAST_SHARE[counter] * self._leak["rates"][counter]:
                continue
            idle = replace(suspect, call=with_idle_layers(suspect.call))
            is_the_layers = idle.call != suspect.call and self._rate(idle, counter) < OWN_SHARE * rate
            if not is_the_layers:
                leaks.append(replace(suspect, bytes_per_call=rate))
        return leaks

    def _rate(self, suspect: LeakSuspect, counter: str) -> float:
        if time.monotonic() > self._deadline:
            raise SystemExit("the time for replays ran out")
        source, device = source_of_call(suspect.call), self.plan.device
        expected = self._leak["rates"][counter] / suspect.calls_per_iteration
        wait = wait_source(suspect.wait, device)
        try:
            runner = CallRunner(source.set_up, source.expression, device, suspect.noted.has_raised, wait)
            meter = GrowthMeter(device, counter)
            return meter.measure(runner, expected, SECONDS_FOR_A_CALL, suspect.on_new_inputs).bytes_per_call
        except Exception:  # random inputs do not suit every call
            return 0

    def _note(self, kind: str, leaks: list[LeakSuspect], counter: str) -> None:
        for leak in leaks:
            self._recorder.journal.note(
                kind=kind,
                call=leak.call.as_fields(),
                within=leak.noted.facts["within"],
                counter=counter,
                bytes_per_call=leak.bytes_per_call,
                calls_per_iteration=leak.calls_per_iteration,
                on_new_inputs=leak.on_new_inputs,
                raises=leak.noted.has_raised,
                wait=leak.wait,
            )
