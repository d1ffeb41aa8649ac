"""A stretch of one counter's samples, and what can be measured on it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_SAMPLES = 4  # three intervals are the fewest in which growth can be seen to repeat
BLOCKS = 6  # few and long, so that each outlasts the noise's memory and their errors are nearly independent
STUDENT_95 = {2: 4.30, 3: 3.18, 4: 2.78}  # two-sided, by degrees of freedom, which is the blocks less two


@dataclass(frozen=True)
class Slope:
    """Bytes per iteration, and half the width of its 95% interval."""

    rate: float
    margin: float


@dataclass(frozen=True, eq=False)
class Stretch:
    iterations: Floats
    values: Floats

    def since(self, share: float) -> Stretch:
        """What follows this share of the iterations. The first sample, taken before any work, is always left out."""
        start = int(np.searchsorted(self.iterations, self.iterations[0] + share * self.span, side="right")) - 1
        start = max(1, min(start, len(self.values) - MIN_SAMPLES))
        return Stretch(self.iterations[start:], self.values[start:])

    @property
    def span(self) -> float:
        return float(self.iterations[-1] - self.iterations[0])

    @property
    def growth(self) -> float:
        return float(self.values[-1] - self.values[0])

    def growth_by_part(self, parts: int) -> Floats:
        edges = np.linspace(self.iterations[0], self.iterations[-1], parts + 1)
        return np.diff(np.interp(edges, self.iterations, self.values))

    @cached_property
    def swing(self) -> float:
        """The deepest fall from an earlier high: how far memory moves without any leak."""
        return float(np.max(np.maximum.accumulate(self.values) - self.values))

    @cached_property
    def step(self) -> float:
        """The largest rise between two samples, beyond the growth that every interval shares."""
        rises, gaps = np.diff(self.values), np.diff(self.iterations)
        return max(0.0, float(np.max(rises - max(0.0, np.min(rises / gaps)) * gaps)))

    @property
    def grain(self) -> float:
        """How far apart the growth of two equal parts can be, from where their ends happen to fall."""
        return self.step + self.swing

    @property
    def bow(self) -> float:
        """The height of the band, along the least-squares line, that holds every sample."""
        return float(np.ptp(self.values - _least_squares_rate(self.iterations, self.values) * self.iterations))

    @property
    def longest_pause(self) -> float:
        """The most iterations that an eighth of the growth took, the first and the last eighth aside."""
        levels = self.values[0] + self.growth * np.arange(1, 8) / 8
        reached = np.searchsorted(np.maximum.accumulate(self.values), levels)
        return float(np.max(np.diff(self.iterations[reached])))

    @property
    def typical_move(self) -> float:
        return float(np.median(np.abs(np.diff(self.values))))

    def slope(self) -> Slope:
        """The least-squares line, with its error taken from block means, as neighbouring samples are correlated."""
        rate = _least_squares_rate(self.iterations, self.values)
        margin = self._slope_of_blocks(lambda block: (block.iterations.mean(), block.values.mean())).margin
        return Slope(rate, margin)

    def slope_of_floor(self) -> Slope:
        """The line through each block's lowest sample, which temporaries and garbage do not move."""
        return self._slope_of_blocks(lambda block: (block.iterations[block.values.argmin()], block.values.min()))

    def blocks(self, count: int) -> list[Stretch]:
        count = min(count, len(self.values))
        return list(map(Stretch, np.array_split(self.iterations, count), np.array_split(self.values, count)))

    def _slope_of_blocks(self, summary: Callable[[Stretch], tuple[float, float]]) -> Slope:
        x, y = np.array([summary(block) for block in self.blocks(BLOCKS)]).T
        rate, freedom = _least_squares_rate(x, y), len(x) - 2
        residuals = y - y.mean() - rate * (x - x.mean())
        error = np.sqrt(np.sum(residuals**2) / freedom / np.sum((x - x.mean()) ** 2))
        return Slope(rate, STUDENT_95[freedom] * float(error))


def _least_squares_rate(x: Floats, y: Floats) -> float:
    centred = x - x.mean()
    return float(np.sum(centred * (y - y.mean())) / np.sum(centred**2))
