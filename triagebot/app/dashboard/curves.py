"""Memory curves as coordinates for inline SVG, in percent of a panel from its top left corner."""

import math
from dataclasses import dataclass

from repro_runner.contract import COUNTERS, Bisected, Counter, Curve, Result
from triagebot.comment.drawing.charts import LEAST_HEIGHT, Series
from triagebot.comment.text.units import figure, size_unit
from triagebot.verdict import in_order

MAX_LINES = 6  # the style sheet has this many colours
_LARGEST = 2**64  # no machine counts higher, and a Result's integers need not fit a float


@dataclass(frozen=True)
class Panel:
    counter: Counter
    unit: str
    lines: dict[int, str]
    """A polyline's points, by the build's place in the legend."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Drawing:
    legend: list[str]
    panels: list[Panel]


def drawing_of(result: Result) -> Drawing | None:
    """A panel for each counter, with a line for each of the newest builds, or for a bisection's two."""
    builds = in_order(result.builds)
    if isinstance(finding := result.finding, Bisected) and finding.change != "none":
        builds = [build for build in builds if build.name in (finding.before, finding.after)]
    curves = [(build.name, build.memory.curve) for build in builds if build.memory and build.memory.curve][-MAX_LINES:]
    panels = []
    for counter in COUNTERS:
        drawn = {at: series for at, (name, curve) in enumerate(curves) if (series := _series(name, curve, counter))}
        panels += [_panel(counter, drawn)] if drawn else []
    return Drawing([name for name, _ in curves], panels) if panels else None


def _series(name: str, curve: Curve, counter: Counter) -> Series | None:
    iterations, values = curve.iterations, curve.counters.get(counter, [])
    if len(values) == len(iterations) > 2 and all(0 <= number < _LARGEST for number in iterations + values):
        return Series(name, iterations[1:], [value - values[1] for value in values[1:]])
    return None


def _panel(counter: Counter, drawn: dict[int, Series]) -> Panel:
    gained = [value for series in drawn.values() for value in series.gained]
    least, most = min(gained), max(LEAST_HEIGHT * 2**20, *gained)
    low, high = least - (most - least) / 25, most + (most - least) / 25
    end = max(1, *(max(series.iterations) for series in drawn.values()))
    unit, scale = size_unit(max(high, -low))

    def down(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    def points(series: Series) -> str:
        return " ".join(f"{100 * x / end:.2f},{down(y)}" for x, y in zip(series.iterations, series.gained, strict=True))

    return Panel(
        counter,
        unit,
        {place: points(series) for place, series in drawn.items()},
        [(round(100 * tick / end, 2), figure(tick)) for tick in _ticks(0, end) if tick == int(tick)],
        [(down(tick * scale), figure(tick)) for tick in _ticks(low / scale, high / scale)],
    )


def _ticks(low: float, high: float) -> list[float]:
    """At most five round numbers."""
    least = (high - low) / 4.5
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
