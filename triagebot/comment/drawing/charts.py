"""Memory curves as series that can be drawn together, and as a Mermaid chart."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from operator import sub

from repro_runner.contract import Counter, Result
from triagebot.verdict import in_order

# Mermaid has no legend before 11.17, so each colour has an emoji that a line of text can show.
COLOURS = {"🟥": "#dd2e44", "🟦": "#55acee", "🟧": "#f4900c", "🟩": "#78b159", "🟪": "#aa8ed6", "🟫": "#c1694f"}
CHART_POINTS = 51
LEAST_HEIGHT = 4  # MiB, so that noise on a level curve is not drawn as a climb


@dataclass(frozen=True)
class Series:
    name: str
    iterations: list[int]
    gained: list[int]
    """Bytes since the end of the first iteration, which allocates what the loop needs anyway."""

    def at(self, iteration: float) -> int:
        return self.gained[max(bisect_right(self.iterations, iteration) - 1, 0)]


@dataclass(frozen=True)
class Chart:
    counter: Counter
    series: list[Series]

    @property
    def end(self) -> int:
        """Of the range that all series share: Mermaid would stretch a shorter one to look complete."""
        return min(series.iterations[-1] for series in self.series)

    @cached_property
    def lines(self) -> list[tuple[list[str], list[float]]]:
        """MiB on one grid. Builds whose lines would hide each other share one."""
        grid = [self.end * step / (CHART_POINTS - 1) for step in range(CHART_POINTS)]
        drawn = [(series.name, [series.at(iteration) / 2**20 for iteration in grid]) for series in self.series]
        line_width = max(LEAST_HEIGHT, *(max(values) for _, values in drawn)) / 200
        lines: list[tuple[list[str], list[float]]] = []
        for name, values in drawn:
            twins = [names for names, other in lines if max(map(abs, map(sub, values, other))) < line_width]
            if twins:
                twins[0].append(name)
            else:
                lines.append(([name], values))
        return lines

    def mermaid(self) -> str:
        lines = [values for _, values in self.lines]
        low, high = min(map(min, lines)), max(LEAST_HEIGHT, *map(max, lines))
        theme = f'"themeVariables": {{"xyChart": {{"plotColorPalette": "{",".join(COLOURS.values())}"}}}}'
        return "\n".join(
            [
                f'%%{{init: {{"xyChart": {{"width": 760, "height": 240}}, {theme}}}}}%%',
                "xychart-beta",
                f'  x-axis "iteration" 0 --> {self.end}',
                f'  y-axis "{self.counter}, MiB gained" {low - high / 20:.2f} --> {high * 1.05:.2f}',
                *(f"  line [{', '.join(f'{value:.2f}' for value in line)}]" for line in lines),
            ]
        )

    def legend(self) -> list[tuple[str, list[str]]]:
        return [(mark, names) for mark, (names, _) in zip(COLOURS, self.lines, strict=False)]


def chart_of(result: Result) -> Chart | None:
    """The counter that grew, on the newest builds that have a curve."""
    measured = [(build.name, build.memory) for build in in_order(result.builds) if build.memory]
    grown = [memory.counter for _, memory in measured if memory.counter]
    counter: Counter = grown[-1] if grown else "process" if result.device == "cpu" else "driver"
    series = []
    for name, memory in measured:
        iterations, values = (
            (memory.curve.iterations, memory.curve.counters.get(counter, [])) if memory.curve else ([], [])
        )
        if len(values) == len(iterations) > 2 and iterations[-1] > 0:
            series.append(Series(name, iterations[1:], [value - values[1] for value in values[1:]]))
    return Chart(counter, series[-len(COLOURS) :]) if series else None
