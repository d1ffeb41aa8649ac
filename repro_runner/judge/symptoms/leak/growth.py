"""Whether one loop grew. The judge reads the curve; this knows which part of it is the reporter's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repro_runner.judge.symptoms.leak.curves import Column, LoopCurve
from repro_runner.judge.trend import Trend, judge_counter
from repro_runner.records.base import Counter, LeakPattern
from repro_runner.records.evidence import Memory

JUDGEABLE = 20  # iterations; a shorter loop of the reporter's has to grow on every one
LEAST_STEP = 2**15  # bytes; steps of a few pages are the allocator's
# A cache keyed by random shapes fills ever more slowly. At this share of its mean rate it has not levelled off.
STILL_GROWING = 0.25


@dataclass(frozen=True, eq=False)
class LoopGrowth:
    curve: LoopCurve
    ran_out_of_memory: bool = False

    @cached_property
    def trends(self) -> dict[Counter, Trend]:
        return {counter: self._or_a_lap(self._trend(counter)) for counter in self.curve.counters}

    @cached_property
    def trend(self) -> Trend:
        """The most specific counter that leaks, else that is unsure, else the one with the highest bound."""
        doubtful = [trend for kind in ("leak", "unsure") for trend in self.trends.values() if trend.kind == kind]
        return doubtful[0] if doubtful else max(self.trends.values(), key=lambda trend: trend.interval[1])

    def _values(self, counter: Counter) -> Column:
        curve, values = self.curve, self.curve.counters[counter]
        if counter == "process" and curve.ended and curve.ended.record_bytes:
            return values - (curve.iterations * (curve.ended.record_bytes / max(curve.count, 1))).astype(np.int64)
        return values

    def _judge(self, counter: Counter, until: int | None = None, start: int = 0) -> Trend:
        kept = self.curve.evenly(until=until, start=start)
        return judge_counter(self.curve.iterations[kept].tolist(), self._values(counter)[kept].tolist(), counter)

    def _trend(self, counter: Counter) -> Trend:
        whole, end = self._judge(counter), self.curve.repeated_from
        if self.ran_out_of_memory and whole.kind != "leak":
            return self._climb(counter) or whole
        if end is None:
            return whole
        if self._restarts_with_the_loop(counter, end):
            return replace(whole, kind="flat", bytes_per_iteration=0.0, interval=(0.0, 0.0), noise_floor=0.0)
        if whole.kind == "leak" and not self.curve.began.varies:
            return whole
        # A plateau that our own repetition brings does not clear growth through the reporter's loop.
        own = self._own_long_loop(counter, end) if end >= JUDGEABLE else self._own_short_loop(counter, end)
        return own if own and (own.kind == "leak" or whole.kind == "flat") else whole

    def _or_a_lap(self, whole: Trend) -> Trend:
        """One case of several may leak by itself."""
        curve = self.curve
        if whole.kind == "leak":
            return whole
        laps = zip(curve.lap_starts, [*curve.lap_starts[1:], curve.exhausted_at or curve.count])
        trends = (self._judge(whole.counter, end, start) for start, end in laps if end - start >= JUDGEABLE)
        return next((trend for trend in trends if trend.kind == "leak"), whole)

    def _restarts_with_the_loop(self, counter: Counter, end: int) -> bool:
        """Tensors whose size follows the loop variable look like growth, until the variable starts again."""
        values, at = self._values(counter), int(np.searchsorted(self.curve.iterations, end))
        if counter != "allocated" or not self.curve.began.varies or at + 1 >= len(values):
            return False
        return bool(values[at] > values[1] >= values[at + 1] and values[at + 1 :].max() <= values[: at + 1].max())

    def _own_long_loop(self, counter: Counter, end: int) -> Trend | None:
        own = self._judge(counter, until=end)
        if own.kind == "leak" or not self.curve.began.varies or own.kind == "flat":
            return own if own.kind == "leak" else None
        values = self._values(counter)[self.curve.evenly(until=end)]
        rises = np.diff([part.min() for part in np.array_split(values, 5)])
        if rises.min() < max(STILL_GROWING * rises.mean(), 16 * LEAST_STEP):
            return None
        return _steady(counter, rises / (end / 5), own.noise_floor)

    def _own_short_loop(self, counter: Counter, end: int) -> Trend | None:
        steps = np.diff(self._values(counter)[1 : end + 1])
        if len(steps) < 3 or steps.min() < max(LEAST_STEP, np.median(steps) / 4):
            return None
        steady = _steady(counter, steps, LEAST_STEP)
        # malloc takes a few iterations to start reusing blocks, which looks the same.
        return replace(steady, kind="unsure") if counter == "process" and not self.curve.began.varies else steady

    def _climb(self, counter: Counter) -> Trend | None:
        """Running out of memory is evidence, if a good part of that memory was taken after warm-up."""
        values, iterations = self._values(counter), self.curve.iterations
        start, peak = max(len(values) // 10, 1), max(column.max() for column in self.curve.counters.values())
        if len(values) - start < 3 or values[-1] - values[start] < peak / 4:
            return None
        middle = (start + len(values) - 1) // 2
        marks = [start, middle, len(values) - 1]
        rates = np.diff(values[marks]) / np.diff(iterations[marks])
        return _steady(counter, rates, 0) if rates.min() > 0 else None

    def memory(self) -> Memory:
        curve, trend = self.curve, self.trend
        common = Memory(
            bytes_per_iteration=trend.bytes_per_iteration,
            interval=trend.interval,
            noise_floor=trend.noise_floor,
            iterations=curve.count,
            seconds_per_iteration=curve.ended.seconds / curve.count if curve.ended and curve.count else None,
            out_of_memory=self.ran_out_of_memory,
            curve=curve.for_the_result(),
        )
        if trend.kind != "leak":
            return common
        values = curve.counters[trend.counter]
        grown = int(values[-1] - values[1])
        left = curve.ended.after_clean_up.get(trend.counter) if curve.ended else None
        returned = None if left is None else min(max(int(values[-1]) - left, 0), max(grown, 0))
        growth: dict[str, Any] = {"counter": trend.counter, "grown_bytes": grown, "returned_bytes": returned}
        return replace(common, **growth, pattern=self._pattern(grown, returned))

    def _pattern(self, grown: int, returned: int | None) -> LeakPattern | None:
        curve, counter = self.curve, self.trend.counter
        if counter == "allocated":
            return "live_tensors"
        if curve.began.varies and curve.repeated_from:
            values = curve.counters[counter]
            since_repeated = values[-1] - values[np.searchsorted(curve.iterations, curve.repeated_from)]
            if since_repeated < self.trend.bytes_per_iteration * (curve.count - curve.repeated_from) / 2:
                return "keyed_by_shape"
        if returned is None:
            return None
        return "reclaimable" if returned > grown / 2 else "retained"


def _steady(counter: Counter, rates: NDArray[np.number], noise_floor: float) -> Trend:
    return Trend("leak", counter, float(rates.mean()), (float(rates.min()), float(rates.max())), noise_floor)
