"""The dashboard's Jinja environment. The sentences are those of the bot's comments."""

import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote as quote_url

from jinja2 import Environment

from repro_runner.records.result import Result
from triagebot.answer.searches.finding import ENDINGS, finding_answer
from triagebot.answer.searches.links import compare_link, no_lookup
from triagebot.answer.searches.plots import plots_of
from triagebot.answer.searches.sweep import point_rows
from triagebot.answer.text import counted
from triagebot.answer.units import duration, figure, size
from triagebot.answer.words import rows
from triagebot.answer.words.cases import cases_of
from triagebot.answer.words.duplicates import duplicate_remark
from triagebot.answer.words.headlines import headline, machine_headline
from triagebot.answer.words.notes import notes
from triagebot.app.dashboard.curves import drawing_of
from triagebot.app.dashboard.queries import GROUPS, ORDERS, RECENT_DAYS, runner_state
from triagebot.templating import template_environment

_SPANS = {"day": 24 * 3600, "hour": 3600, "minute": 60}
_UNPOSTED = {
    "failed": "GitHub refused its comment",
    "withheld": "its comment was kept back",
    "pending": "its comment is not posted yet",
}


def page_environment() -> Environment:
    environment = template_environment()
    environment.filters.update(ago=_ago, utc=_utc, size=size, duration=duration, figure=figure)
    environment.globals.update(
        groups=GROUPS,
        orders=ORDERS,
        unposted=_UNPOSTED,
        runner_state=runner_state,
        recent_days=RECENT_DAYS,
        headline=headline,
        machine_headline=machine_headline,
        notes_of=notes,
        counted=counted,
        point_rows=point_rows,
        finding_answer=finding_answer,
        endings=ENDINGS,
        cases_of=cases_of,
        duplicate_remark=duplicate_remark,
        rows_of=rows.rows_of,
        row_of=rows.row_of,
        drawing_of=drawing_of,
        plots_of=plots_of,
        compare_url=_compare_url,
        path_of=_path_of,
    )
    return environment


def _path_of(issue: Any, run_number: int | None = None) -> str:
    path = f"/issues/{quote_url(issue.repository)}/{issue.number}"
    return f"{path}/runs/{run_number}" if run_number else path


def _compare_url(result: Result) -> str | None:
    """Only a link that needs no look-up: drawing a page asks GitHub nothing."""
    link = compare_link(result, no_lookup)
    return link.url if link else None


def _ago(moment: float) -> str:
    passed = time.time() - moment
    for name, span in _SPANS.items():
        if passed >= span:
            return f"{counted(int(passed // span), name)} ago"
    return "just now"


def _utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%MZ")
