"""Verdict to Markdown, with no I/O."""

from repro_runner.contract import Outcome
from triagebot.comment.drawing.charts import chart_of
from triagebot.comment.text import inert
from triagebot.comment.text.units import size
from triagebot.comment.words import wording
from triagebot.comment.words.cases import cases_of
from triagebot.comment.words.rows import OUTCOMES, rows_of
from triagebot.report.spec import ReproSpec
from triagebot.templating import template_environment
from triagebot.verdict import Verdict

__all__ = ["MAX_COMMENT_CHARACTERS", "render_comment"]

MAX_COMMENT_CHARACTERS = 60_000  # GitHub refuses 65,536; the rest is room for the App's own lines
MARKS: dict[Outcome, str] = {"shows": "🔴", "clear": "🟢", "other_failure": "🟠", "unsure": "🟡", "not_run": "⚪"}


def render_comment(spec: ReproSpec, verdict: Verdict, script: str | None) -> str:
    """Leaves out the script, and then the details, if the comment would be too long with them."""
    environment = template_environment()
    environment.filters.update(code=inert.code, block=inert.block, size=size)
    template = environment.get_template(
        "comments/verdict.md.j2",
        globals={
            "wording": wording,
            "cases_of": cases_of,
            "rows_of": rows_of,
            "chart_of": chart_of,
            "quote": inert.code,
        },
    )
    for shown_script, is_brief in ((script, False), (None, False), (None, True)):
        comment = template.render(
            spec=spec, verdict=verdict, script=shown_script, is_brief=is_brief, marks=MARKS, outcomes=OUTCOMES
        )
        if len(comment) <= MAX_COMMENT_CHARACTERS:
            break
    return comment
