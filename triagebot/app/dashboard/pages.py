"""The dashboard's Jinja environment. The sentences are those of the bot's comments."""

import re
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote as quote_url

from jinja2 import Environment
from markupsafe import Markup, escape

from repro_runner.records.result import Result
from triagebot.app.dashboard.curves import drawing_of
from triagebot.app.dashboard.queries import GROUPS, ORDERS, RECENT_DAYS, runner_state
from triagebot.comment.searches import wording as search_wording
from triagebot.comment.searches.definition import counted
from triagebot.comment.searches.links import compare_link, no_lookup
from triagebot.comment.searches.plots import plots_of
from triagebot.comment.searches.sweep import point_rows
from triagebot.comment.text.prose import CLOSING_LINK
from triagebot.comment.text.units import duration, figure, size
from triagebot.comment.words import rows
from triagebot.comment.words.cases import cases_of
from triagebot.comment.words.duplicates import duplicate_remark
from triagebot.comment.words.headlines import headline, machine_headline
from triagebot.comment.words.notes import notes
from triagebot.templating import template_environment

_OPEN, _CLOSE = "\x02", "\x03"
_QUOTED = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_SPANS = {"day": 24 * 3600, "hour": 3600, "minute": 60}
_UNPOSTED = {
    "failed": "GitHub refused its comment",
    "withheld": "its comment was kept back",
    "pending": "its comment is not posted yet",
}


def page_environment() -> Environment:
    environment = template_environment()
    environment.filters.update(prose=_prose, ago=_ago, utc=_utc, size=size, duration=duration, figure=figure)
    environment.globals.update(
        groups=GROUPS,
        orders=ORDERS,
        unposted=_UNPOSTED,
        runner_state=runner_state,
        recent_days=RECENT_DAYS,
        outcomes=rows.OUTCOMES,
        quote=_quote,
        headline=headline,
        machine_headline=machine_headline,
        notes_of=notes,
        counted=counted,
        point_rows=point_rows,
        search_wording=search_wording,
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


def _quote(text: str) -> str:
    """Marks a stranger's text inside one of our sentences, for `_prose`."""
    return _OPEN + text.replace(_OPEN, "").replace(_CLOSE, "") + _CLOSE


def _prose(sentence: str) -> Markup:
    """All of it is escaped first, so the only markup is the code spans and a closing link of our own."""
    link = CLOSING_LINK.search(sentence)
    words = sentence[: link.start()] if link else sentence
    html = Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(words))))
    return html + Markup('<a href="{url}">{label}</a>.').format(**link.groupdict()) if link else html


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
