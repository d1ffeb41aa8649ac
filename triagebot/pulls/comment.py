"""A check as the one comment on its pull request, with no I/O."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Template

from repro_runner.contract import Result
from triagebot.comment import MARKS, MAX_COMMENT_CHARACTERS
from triagebot.comment.drawing.charts import charts_of
from triagebot.comment.text.inert import code
from triagebot.comment.words.cases import cases_of
from triagebot.comment.words.notes import notes
from triagebot.comment.words.rows import OUTCOMES, machine_name, rows_of
from triagebot.pulls import wording
from triagebot.pulls.answers import IssueAnswer
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import short
from triagebot.pulls.guards import added_test_answers
from triagebot.templating import template_environment


def render_pull_comment(check: PullCheck, answers: Sequence[IssueAnswer], test_results: Sequence[Result] = ()) -> str:
    """Leaves out the curves, and then the tables, if the comment would be too long with them."""
    tests = added_test_answers(check, test_results)
    for has_tables, has_curves in ((True, True), (True, False), (False, False)):
        comment = _template().render(
            check=check, answers=answers, tests=tests, has_tables=has_tables, has_curves=has_curves
        )
        if len(comment) <= MAX_COMMENT_CHARACTERS:
            break
    return comment


@cache
def _template() -> Template:
    environment = template_environment()
    environment.filters.update(code=code, short=short)
    environment.globals.update(
        wording=wording,
        cases_of=cases_of,
        rows_of=rows_of,
        charts_of=charts_of,
        notes=notes,
        machine_name=machine_name,
        quote=code,
        marks=MARKS,
        outcomes=OUTCOMES,
    )
    return environment.get_template("comments/pull.md.j2")
