"""Proves suspects, each alone in a loop, and tells the causes of a leak apart. The method is in docs/methods.md."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any, Mapping, Sequence

from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.growth import CallRunner, GrowthMeter
from repro_runner.probe.calls.source import source_of_call, wait_source
from repro_runner.probe.calls.stepping import range_of_steps
from repro_runner.probe.leaks.tally import MARKINGS, WAITS, Suspect

ACCOUNTS_FOR = 0.6  # of the program's growth has to be found before any op is named
NEARLY_ALL = 0.9  # with less of the growth found, a further op may leak too
SECONDS_FOR_A_CALL = 2.0
OWN_SHARE = 1 / 3  # of its leak has to stay when a function is given a layer that does nothing
FREED = 0.1  # a wait frees a leak if it leaves less than this share of it
# Of the growth, the least that makes a call a leak. Only the process counter drifts by itself.
LEAST_SHARE = {"allocated": 0.001, "driver": 0.001, "process": 0.05}
LEAST_SHARE_OF_A_CACHE = 0.05  # on a Mac every op has one, and most fill up early
LEAST_SEEN = 0.5  # of a cache's growth always counts, since a GPU's counters lag and the pass may have missed it


class OutOfTimeForReplays(Exception):
    pass


@dataclass(frozen=True)
class Leak:
    """A suspect that leaks alone."""

    suspect: Suspect
    call: RecordedCall
    """The version of it that does."""
    cause: str
    counter: str
    bytes_per_call: float
    calls_per_iteration: float
    on_new_inputs: bool = False
    freed_by: str | None = None
    """The first wait that keeps its loop level."""

    @property
    def line(self) -> str:
        return self.suspect.line

    def as_fields(self) -> dict[str, Any]:
        calls = {"call": self.call, "within": self.suspect.within, "forward": self.suspect.forward}
        return {
            **{name: value for name, value in vars(self).items() if name != "suspect"},
            **{name: call and call.as_fields() for name, call in calls.items()},
            "kind": "leaks",
            "raises": self.suspect.raises,
            "wait": self.suspect.wait,
            "line": int(self.line.rpartition(":")[2] or 0) or None,
        }


def growth_of(leaks: Sequence[Leak]) -> float:
    return sum(leak.bytes_per_call * leak.calls_per_iteration for leak in leaks)


class CauseFinder:
    """`rates` are the bytes for each iteration on each counter that grew, in the order allocated, driver, process."""

    def __init__(self, device: str, rates: Mapping[str, float], seconds: float) -> None:
        self._device, self._rates, self._deadline = device, rates, time.monotonic() + seconds
        self._waits = WAITS if BACKENDS[device].is_gpu else ()
        self._measured: dict[str, Leak | None] = {}

    def leaks_among(self, suspects: Sequence[Suspect]) -> list[Leak]:
        """Returns the calls that leak the growth between them, or else those that come closest, the largest first."""
        found: list[Leak] = []
        for counter, growth in self._rates.items():
            # One leak may move several counters. The driver's follows live tensors, in steps too rare for a replay.
            known = found if counter == "driver" else self._leaking([leak.suspect for leak in found], counter)
            growth_left = growth - growth_of(known)
            if growth_left > (1 - NEARLY_ALL) * growth:
                others = [each for each in suspects if all(each is not leak.suspect for leak in found)]
                found += self._explain(others, counter, growth_left)
        return sorted(found, key=lambda leak: -growth_of([leak]))

    def lasting_leaks_among(self, suspects: Sequence[Suspect]) -> list[Leak]:
        """Returns the ops that leak though the GPU is awaited. It is for calls of which no rate is known."""
        plain_wait = self._waits[0] if self._waits else None
        ops = [replace(each, wait=each.wait or plain_wait) for each in suspects if each.call.is_op]
        ops = [each for each in ops if each.cause == "per_call"]
        return [leak for counter in self._rates for leak in self._leaking(ops, counter)]

    def _explain(self, suspects: list[Suspect], counter: str, growth: float) -> list[Leak]:
        """Tries those that the pass points at. Only if they fall short is every call tried, also on new inputs."""
        least = LEAST_SHARE[counter] * self._rates[counter]
        suggested = [each for each in suspects if each.seen[counter] * each.calls_per_iteration > least]
        best: list[Leak] = []
        for tried, on_new_inputs in ((suggested, False), (suspects, False), (suspects, True)):
            if on_new_inputs and growth_of(best) >= ACCOUNTS_FOR * growth:
                break
            # A cache fills fastest when it is new, so a lesser one may seem to account for all of the growth.
            has_a_cache = any(leak.cause in MARKINGS for leak in self._ops(tried, counter, on_new_inputs))
            first = [] if has_a_cache else [self._ops]
            for find in (*first, self._ops_and_functions, self._backward_passes):
                leaks = _fitted(find(tried, counter, on_new_inputs), growth)
                if growth_of(leaks) >= NEARLY_ALL * growth:
                    return leaks
                if NEARLY_ALL * growth_of(leaks) > growth_of(best):
                    best = leaks
        return best

    def _ops(self, suspects: list[Suspect], counter: str, on_new_inputs: bool) -> list[Leak]:
        return self._leaking([each for each in suspects if each.call.is_op], counter, on_new_inputs)

    def _ops_and_functions(self, suspects: list[Suspect], counter: str, on_new_inputs: bool) -> list[Leak]:
        """Adds the functions that leak though none of their ops does."""
        ops = self._ops(suspects, counter, on_new_inputs)
        names = {leak.call.op for leak in ops}
        explained = {each.within.function for each in suspects if each.within and each.call.op in names}
        functions = [each for each in suspects if not each.call.is_op and each.call.function not in explained]
        return ops + self._leaking(functions, counter, on_new_inputs)

    def _backward_passes(self, suspects: list[Suspect], counter: str, on_new_inputs: bool) -> list[Leak]:
        """Tries each function with its backward pass."""
        passes = []
        for suspect in suspects:
            if not suspect.call.is_op and suspect.call.has_gradient:
                versions = [replace(version, with_backward=True) for version in suspect.versions]
                passes.append(replace(suspect, versions=versions))
        return self._leaking(passes, counter, on_new_inputs)

    def _leaking(self, suspects: Sequence[Suspect], counter: str, on_new_inputs: bool = False) -> list[Leak]:
        leaks = []
        for suspect in suspects:
            question = repr((suspect, counter, on_new_inputs and suspect.cause == "per_call"))
            if question not in self._measured:
                self._measured[question] = self._leak_of(suspect, counter, on_new_inputs)
            leaks.append(self._measured[question])
        return list(filter(None, leaks))

    def _leak_of(self, suspect: Suspect, counter: str, on_new_inputs: bool) -> Leak | None:
        """Measures the first of the suspect's versions that runs."""
        for call in suspect.versions:
            is_new = on_new_inputs and suspect.cause == "per_call"
            leak = Leak(suspect, call, suspect.cause, counter, 0, suspect.calls_per_iteration, is_new)
            rate = self._rate(leak, suspect.wait)
            if rate is None:
                continue
            if rate * suspect.calls_per_iteration <= LEAST_SHARE[counter] * self._rates[counter]:
                return None
            idle = _with_idle_layers(call)
            if idle != call and (self._rate(replace(leak, call=idle), suspect.wait) or 0) < OWN_SHARE * rate:
                return None
            return self._with_its_relief(replace(leak, bytes_per_call=rate))
        return None

    def _with_its_relief(self, leak: Leak) -> Leak:
        """Tries each wait that goes beyond the program's own."""
        own = leak.suspect.wait
        for wait in self._waits[self._waits.index(own) + 1 if own else 0 :]:
            if wait == "synchronize" and leak.call.is_stepped:
                continue  # queued work would have grown on old steps too
            rate = self._rate(leak, wait)
            if rate is not None and rate < FREED * leak.bytes_per_call:
                return replace(leak, freed_by=wait, cause="queued_work" if wait == "synchronize" else leak.cause)
        return leak

    def _rate(self, leak: Leak, wait: str | None) -> float | None:
        """Returns the bytes that each call leaves, or None if it does not run."""
        if time.monotonic() > self._deadline:
            raise OutOfTimeForReplays
        source, device = source_of_call(leak.call), self._device
        expected = self._rates[leak.counter] / leak.calls_per_iteration
        steps, raises = range_of_steps(leak.call), leak.suspect.raises
        try:
            runner = CallRunner(source.set_up, source.expression, device, steps, raises, wait_source(wait, device))
            meter = GrowthMeter(device, leak.counter)
            return meter.measure(runner, expected, SECONDS_FOR_A_CALL, leak.on_new_inputs).bytes_per_call
        except Exception:  # random inputs and guessed sizes do not suit every call
            return None


def _with_idle_layers(call: RecordedCall) -> RecordedCall:
    def idle(argument: Any) -> Any:
        return {"layer": "Identity()"} if isinstance(argument, dict) and "layer" in argument else argument

    return call.with_arguments(idle)


def _as_seen_in_the_pass(cache: Leak) -> Leak:
    """Lowers the share of a cache that keeps more on a replay's ever larger shapes than on the program's own."""
    seen = cache.suspect.seen[cache.counter] / cache.bytes_per_call
    return replace(cache, calls_per_iteration=cache.calls_per_iteration * min(max(seen, LEAST_SEEN), 1))


def _fitted(leaks: list[Leak], growth: float) -> list[Leak]:
    """Holds the leaks against the program's growth, since the pass saw only its first iterations.

    The program may wait too seldom for those to show it, so queued work is dropped if the rest fit better. And new
    shapes and scalars grow rarer, so caches get no more than the growth that is left.
    """
    lasting = [leak for leak in leaks if leak.cause != "queued_work"]
    if lasting and abs(growth_of(lasting) - growth) < abs(growth_of(leaks) - growth):
        leaks = lasting
    caches = [leak for leak in leaks if leak.cause in MARKINGS]
    steady = [leak for leak in leaks if leak.cause not in MARKINGS]
    growth_left = max(growth - growth_of(steady), 0)
    as_seen = list(map(_as_seen_in_the_pass, caches))
    if growth_of(as_seen) >= growth_left:
        caches = as_seen
    scale = min(growth_left / growth_of(caches), 1) if caches else 1
    caches = [replace(leak, calls_per_iteration=leak.calls_per_iteration * scale) for leak in caches]
    if growth_of(caches) < (1 - NEARLY_ALL) * growth:
        return steady
    return steady + [leak for leak in caches if growth_of([leak]) >= LEAST_SHARE_OF_A_CACHE * growth_of(caches)]
