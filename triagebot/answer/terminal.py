"""An answer on the terminal. Rich never gets a bare string of a stranger's, which it would read as markup."""

import rich.box
import rich.console
import rich.table
import rich.text

from repro_runner.records.base import Outcome
from triagebot.answer.charts import Chart
from triagebot.answer.model import Answer, Table
from triagebot.answer.text import Text, quoted
from triagebot.answer.units import size

STYLES: dict[Outcome, str] = {"shows": "red", "clear": "green", "other_failure": "magenta", "unsure": "yellow"}
BARS, ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-=*#"
CURVE_WIDTH = 40


def show(*answers: Answer) -> None:
    """Print the answers, with an empty line between them."""
    console = rich.console.Console(highlight=False)
    for number, answer in enumerate(answers):
        if number:
            console.print()
        _show(answer, console)


def _show(answer: Answer, console: rich.console.Console) -> None:
    # The terminal wraps sentences itself, so that a link stays whole and a pipe gets one line for each.
    console.print(_rich(answer.headline, "bold"), soft_wrap=True)
    for table in answer.tables:
        if table.title:
            console.print()
            console.print(_rich(table.title, "bold"))
        if table.rows:
            console.print(_table(table))
        for chart in table.charts:
            console.print(_curves(chart, BARS if console.encoding.startswith("utf") else ASCII_BARS), "")
    for note in answer.notes:
        console.print(_rich(note), soft_wrap=True)
    for listing in answer.listings:
        code = "".join(character if character.isprintable() or character == "\n" else " " for character in listing.code)
        console.print(rich.text.Text(f"\n{code.rstrip()}"), soft_wrap=True)


def _rich(text: Text, style: str = "") -> rich.text.Text:
    return rich.text.Text(str(text), style=style)


def _table(table: Table) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
    for heading in (_rich(table.heading), "torch", "Outcome", "Shown"):
        grid.add_column(heading, no_wrap=True)
    grid.add_column("Evidence", overflow="fold")
    for row in table.rows:
        outcome = rich.text.Text(row.outcome.replace("_", " "), style=STYLES.get(row.outcome, "dim"))
        grid.add_row(_rich(row.build), _rich(row.version), outcome, _rich(row.count), _rich(row.evidence))
    return grid


def _curves(chart: Chart, bars: str) -> rich.table.Table:
    """Draw all series on one scale, so that a level build looks level and a run that ended early looks short."""
    # A clear build runs far longer than one that leaks, and would squeeze the leak into a corner.
    leading = [series for series in chart.series if series.leaks] or chart.series
    end = max(series.iterations[-1] for series in leading)
    top = max(chart.least_height, *(max(series.gained) for series in chart.series))
    what = "the smaller leak, on its own scale," if chart.is_close_up else f"{chart.counter} memory"
    title = f"{what} over {end:,} {chart.unit}s"
    grid = rich.table.Table(title=title, title_justify="left", box=None, show_header=False)
    steps = [end * (step + 1) / CURVE_WIDTH for step in range(CURVE_WIDTH)]
    for series in chart.series:
        levels = [max(series.at(at), 0) / top for at in steps if at <= series.iterations[-1]]
        line = "".join(bars[round(level * (len(bars) - 1))] for level in levels)
        sign = "+" if series.gained[-1] >= 0 else ""
        grid.add_row(_rich(quoted(series.name)), line, f"{sign}{size(series.gained[-1])}")
    return grid
