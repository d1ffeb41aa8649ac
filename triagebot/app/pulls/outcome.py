"""What the ended runs of a check come to. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from repro_runner.records.result import Result
from triagebot.app.issue.replies import render_reply
from triagebot.app.pulls.planning import CheckPlan
from triagebot.app.runs.ending import failures_of, results_of
from triagebot.pulls.answers import IssueAnswer, answer_for, as_asked, unanswered
from triagebot.pulls.check import BASE, PullCheck
from triagebot.pulls.wording import render_pull_comment
from triagebot.store.tables import Run

_MOST_NUMBERS = 1000  # which take a sixth of a comment


@dataclass(frozen=True)
class CheckOutcome:
    answers: dict[int, IssueAnswer]
    """By the issue's number."""
    markdown: str


def outcome_of(plan: CheckPlan, runs: Sequence[Run]) -> CheckOutcome:
    answers = {answer.number: answer for answer in plan.not_run}
    test_results: list[Result] = []
    missing_machines = []
    for run in runs:
        number, results = run.issue.number, results_of(run)
        if run.kind == "pull_tests":
            test_results = results
        elif results:
            answers[number] = answer_for(number, run.spec, results, plan.check)
            missing_machines += failures_of(run)
        else:
            answers[number] = unanswered(number, "; ".join(failures_of(run)))
    in_order = [answers[number] for number in sorted(answers)]
    markdown = render_pull_comment(plan.check, in_order, test_results)
    if missing_machines:
        markdown += "\n\n" + render_reply("machines_missing", reasons=list(dict.fromkeys(missing_machines))[:5])
    if plan.beyond_the_table:
        markdown += "\n\n" + render_reply("pull_too_many", numbers=plan.beyond_the_table, most=_MOST_NUMBERS)
    return CheckOutcome(answers, markdown)


def was_head_refused(check: PullCheck, runs: Sequence[Run]) -> bool:
    """Whether the base ran and the head did not, so that its wheel is at fault and not the program or the machine."""
    results = [as_asked(result, check) for run in runs for result in results_of(run)]
    return {build.name for result in results for build in result.builds if build.outcome != "not_run"} == {BASE}
