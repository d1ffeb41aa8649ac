"""A verdict on the terminal. Rich gets `Text`, never a string, so nothing in a report is read as markup."""

import json
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from repro_runner.records.base import Outcome
from repro_runner.terminal import printable
from triagebot.comment.drawing.charts import Chart, charts_of
from triagebot.comment.summary import summary_of
from triagebot.comment.text.units import size
from triagebot.comment.words.cases import cases_of
from triagebot.comment.words.headlines import headline
from triagebot.comment.words.notes import notes
from triagebot.comment.words.rows import OUTCOMES, Row, rows_of
from triagebot.report.spec import ReproSpec
from triagebot.verdict import Verdict

STYLES: dict[Outcome, str] = {"shows": "red", "clear": "green", "other_failure": "magenta", "unsure": "yellow"}
BARS = "▁▂▃▄▅▆▇█"
CURVE_WIDTH = 40


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def show_verdict(spec: ReproSpec, verdict: Verdict, as_json: bool) -> None:
    if as_json:
        return print_json(summary_of(spec, verdict))
    console = Console(highlight=False)
    console.print(Text(headline(spec, verdict, printable), style="bold"))
    cases = cases_of(verdict.deciding.result, printable) if verdict.deciding else []
    for case in cases:
        if len(cases) > 1:
            console.print(Text(f"\n{case.title}", style="bold"))
        console.print(table_of(rows_of(case.result, printable)))
        for chart in charts_of(case.result):
            console.print(_curves(chart, BARS if console.encoding.startswith("utf") else "_.-=*#"), "")
    for note in notes(spec, verdict, printable):
        console.print(Text(note))
    return None


def table_of(rows: Sequence[Row], first_heading: str = "Build") -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in (first_heading, "torch", "Outcome", "Shown"):
        table.add_column(heading, no_wrap=True)
    table.add_column("Evidence", overflow="fold")
    for row in rows:
        outcome = Text(OUTCOMES[row.outcome], style=STYLES.get(row.outcome, "dim"))
        table.add_row(Text(row.build), Text(row.version), outcome, row.count, Text(row.evidence))
    return table


def _curves(chart: Chart, bars: str) -> Table:
    """On one scale, so that a level build looks level and a run that ended early looks short."""
    end = max(series.iterations[-1] for series in chart.series)
    top = max(chart.least_height, *(max(series.gained) for series in chart.series))
    what = "the smaller leak, on its own scale," if chart.is_close_up else f"{chart.counter} memory"
    table = Table(title=f"{what} over {end:,} iterations", title_justify="left", box=None, show_header=False)
    for series in chart.series:
        grid = [end * (step + 1) / CURVE_WIDTH for step in range(CURVE_WIDTH)]
        levels = [max(series.at(at), 0) / top for at in grid if at <= series.iterations[-1]]
        line = "".join(bars[round(level * (len(bars) - 1))] for level in levels)
        sign = "+" if series.gained[-1] >= 0 else ""
        table.add_row(Text(printable(series.name)), line, f"{sign}{size(series.gained[-1])}")
    return table
