"""Memory curves as coordinates for inline SVG, in percent of a panel from its top left corner."""

import math
from dataclasses import dataclass

from repro_runner.records.base import COUNTERS, Counter
from repro_runner.records.findings import Bisected
from repro_runner.records.result import Result
from triagebot.answer.charts import CONTROL, Chart, Series, charts_of, series_of
from triagebot.answer.units import figure, size_unit
from triagebot.verdict import in_order

MAX_LINES = 6  # the style sheet has this many colours


@dataclass(frozen=True)
class Panel:
    counter: Counter
    unit: str
    counts: str
    """What the other axis counts, such as steps."""
    lines: dict[int, str]
    """A polyline's points, by the build's place in the legend."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    is_close_up: bool = False


@dataclass(frozen=True)
class Drawing:
    legend: list[str]
    panels: list[Panel]


def drawing_of(result: Result) -> Drawing | None:
    """Draws a panel for each counter, with a line for each of the newest builds, or for a bisection's two.

    The CPU control has a line wherever the comment's chart gives it one.
    """
    control = {chart.counter: one for chart in charts_of(result) for one in chart.series if one.name == CONTROL}
    builds = in_order(result.builds)
    finding = result.finding
    if isinstance(finding, Bisected) and finding.change != "none":
        builds = [build for build in builds if build.name in (finding.before, finding.after)]
    legend = [build.name for build in builds if build.memory and build.memory.curve]
    if control:
        legend.append(CONTROL)
    legend = legend[-MAX_LINES:]
    builds = [build for build in builds if build.name in legend]
    panels = []
    for counter in COUNTERS:
        series = list(filter(None, (series_of(build, counter) for build in builds)))
        if counter in control:
            series.append(control[counter])
        if not series:
            continue
        chart = Chart(counter, series)
        panels.append(_panel(chart, legend))
        if close_up := chart.close_up():
            panels.append(_panel(close_up, legend))
    return Drawing(legend, panels) if panels else None


def _panel(chart: Chart, legend: list[str]) -> Panel:
    drawn = {legend.index(series.name): series for series in chart.series}
    gained = [value for series in drawn.values() for value in series.gained]
    least, most = min(gained), max(chart.least_height, *gained)
    low, high = least - (most - least) / 25, most + (most - least) / 25
    end = max(1, *(max(series.iterations) for series in drawn.values()))
    unit, scale = size_unit(max(high, -low))

    def down(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    def points(series: Series) -> str:
        return " ".join(f"{100 * x / end:.2f},{down(y)}" for x, y in zip(series.iterations, series.gained, strict=True))

    return Panel(
        chart.counter,
        unit,
        chart.unit,
        {place: points(series) for place, series in drawn.items()},
        [(round(100 * tick / end, 2), figure(tick)) for tick in _ticks(0, end) if tick == int(tick)],
        [(down(tick * scale), figure(tick)) for tick in _ticks(low / scale, high / scale)],
        chart.is_close_up,
    )


def _ticks(low: float, high: float) -> list[float]:
    """At most five round numbers."""
    least = (high - low) / 4.5
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
