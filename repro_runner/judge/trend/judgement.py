"""From samples to a Trend: set one-off jumps aside, then read the curve by its shape or through its noise."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Mapping, Sequence

import numpy as np

from repro_runner.judge.trend.noisy import read_noisy
from repro_runner.judge.trend.scale import LATE, SCALES, WARM_UP, Kind, Scale
from repro_runner.judge.trend.smooth import read_smooth
from repro_runner.judge.trend.stretch import MIN_SAMPLES, Slope, Stretch
from repro_runner.records.base import COUNTERS, Counter

SMOOTH = 4  # growth this many times the deepest fall is not noise, whatever the noise's distribution
ONE_OFF = 2.5  # times the next largest jump; two equal steps between the same samples make only 2
ALIKE = 1.5  # counters overlap, and one leak lifts several at rates within this factor
LATE_STEP = 0.25  # a step after this share of a run leaves too little level curve to show that it stands alone


@dataclass(frozen=True)
class Trend:
    kind: Kind
    counter: Counter
    bytes_per_iteration: float
    interval: tuple[float, float]
    """About 95%."""
    noise_floor: float
    """Bytes per iteration under which this curve could not show growth. A flat curve's interval ends below it."""
    step_at: int | None = None
    """The iteration of a large lone step, late in a flat curve. Only a longer run shows that it has no second."""


@dataclass(frozen=True)
class _Jump:
    """A change between two samples that has no like in the rest of the curve."""

    size: float = 0
    iteration: float = float("-inf")


def judge(iterations: Sequence[int], counters: Mapping[Counter, Sequence[int]]) -> Trend:
    """Judge each counter, and return the trend that leads."""
    trends = [judge_counter(iterations, counters[counter], counter) for counter in COUNTERS if counter in counters]
    if not trends:
        raise ValueError(f"a curve needs one of the counters {', '.join(COUNTERS)}")
    return leading(trends)


def leading(trends: Sequence[Trend]) -> Trend:
    """Pick the fastest leak, else one that is unsure, else the highest bound. Of like ones, the first given leads."""
    leaks = [trend for trend in trends if trend.kind == "leak"]
    if leaks:
        fastest = max(trend.bytes_per_iteration for trend in leaks)
        return next(trend for trend in leaks if trend.bytes_per_iteration >= min(fastest, fastest / ALIKE))
    unsure = [trend for trend in trends if trend.kind == "unsure"]
    return unsure[0] if unsure else max(trends, key=lambda trend: (trend.interval[1], trend.noise_floor))


def judge_counter(iterations: Sequence[int], values: Sequence[int], counter: Counter) -> Trend:
    """Judge one counter's bytes, sampled at rising iterations. Fewer than five samples are `unsure`."""
    raw, scale = _checked(iterations, values), SCALES[counter]
    if len(values) <= MIN_SAMPLES:
        return _too_short(raw, counter)
    rise, fall = _one_off(raw, direction=1), _one_off(raw, direction=-1)
    curve = _without(raw, rise, fall)
    reading = (read_smooth if _is_smooth(curve, scale) else read_noisy)(curve, scale)
    stretch, slope, kind = reading.stretch, reading.slope, reading.kind
    # The jump may be the first step of a slow staircase, so a bound on growth leaves room for it.
    hidden = rise.size if kind != "leak" and rise.iteration > stretch.iterations[0] else 0
    if kind == "flat" and hidden > scale.negligible and rise.iteration == raw.iterations[-1]:
        kind = "unsure"  # nothing shows that it stopped
    if kind == "leak" and -(fall.size + rise.size) > curve.since(WARM_UP).growth / 4:
        kind = "unsure"  # much of the growth was given back once, so this may be a sawtooth's second tooth
    trend = _bounded(kind, counter, slope, hidden, stretch.span)
    if kind == "flat" and rise.size >= scale.step and rise.iteration > raw.iterations[0] + LATE_STEP * raw.span:
        return replace(trend, step_at=int(rise.iteration))
    return trend


def _bounded(kind: Kind, counter: Counter, slope: Slope, hidden: float, span: float) -> Trend:
    negligible = SCALES[counter].negligible
    margin = max(slope.margin, negligible / 2 / span)  # creep is part of any rate, and leaves no scatter
    upper = slope.rate + margin + hidden / span
    floor = (negligible + hidden) / span + slope.margin
    if kind == "flat":
        return Trend(kind, counter, slope.rate, (min(0.0, slope.rate - margin), max(0.0, upper)), max(floor, upper))
    return Trend(kind, counter, slope.rate, (slope.rate - margin, upper), floor)


def _checked(iterations: Sequence[int], values: Sequence[int]) -> Stretch:
    if len(iterations) != len(values):
        raise ValueError(f"a curve has {len(iterations)} iterations but {len(values)} values")
    curve = Stretch(np.array(iterations, dtype=np.float64), np.array(values, dtype=np.float64))
    if np.any(np.diff(curve.iterations) <= 0):
        raise ValueError("a curve's iterations must rise")
    return curve


def _too_short(curve: Stretch, counter: Counter) -> Trend:
    if len(curve.values) < 2:
        reach = SCALES[counter].convincing
        return Trend("unsure", counter, 0.0, (-reach, reach), reach)
    rates = np.diff(curve.values) / np.diff(curve.iterations)
    rate, reach = float(rates[-1]), float(np.abs(rates).max()) + SCALES[counter].convincing / curve.span
    return Trend("unsure", counter, rate, (rate - reach, rate + reach), reach)


def _one_off(curve: Stretch, direction: int) -> _Jump:
    """By how much the largest rise (or fall) after warm-up exceeds the next largest, if it stands alone."""
    warm = curve.since(WARM_UP)
    changes, gaps = np.diff(warm.values), np.diff(warm.iterations)
    excess = direction * (changes - np.median(changes / gaps) * gaps)
    runner_up, largest = np.argsort(excess)[-2:]
    if excess[largest] <= ONE_OFF * excess[runner_up]:
        return _Jump()
    return _Jump(direction * float(excess[largest]), float(warm.iterations[largest + 1]))


def _without(curve: Stretch, *jumps: _Jump) -> Stretch:
    shift = sum(jump.size * (curve.iterations >= jump.iteration) for jump in jumps)
    return Stretch(curve.iterations, curve.values - shift)


def _is_smooth(curve: Stretch, scale: Scale) -> bool:
    return curve.since(WARM_UP).swing <= max(curve.since(LATE).growth / SMOOTH, scale.negligible / 2)
