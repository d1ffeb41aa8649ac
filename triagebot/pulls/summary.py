"""A check as the JSON that `verify --json` prints."""

from collections.abc import Sequence
from typing import Any

from repro_runner.records.result import Result
from repro_runner.terminal import printable
from triagebot.comment.summary import summary_of
from triagebot.pulls.answers import IssueAnswer
from triagebot.pulls.check import PullCheck
from triagebot.pulls.guards import AddedTestAnswer, added_test_answers
from triagebot.pulls.wording import about_test, headline


def pull_summary(
    check: PullCheck, answers: Sequence[IssueAnswer], test_results: Sequence[Result] = ()
) -> dict[str, Any]:
    return {
        "pull": f"{check.repository}#{check.number}",
        "head": check.wheels.head.commit,
        "base": check.wheels.base.commit,
        "merge_base": check.wheels.merge_base,
        "issues": issues_summary(answers),
        "tests": [_test_summary(answer) for answer in added_test_answers(check, test_results)],
    }


def issues_summary(answers: Sequence[IssueAnswer]) -> dict[str, Any]:
    """By number. Each has the keys of `run --json` too, if it could be read."""
    summaries = {}
    for answer in answers:
        of_the_run = summary_of(answer.spec, answer.verdict) if answer.spec and answer.verdict else {"verdict": None}
        summaries[str(answer.number)] = {"result": answer.result, **of_the_run, "headline": headline(answer, printable)}
    return summaries


def _test_summary(answer: AddedTestAnswer) -> dict[str, Any]:
    return {
        "name": answer.name,
        "file": answer.test.path,
        "result": answer.result,
        "base": answer.base and answer.base.outcome,
        "head": answer.head and answer.head.outcome,
        "headline": about_test(answer, printable),
    }
