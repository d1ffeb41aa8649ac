"""A sweep as a Mermaid chart and as a PNG."""

import io
import re
from dataclasses import dataclass

from repro_runner.records.base import Outcome
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Swept
from repro_runner.records.result import Result
from repro_runner.searches.grid import GridLine, lines_of, name_of
from triagebot.answer.units import size_unit

MAX_PLOTS = 6
COLOURS: dict[Outcome, str] = {
    "shows": "#dd2e44",
    "clear": "#3c9a47",
    "other_failure": "#f4900c",
    "unsure": "#d4b106",
    "not_run": "#999999",
}


@dataclass(frozen=True)
class Plot:
    line: GridLine
    measure: str
    heights: list[float]

    @property
    def title(self) -> str:
        return _plain(self.line.variable + (f" with {name_of(self.line.fixed)}" if self.line.fixed else ""), 80)

    @property
    def labels(self) -> list[str]:
        return [_plain(value, 20) for value in self.line.values]

    def mermaid(self) -> str:
        """Draw the points that have an answer, since a bar of no height would read as clear."""
        drawn = [at for at, point in enumerate(self.line.points) if point.result.outcome in ("shows", "clear")]
        labels = ", ".join(f'"{self.labels[at]}"' for at in drawn)
        theme = f'"themeVariables": {{"xyChart": {{"plotColorPalette": "{COLOURS["shows"]}"}}}}'
        return "\n".join(
            [
                f'%%{{init: {{"xyChart": {{"width": 760, "height": 220}}, {theme}}}}}%%',
                "xychart-beta",
                f'  x-axis "{self.title}" [{labels}]',
                f'  y-axis "{self.measure}" 0 --> {max(1, *self.heights) * 1.05:.2f}',
                f"  bar [{', '.join(f'{self.heights[at]:.2f}' for at in drawn)}]",
            ]
        )


def _plain(text: str, limit: int) -> str:
    """Drop the characters of a stranger's value that Mermaid or matplotlib would read as syntax."""
    return re.sub(r"[^\w.,=() -]", "", text, flags=re.ASCII)[:limit] or "_"


def plots_of(result: Result) -> list[Plot]:
    """Make a plot for each variable, or for each of a grid's longest lines. Those with a boundary come first."""
    if not isinstance(result.finding, Swept):
        return []
    lines = [line for line in lines_of(result.finding.points) if _has_an_answer(line)]
    if any(line.fixed for line in lines):
        longest = max(lines, key=lambda line: len(line.points)).variable
        lines = [line for line in lines if line.variable == longest]
    lines.sort(key=lambda line: not line.edges)
    return [_plot(line, result) for line in lines[:MAX_PLOTS]]


def _has_an_answer(line: GridLine) -> bool:
    return any(point.result.outcome in ("shows", "clear") for point in line.points)


def _plot(line: GridLine, result: Result) -> Plot:
    rows = [point.result for point in line.points]
    if result.symptom == "leak" and any(rates := [*map(_rate, rows)]):
        unit, scale = size_unit(max(rates))
        turn = next(row.memory.unit for row in rows if row.memory and _rate(row))
        return Plot(line, f"{unit} per {turn}", [rate / scale for rate in rates])
    if result.symptom == "slow":
        return Plot(line, "times as long", [max(row.timing.ratio, 0) if row.timing else 0 for row in rows])
    return Plot(line, "percent of trials", [100 * min(row.shown, row.trials) / max(row.trials, 1) for row in rows])


def _rate(row: BuildResult) -> float:
    return max(row.memory.bytes_per_iteration or 0, 0) if row.memory and row.outcome == "shows" else 0


def plots_png(plots: list[Plot]) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    figure = Figure(figsize=(8, 0.6 + 2.2 * len(plots)), layout="constrained")
    for panel, plot in zip(figure.subplots(len(plots), 1, squeeze=False)[:, 0], plots, strict=True):
        places, colours = range(len(plot.heights)), [COLOURS[point.result.outcome] for point in plot.line.points]
        panel.bar(places, plot.heights, color=colours, alpha=0.4)
        panel.scatter(places, plot.heights, color=colours, zorder=3, clip_on=False)
        panel.set_xticks(places, plot.labels, rotation=90 if len(places) > 16 else 0)
        panel.set(xlabel=plot.title, ylabel=plot.measure, ylim=(0, max(1, *plot.heights) * 1.1))
    seen = dict.fromkeys(point.result.outcome for plot in plots for point in plot.line.points)
    marks = [Line2D([], [], color=COLOURS[one], marker="o", ls="", label=one.replace("_", " ")) for one in seen]
    figure.legend(handles=marks, loc="outside upper right", ncols=len(marks), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
