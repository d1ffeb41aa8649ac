"""Memory curves as series that can be drawn together, and as a Mermaid chart."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from repro_runner.records.base import COUNTERS, Counter
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.answer.units import size_unit
from triagebot.verdict import in_order

# Mermaid has no legend before 11.17, so each colour has an emoji that a line of text can show.
COLOURS = {"🟥": "#dd2e44", "🟦": "#55acee", "🟧": "#f4900c", "🟩": "#78b159", "🟪": "#aa8ed6", "🟫": "#c1694f"}
CONTROL = "CPU control"
CHART_POINTS = 51
LEAST_HEIGHT = 4  # MiB, so that noise on a level curve is not drawn as a climb
LINE_WIDTH = 1 / 200  # of a chart's height
LEAST_VISIBLE_CLIMB = 1 / 20  # of a chart's height
_LARGEST = 2**64  # no machine counts higher, and a Result's integers need not fit a float


@dataclass(frozen=True)
class Series:
    name: str
    iterations: list[int]
    gained: list[int]
    """Bytes since the end of the first iteration, which allocates what the loop needs anyway."""
    leaks: bool = False
    """The build was judged to leak on this counter."""
    unit: str = "iteration"
    """What one of its iterations is, such as a step."""

    def at(self, iteration: float) -> int:
        return self.gained[max(bisect_right(self.iterations, iteration) - 1, 0)]


@dataclass(frozen=True)
class Chart:
    counter: Counter
    series: list[Series]
    is_close_up: bool = False
    """It repeats, on a scale of their own, the leaks that look level beside a larger one."""
    known_marks: dict[str, str] = field(default_factory=dict)
    """The colour that each build has in the chart before this one."""

    @property
    def unit(self) -> str:
        """What the series count, if they all count the same."""
        units = {series.unit for series in self.series}
        return units.pop() if len(units) == 1 else "iteration"

    @property
    def end(self) -> int:
        """The last iteration that all series have. Mermaid would stretch a shorter one to look complete."""
        return min(series.iterations[-1] for series in self.series)

    @property
    def least_height(self) -> int:
        """The least height of the chart, in bytes. A leak fills the chart, however small it is."""
        has_a_leak = any(series.leaks and series.at(self.end) > 0 for series in self.series)
        return 1 if has_a_leak else LEAST_HEIGHT * 2**20

    @cached_property
    def height(self) -> int:
        return max(self.least_height, *(max(self._on_the_grid(series)) for series in self.series))

    @cached_property
    def lines(self) -> list[tuple[list[str], list[int]]]:
        """Put the builds' names and their bytes on one grid.

        Builds whose lines would hide each other share one, unless only one of them leaks.
        """
        leaks = {series.name: series.leaks for series in self.series}
        lines: list[tuple[list[str], list[int]]] = []
        for series in self.series:
            values = self._on_the_grid(series)
            for names, drawn in lines:
                if leaks[names[0]] == series.leaks and _distance(values, drawn) < LINE_WIDTH * self.height:
                    names.append(series.name)
                    break
            else:
                lines.append(([series.name], values))
        return lines

    def close_up(self) -> "Chart | None":
        """Draw the same without the larger leaks, if they make a smaller one look level."""
        level = [series for series in self.series if series.at(self.end) < LEAST_VISIBLE_CLIMB * self.height]
        if len(level) == len(self.series) or not any(series.leaks for series in level):
            return None
        # A leak that needed a long run to show is not cut to the length of a build that passed sooner.
        leak_end = min(series.iterations[-1] for series in level if series.leaks)
        drawn = [series for series in level if series.leaks or 2 * series.iterations[-1] >= leak_end]
        marks = {name: mark for mark, names in self.legend() for name in names}
        return Chart(self.counter, drawn, is_close_up=True, known_marks=marks)

    def mermaid(self) -> str:
        unit, scale = size_unit(self.height)
        lowest = min(min(values) for _, values in self.lines)
        bottom, top = (lowest - self.height / 20) / scale, self.height * 1.05 / scale
        palette = ",".join(COLOURS[mark] for mark, _ in self.legend())
        theme = f'"themeVariables": {{"xyChart": {{"plotColorPalette": "{palette}"}}}}'
        text = [
            f'%%{{init: {{"xyChart": {{"width": 760, "height": 240}}, {theme}}}}}%%',
            "xychart-beta",
            f'  x-axis "{self.unit}" 0 --> {self.end}',
            f'  y-axis "{self.counter}, {unit} gained" {bottom:.2f} --> {top:.2f}',
        ]
        for _, values in self.lines:
            points = ", ".join(f"{value / scale:.2f}" for value in values)
            text.append(f"  line [{points}]")
        return "\n".join(text)

    def legend(self) -> list[tuple[str, list[str]]]:
        """List each line's colour and its builds. A build keeps the colour that it had, if that is still free."""
        legend, free = [], list(COLOURS)
        for names, _ in self.lines:
            known = self.known_marks.get(names[0])
            mark = known if known and known in free else free[0]
            free.remove(mark)
            legend.append((mark, names))
        return legend

    def _on_the_grid(self, series: Series) -> list[int]:
        return [series.at(self.end * step / (CHART_POINTS - 1)) for step in range(CHART_POINTS)]


def _distance(values: Sequence[int], others: Sequence[int]) -> int:
    return max(abs(value - other) for value, other in zip(values, others, strict=True))


def series_of(build: BuildResult, counter: Counter) -> Series | None:
    """Take one counter from the build's curve. None if it has no such curve that can be drawn."""
    if build.memory is None or build.memory.curve is None:
        return None
    iterations, values = build.memory.curve.iterations, build.memory.curve.counters.get(counter, [])
    if len(values) != len(iterations) or len(values) < 3 or iterations[-1] == 0:
        return None
    if not all(0 <= number < _LARGEST for number in iterations + values):
        return None
    leaks = build.outcome == "shows" and build.memory.counter == counter
    return Series(build.name, iterations[1:], [value - values[1] for value in values[1:]], leaks, build.memory.unit)


def charts_of(result: Result, unit: str | None = None) -> list[Chart]:
    """Draw each counter that moved, on the newest builds that have a curve, with a close-up where it needs one.

    `unit` is for curves that count something other than the turns of a loop.
    """
    builds, charts = in_order(result.builds), []
    for counter in _counters_to_draw(builds, result.control):
        series = list(filter(None, (series_of(build, counter) for build in builds)))
        series += _control_beside(series, result.control, counter)
        if not series:
            continue
        chart = Chart(counter, [replace(one, unit=unit or one.unit) for one in series[-len(COLOURS) :]])
        charts.append(chart)
        close_up = chart.close_up()
        if close_up:
            charts.append(close_up)
    return charts


def _control_beside(series: Sequence[Series], control: BuildResult | None, counter: Counter) -> list[Series]:
    """Give the CPU control's series where it says whether the device is to blame: if it leaks, or a build does."""
    own = series_of(control, counter) if control else None
    if own is None:
        return []
    leaking = [one for one in series if one.leaks]
    # A chart ends with its shortest series, so a brief look at the CPU must not cut the leak off.
    is_a_contrast = bool(leaking) and 2 * own.iterations[-1] >= min(one.iterations[-1] for one in leaking)
    return [replace(own, name=CONTROL)] if own.leaks or is_a_contrast else []


def _counters_to_draw(builds: Sequence[BuildResult], control: BuildResult | None) -> list[Counter]:
    """List the counters that were judged to grow, the newest build's first. If there is none, pick one."""
    grown: list[Counter] = []
    for build in [*reversed(builds), control]:
        if build and build.memory and build.memory.counter and build.memory.counter not in grown:
            grown.append(build.memory.counter)
    return grown or [_counter_that_moved_most(builds)]


def _counter_that_moved_most(builds: Sequence[BuildResult]) -> Counter:
    """Pick the counter that an unsure build left in doubt. Otherwise the driver's, or the process's if it has none."""
    heights: dict[Counter, int] = {}
    for counter in COUNTERS:
        series = filter(None, (series_of(build, counter) for build in builds if build.outcome == "unsure"))
        heights[counter] = max((max(one.gained) for one in series), default=0)
    highest = max(heights, key=lambda counter: heights[counter])
    if heights[highest] > 0:
        return highest
    return "driver" if any(series_of(build, "driver") for build in builds) else "process"
