"""A verdict's memory curves as a PNG that can be read without the comment."""

import io
import textwrap

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repro_runner.records.base import Counter
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.answer.charts import CONTROL, Chart, Series, charts_of
from triagebot.answer.text import Text
from triagebot.answer.units import size_unit
from triagebot.verdict import in_order

LINE_STYLES = ("-", "--", "-.", ":")
TITLE_WIDTH = 90  # characters
LONGEST_NAME = 50


def curves_png(title: Text, result: Result, unit: str | None = None) -> bytes | None:
    """Draw the result's charts below a title. None if it has no curve that can be drawn."""
    figure = curves_figure(title, result, unit)
    if figure is None:
        return None
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


@rc_context({"text.parse_math": False})  # a name may hold dollar signs
def curves_figure(title: Text, result: Result, unit: str | None = None) -> Figure | None:
    charts = charts_of(result, unit)
    if not charts:
        return None
    builds = {build.name: build for build in in_order(result.builds)}
    if result.control:
        builds[CONTROL] = result.control
    lines = textwrap.wrap(str(title), TITLE_WIDTH, max_lines=3, placeholder=" …")
    lines.append(textwrap.shorten(str(Text("{}, {}", result.machine.chip, result.machine.system)), TITLE_WIDTH))
    figure = Figure(figsize=(9, 0.25 * len(lines) + 3.4 * len(charts)), layout="constrained")
    figure.suptitle("\n".join(lines), fontsize=11)
    for panel, chart in zip(figure.subplots(len(charts), 1, squeeze=False)[:, 0], charts, strict=True):
        _draw(panel, chart, builds)
    return figure


def _draw(panel: Axes, chart: Chart, builds: dict[str, BuildResult]) -> None:
    top = max(chart.least_height, *(max(series.gained) for series in chart.series))
    unit, scale = size_unit(top)
    lines, labels = [], []
    for series in chart.series:
        number = list(builds).index(series.name)  # so that a build looks the same in every panel
        gained = [value / scale for value in series.gained]
        lines += panel.plot(series.iterations, gained, color=f"C{number}", linestyle=LINE_STYLES[number % 4])
        labels.append(_label(series, builds[series.name], chart.counter))
    panel.legend(lines, labels, loc="best", fontsize=9)
    panel.set(xlabel=chart.unit, ylabel=f"{chart.counter} memory, {unit} gained")
    panel.set_ylim(top=1.05 * top / scale)
    if chart.is_close_up:
        panel.set_title("The smaller leak, on a scale of its own", fontsize=10)
    panel.ticklabel_format(useOffset=False, style="plain")
    panel.grid(alpha=0.3)


def _label(series: Series, build: BuildResult, counter: Counter) -> str:
    """Name the build, its version, and what was judged of this counter."""
    label = Text("{}", series.name[:LONGEST_NAME])
    if build.version and build.version != series.name:
        label += Text(" ({})", build.version[:LONGEST_NAME])
    memory = build.memory
    if memory and memory.counter == counter and memory.bytes_per_iteration:
        label += Text(": +{:size} per {:prose}", memory.bytes_per_iteration, series.unit)
    elif build.outcome == "clear":
        label += Text(": level")
    elif build.outcome != "shows":
        label += Text(": {}", build.outcome.replace("_", " "))
    return str(label)
