"""Whether one loop grew. The judge reads the curve; this knows which part of it is the reporter's."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repro_runner.judge.symptoms.leak.curves import JUDGEABLE, Column, LoopCurve
from repro_runner.judge.trend import Trend, judge_counter, leading
from repro_runner.judge.trend.scale import SCALES
from repro_runner.records.base import Counter, LeakPattern
from repro_runner.records.evidence import Memory

LEAST_STEP = 2**15  # bytes; steps of a few pages are the allocator's
# A cache keyed by random shapes fills ever more slowly. At this share of its mean rate it has not levelled off.
STILL_GROWING = 0.25
WARM_UP = 500  # iterations; a healthy process has been seen to grow through its first 150
KEPT_OVERHEAD = 1.5  # what an allocator may take for each byte that a loop keeps
USUAL_OVERHEAD = 1.1  # what it takes as a rule. Growth between the two may be its waste, or a leak
LEAST_EXCESS, LEAST_EXCESS_RATE = 2**23, 2**12  # bytes, and for each iteration; less is a heap's or a page's rounding
HARMLESS_PEAK = 2**30  # growth beyond this is a complaint by itself, even if the program's own wait gives it back
ITERATIONS_PAST_A_START = 500  # as many as decide a curve that is just long enough to clear a build
FULL_RATE = 0.8  # of a leak's final rate; a part of the curve that grows this fast has all of the leak in it


def well_past(start: int) -> int:
    """Says how long a loop has to be to judge growth that begins at this iteration."""
    return start + min(start, max(start // 4, ITERATIONS_PAST_A_START))


@dataclass(frozen=True, eq=False)
class LoopGrowth:
    curve: LoopCurve
    ran_out_of_memory: bool = False

    @cached_property
    def trends(self) -> dict[Counter, Trend]:
        """Each counter's growth, less what the program means to keep and what its own waits give back."""
        trends = {}
        for counter in self.curve.counters:
            trend = self._or_a_lap(self._trend(counter))
            trends[counter] = self._after_the_waits(self._beyond_what_is_meant(trend))
        return trends

    @cached_property
    def trend(self) -> Trend:
        return leading(list(self.trends.values()))

    @property
    def rate(self) -> float:
        return self.trend.bytes_per_iteration

    @property
    def rates(self) -> dict[Counter, float]:
        """Of the counters that leak."""
        return {counter: trend.bytes_per_iteration for counter, trend in self.trends.items() if trend.kind == "leak"}

    @cached_property
    def iterations_needed(self) -> int:
        """How long a look it takes to see all of this leak: well past the shortest start that has it."""
        length, own = JUDGEABLE, self.curve.repeated_from
        while length < self.curve.count and not self._has_all_of_it(length):
            length += length // 4
        if own and JUDGEABLE <= own < well_past(length) and self._has_all_of_it(own):
            return own
        return min(well_past(length), self.curve.count)

    def _has_all_of_it(self, length: int) -> bool:
        starts = [self._judge(counter, until=length) for counter in self.rates]
        return all(s.kind == "leak" and s.bytes_per_iteration >= FULL_RATE * self.rates[s.counter] for s in starts)

    @property
    def lasts_only_until_a_wait(self) -> bool:
        return all(self._left_after_the_waits(self.trends[each]) <= SCALES[each].negligible for each in self.rates)

    @property
    def is_still_filling(self) -> bool:
        """A bounded cache with room left has stopped if the curves are level as they are, as when its keys recur."""
        has_room = self.curve.ended is not None and self.curve.ended.is_filling
        return has_room and any(self._trend(counter).kind != "flat" for counter in self.curve.counters)

    @cached_property
    def outgrows_what_it_keeps(self) -> bool:
        """Says whether a counter that passes for level, since the program keeps data, grows by clearly more."""
        if not self._means_to_keep:
            return False
        for counter, trend in self.trends.items():
            if trend.kind != "flat":
                continue
            whole = self._trend(counter)
            excess = whole.interval[0] - USUAL_OVERHEAD * self.kept_rate(counter)
            if self.curve.began.looks_after_waits:
                excess = min(excess, self._left_after_the_waits(whole, USUAL_OVERHEAD) / self.curve.count)
            is_much = excess > LEAST_EXCESS_RATE and excess * self.curve.count > LEAST_EXCESS
            if is_much and whole.kind == "leak":
                return True
        return False

    @property
    def _means_to_keep(self) -> bool:
        """It prepares data, or fills a bounded cache."""
        ended = self.curve.ended
        return ended is not None and (ended.is_set_up or ended.is_filling)

    def kept_rate(self, counter: Counter) -> float:
        """Estimates the bytes per iteration that the program's own variables account for on a counter."""
        ended = self.curve.ended
        if ended is None:
            return 0
        kept = ended.kept_on_device
        if counter == "process":  # on a Mac the device's memory is the process's too
            if ended.kept_on_host is None:
                return math.inf
            kept += ended.kept_on_host
        return kept / max(self.curve.count, 1)

    def _beyond_what_is_meant(self, trend: Trend) -> Trend:
        """A loop that means to keep memory leaks only if it grows by more than it keeps."""
        if trend.kind == "flat" or not self._means_to_keep:
            return trend
        kept = self.kept_rate(trend.counter)
        if trend.bytes_per_iteration > KEPT_OVERHEAD * kept:
            return _slower_by(kept, trend)
        level = _level(trend, trend.bytes_per_iteration * (KEPT_OVERHEAD - 1))
        return replace(level, bytes_per_iteration=max(trend.bytes_per_iteration - kept, 0))

    def _after_the_waits(self, trend: Trend) -> Trend:
        """A reporter who reads memory only after waiting for the GPU saw what that wait leaves."""
        if trend.kind == "flat" or not self.curve.began.looks_after_waits:
            return trend
        left, negligible = self._left_after_the_waits(trend), SCALES[trend.counter].negligible
        if left <= negligible:
            return _level(trend, negligible / self.curve.count)
        given_back = trend.bytes_per_iteration - left / self.curve.count
        return _slower_by(given_back, trend) if given_back > trend.bytes_per_iteration / 2 else trend

    def _left_after_the_waits(self, trend: Trend, overhead: float = KEPT_OVERHEAD) -> float:
        curve, values = self.curve, self.curve.counters[trend.counter]
        if not curve.ended or trend.counter not in curve.ended.after_waits or len(values) < 2:
            return math.inf
        if self.ran_out_of_memory or not abs(trend.bytes_per_iteration) * curve.own_length <= HARMLESS_PEAK:
            return math.inf
        meant = overhead * self.kept_rate(trend.counter) * curve.count if curve.is_set_up else 0
        return float(curve.ended.after_waits[trend.counter] - values[1] - meant)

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
        if self.curve.is_set_up and self.curve.count < JUDGEABLE:
            # It cannot be lengthened, and the process is still warming up.
            steady = self._own_short_loop(counter, self.curve.count) if counter != "process" else None
            return steady or _level(whole, 0)
        if self.ran_out_of_memory and whole.kind != "leak":
            return self._climb(counter) or whole
        if end is None or self._filled_a_bounded_cache(counter, end):
            return whole
        if self._restarts_with_the_loop(counter, end):
            return replace(whole, kind="flat", bytes_per_iteration=0.0, interval=(0.0, 0.0), noise_floor=0.0)
        if whole.kind == "leak" and not self.curve.began.varies:
            return whole
        # A plateau that our own repetition brings does not clear growth through the reporter's loop.
        own = self._own_long_loop(counter, end) if end >= JUDGEABLE else self._own_short_loop(counter, end)
        return own if own and (own.kind == "leak" or whole.kind == "flat") else whole

    def _filled_a_bounded_cache(self, counter: Counter, end: int) -> bool:
        """Says whether the program has one, and it holds what the reporter's own loop gained."""
        if self.curve.ended is None or not self.curve.ended.is_bounded:
            return False
        values, at = self._values(counter), int(np.searchsorted(self.curve.iterations, end))
        gained = values[min(at, len(values) - 1)] - values[min(1, len(values) - 1)]
        return bool(gained <= KEPT_OVERHEAD * self.kept_rate(counter) * self.curve.count + SCALES[counter].step)

    def _or_a_lap(self, whole: Trend) -> Trend:
        """One case of several may leak by itself."""
        curve = self.curve
        if whole.kind == "leak":
            return whole
        laps = zip(curve.lap_starts, [*curve.lap_starts[1:], curve.exhausted_at or curve.count])
        trends = [self._lap(whole.counter, start, end) for start, end in laps if end - start >= JUDGEABLE]
        growing = [trend for trend in trends if trend]
        return next((trend for trend in growing if trend.kind == "leak"), next(iter(growing), whole))

    def _lap(self, counter: Counter, start: int, end: int) -> Trend | None:
        """Returns a lap's growth, unless it is given back, or is a warm-up that does not come again."""
        curve, trend, values = self.curve, self._judge(counter, end, start), self._values(counter)
        first, last = np.searchsorted(curve.iterations, [start, end])
        kept = values[min(last, len(values) - 1) :].min() - values[: first + 1].max()
        if trend.kind != "leak" or kept < trend.bytes_per_iteration * (end - start) / 2:
            return None
        if end > WARM_UP or not curve.began.line:
            return trend
        again = curve.repeated_from or 0
        if not again or curve.count < again + end:
            return replace(trend, kind="unsure")
        return trend if self._judge(counter, again + end, again + start).kind == "leak" else None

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
        """A loop too short for the judge has to grow on every iteration."""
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
            unit=curve.unit,
        )
        if trend.kind != "leak":
            return common
        values = curve.counters[trend.counter]
        grown = int(values[-1] - values[1])
        left = curve.ended.after_clean_up.get(trend.counter) if curve.ended else None
        returned = None if left is None else min(max(int(values[-1]) - left, 0), max(grown, 0))
        growth: dict[str, Any] = {"counter": trend.counter, "grown_bytes": grown, "returned_bytes": returned}
        return replace(common, **growth, rates=self.rates, pattern=self._pattern(grown, returned))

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


def _level(trend: Trend, least_floor: float) -> Trend:
    floor = max(trend.noise_floor, least_floor)
    return Trend("flat", trend.counter, 0.0, (0.0, floor), floor)


def _slower_by(rate: float, trend: Trend) -> Trend:
    low, high = trend.interval
    return replace(trend, bytes_per_iteration=trend.bytes_per_iteration - rate, interval=(low - rate, high - rate))
