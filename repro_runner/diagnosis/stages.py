"""One stage of an application's work as a curve, and what the judge makes of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from repro_runner.judge.symptoms.leak.curves import JUDGEABLE
from repro_runner.judge.trend import Trend, judge_counter, leading
from repro_runner.judge.trend.scale import LATE, SCALES
from repro_runner.probe.journal import SAMPLE
from repro_runner.records.base import COUNTERS, Counter
from repro_runner.records.evidence import Curve, Memory

POINTS = 100  # few, so that each covers whole steps
LEAST_CALLS = 1000
# Work is enough for an answer after so many seconds, or at once after so many calls.
ENOUGH_SECONDS, ENOUGH_CALLS = 5, 10_000
LAST_PART = 0.8


@dataclass(frozen=True)
class Stage:
    curve: Curve
    seconds: float

    @classmethod
    def read(cls, samples: bytes, number: int, seconds: float) -> Self:
        """Takes the lowest sample of each block of calls, since a step's temporaries come and go within it."""
        whole = len(samples) // SAMPLE.size * SAMPLE.size
        table = np.frombuffer(samples[:whole], "<i8").reshape(-1, 2 + len(COUNTERS))
        rows = table[table[:, 0] == number]
        if not len(rows):
            return cls(Curve(line=0, iterations=[], counters={}), seconds)
        calls = np.maximum.accumulate(rows[:, 1]) - rows[0, 1]  # two threads may write out of order
        starts = np.unique(np.searchsorted(calls, np.linspace(0, calls[-1], POINTS, endpoint=False)))
        floors = np.minimum.reduceat(rows, starts)
        counters = {name: floors[:, at].tolist() for at, name in enumerate(COUNTERS, 2) if floors[:, at].min() >= 0}
        return cls(Curve(line=0, iterations=calls[starts].tolist(), counters=counters), seconds)

    @property
    def calls(self) -> int:
        return self.curve.iterations[-1] if self.curve.iterations else 0

    @property
    def is_judgeable(self) -> bool:
        return self.calls >= LEAST_CALLS and len(self.curve.iterations) >= JUDGEABLE

    @property
    def is_enough(self) -> bool:
        return self.is_judgeable and (self.seconds >= ENOUGH_SECONDS or self.calls >= ENOUGH_CALLS)

    @cached_property
    def trends(self) -> dict[Counter, Trend]:
        counters = self.curve.counters.items() if self.is_judgeable else []
        return {name: judge_counter(self.curve.iterations, values, name) for name, values in counters}

    @property
    def leaks(self) -> bool:
        return any(trend.kind == "leak" for trend in self.trends.values())

    @cached_property
    def rates(self) -> dict[Counter, float]:
        """The bytes for each call on the counters that leak, or else on those that are in doubt and still climb."""
        growing = [trend for trend in self.trends.values() if trend.kind == "leak"]
        growing = growing or [trend for trend in self.trends.values() if self._still_climbs(trend)]
        return {trend.counter: trend.bytes_per_iteration for trend in growing}

    @property
    def counter(self) -> Counter | None:
        return leading([self.trends[counter] for counter in self.rates]).counter if self.rates else None

    def _still_climbs(self, trend: Trend) -> bool:
        """A cache that is keyed by random shapes fills ever more slowly, which the judge does not call a leak."""
        counter, scale = trend.counter, SCALES[trend.counter]
        if trend.kind != "unsure" or trend.bytes_per_iteration <= 0:
            return False
        return self.gained(counter, LATE) >= scale.convincing and self.gained(counter, LAST_PART) > scale.negligible

    def gained(self, counter: Counter, since: float = 0) -> int:
        """Says how far the counter has risen after this share of the stage."""
        values = self.curve.counters.get(counter, [0])
        return values[-1] - values[int(since * len(values))]

    def memory(self, shows: bool) -> Memory:
        if not self.trends:
            return Memory(iterations=self.calls, curve=self.curve if self.calls else None)
        counter = self.counter if shows else None
        trend = self.trends[counter] if counter else leading(list(self.trends.values()))
        return Memory(
            counter=counter,
            bytes_per_iteration=trend.bytes_per_iteration,
            interval=trend.interval,
            noise_floor=trend.noise_floor,
            iterations=self.calls,
            grown_bytes=self.gained(counter) if counter else None,
            curve=self.curve,
            rates=self.rates,
        )
