"""The dashboard's Jinja environment. The sentences are those of the bot's comments."""

import re
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote as quote_url

from jinja2 import Environment
from markupsafe import Markup, escape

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
from triagebot.app.dashboard.files import files_of, isolated_call
from triagebot.app.dashboard.queries import GROUPS, ORDERS, RECENT_DAYS
from triagebot.app.issue.config import CONFIG_PATH
from triagebot.store.tables import Issue, Run
from triagebot.templating import template_environment

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_SPANS = {"day": 24 * 3600, "hour": 3600, "minute": 60}
_UNPOSTED = {
    "failed": "GitHub refused its comment",
    "withheld": "its comment was kept back",
    "pending": "its comment is not posted yet",
}


def page_environment() -> Environment:
    environment = template_environment()
    environment.filters.update(ago=_ago, utc=_utc, size=size, duration=duration, figure=figure)
    environment.filters.update(code_spans=_code_spans)
    environment.globals.update(
        groups=GROUPS,
        orders=ORDERS,
        unposted=_UNPOSTED,
        config_path=CONFIG_PATH,
        files_of=files_of,
        isolated_call=isolated_call,
        absent_machines=_absent_machines,
        commit_url=_commit_url,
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


def _code_spans(markdown: str) -> Markup:
    """Shows a line of one of the bot's comments. All of it is escaped first."""
    return Markup(_CODE_SPAN.sub(r"<code>\2</code>", str(escape(markdown))))


def _absent_machines(run: Run) -> list[tuple[str, str]]:
    """Lists the runners of a run on several machines that have no part in its verdict, each with the reason."""
    absent = []
    for execution in run.executions:
        if execution.result is None:
            absent.append((execution.runner, execution.note or execution.state))
        elif run.verdict_kind != "cannot_run" and all(row.outcome == "not_run" for row in execution.result.builds):
            reasons = dict.fromkeys(row.reason for row in execution.result.builds if row.reason)
            absent.append((execution.runner, "; ".join(["no build ran", *reasons])))
    return absent if len(absent) < len(run.executions) else []


def _commit_url(issue: Issue, sha: str) -> str | None:
    repository_url, found, _ = (issue.url or "").rpartition("/issues/")
    return f"{repository_url}/commit/{quote_url(sha)}" if found else None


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
