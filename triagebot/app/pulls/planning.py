"""From a pull request and its wheels to the runs of its check."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from repro_runner.records.checking import Record
from repro_runner.records.job import Job
from triagebot.app.engine.context import Context
from triagebot.app.executors.relay import ArtifactName
from triagebot.app.issue.config import RepositoryConfig
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.issue.whereabouts import Place
from triagebot.app.pulls.reports import ClaimedReport, read_claimed
from triagebot.app.pulls.speaking import of_the_same_pull
from triagebot.github.models import PullRequest
from triagebot.pulls.answers import IssueAnswer, unanswered
from triagebot.pulls.check import PullCheck
from triagebot.pulls.claims import MOST_ISSUES, claimed_issues
from triagebot.pulls.finding import CiWheel
from triagebot.pulls.jobs import added_tests_job, issue_job
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.database import lock_issue
from triagebot.store.tables import Issue, Verification

_MOST_NAMED = 3 * MOST_ISSUES  # those beyond MOST_ISSUES are only named as not run


class CheckPlan(Record):
    """What a Verification keeps while its jobs run."""

    check: PullCheck
    not_run: list[IssueAnswer]


@dataclass(frozen=True)
class PlannedRun:
    kind: str
    issue_id: int
    thread: Thread
    spec: ReproSpec
    job: Job


def issue_numbers(context: Context, verification: Verification, pull: PullRequest) -> list[int]:
    """The issues on which this check or an earlier one was asked for, and then those that the request names.

    The earlier ones stay unless they were cancelled, since the one comment would otherwise lose their answers.
    """
    asking = select(Issue.number).join(Verification, Verification.asked_on_id == Issue.id)
    asking = asking.where(of_the_same_pull(verification), ~Issue.is_pull, Verification.cancelled_by.is_(None))
    with context.database.read() as session:
        numbers = list(session.scalars(asking.order_by(Verification.id.desc())))
    if verification.issue.is_pull or verification.repository == verification.issue.repository:
        numbers += claimed_issues(pull.body, verification.issue.repository)
    return list(dict.fromkeys(numbers))[:_MOST_NAMED]


def plan_runs(
    context: Context, place: Place, config: RepositoryConfig, check: PullCheck, numbers: list[int]
) -> tuple[CheckPlan, list[PlannedRun]]:
    def link(wheel: CiWheel) -> str:
        return str(ArtifactName.of(place.installation_id, check.repository, wheel))

    device, limits = context.device, context.settings.limits
    read = [read_claimed(context, place, config, check, number) for number in numbers[:MOST_ISSUES]]
    reports = [each for each in read if isinstance(each, ClaimedReport)]
    not_run = [each for each in read if isinstance(each, IssueAnswer)]
    not_run += [unanswered(number, f"at most {MOST_ISSUES} issues are checked") for number in numbers[MOST_ISSUES:]]
    runs = []
    for report in reports:
        if report.answer:
            not_run.append(report.answer)
        else:
            job = issue_job(report.spec, check, link, device=device, limits=limits)
            runs.append(PlannedRun("pull", report.issue_id, report.thread, report.spec, job))
    tests = added_tests_job(check, link, device=device, limits=limits)
    if tests and reports:  # every run is kept under an issue
        spec = ReproSpec(title=f"The tests that pull request {check.number} adds", symptom=tests.symptom)
        runs.append(PlannedRun("pull_tests", reports[0].issue_id, Thread(title=spec.title, body=""), spec, tests))
    return CheckPlan(check=check, not_run=not_run), runs


def queue_runs(
    session: Session,
    verification: Verification,
    planned: list[PlannedRun],
    runners: list[str],
    config: RepositoryConfig,
) -> None:
    for each in sorted(planned, key=lambda each: each.issue_id):  # the order in which issues are locked
        transaction = IssueTransaction(session, lock_issue(session, each.issue_id))
        run = transaction.add_run(
            each.thread, each.spec, requested_by=verification.requested_by, forced=True, kind=each.kind
        )
        run.verification_id, run.comment_id = verification.id, verification.comment_id
        run.repairs = verification.retries
        transaction.queue(run, each.job, runners, config)
