"""A check as the one comment on its pull request, with no I/O."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Template

from repro_runner.records.result import Result
from triagebot.comment import MAX_COMMENT_CHARACTERS, comment_environment
from triagebot.comment.words.notes import notes
from triagebot.comment.words.rows import machine_name
from triagebot.pulls import wording
from triagebot.pulls.answers import IssueAnswer
from triagebot.pulls.check import PullCheck
from triagebot.pulls.guards import added_test_answers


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
    helpers = {"wording": wording, "notes": notes, "machine_name": machine_name}
    return comment_environment().get_template("comments/pull.md.j2", globals=helpers)
