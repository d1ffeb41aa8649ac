"""From a pull request and its wheels to the runs of its check."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from repro_runner.records.checking import Record
from triagebot.app.engine.context import Context
from triagebot.app.executors.relay import ArtifactName
from triagebot.app.issue.config import RepositoryConfig
from triagebot.app.issue.location import Place, find_issue, stored_issue
from triagebot.app.issue.threads import LiveIssue
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.runs.start import Held, Question, start_run
from triagebot.errors import BadInput
from triagebot.github.errors import Refused, Unavailable
from triagebot.github.models import GitHubIssue, PullRequest
from triagebot.pulls.answers import IssueAnswer, answer_for, unanswered
from triagebot.pulls.check import PullCheck
from triagebot.pulls.claims import MOST_ISSUES, claimed_issues
from triagebot.pulls.finding import CiWheel
from triagebot.pulls.jobs import added_tests_job, can_run, issue_job
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.tables import Issue, Verification

_MOST_ROWS = 3 * MOST_ISSUES  # of the comment's table
_REFUSED_ATTEMPTS = 6  # a minute, after which an issue that GitHub will not show is only named
_UNAPPROVED = "its code waits for a maintainer to read it and comment /repro on the issue"


class CheckPlan(Record):
    """What a Verification keeps beside its runs."""

    check: PullCheck
    not_run: list[IssueAnswer]
    beyond_the_table: list[int] = []
    """The issues that are only named as not checked."""


@dataclass(frozen=True)
class PlannedRun:
    issue: Issue
    question: Question


def of_the_same_pull(verification: Verification) -> ColumnElement[bool]:
    """The rows that share its comment. On the pull request itself they do so through a repository's renaming too."""
    same = (Verification.issue_id == verification.issue_id) & (Verification.number == verification.number)
    return same if verification.issue.is_pull else same & (Verification.repository == verification.repository)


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
    return list(dict.fromkeys(numbers))


def plan_runs(
    context: Context, verification: Verification, check: PullCheck, numbers: list[int]
) -> tuple[CheckPlan, list[PlannedRun]]:
    """Reads each issue. One that cannot be run gets its answer at once, and holds up no other."""
    place = Place.of(verification.issue)

    def link(wheel: CiWheel) -> str:
        return str(ArtifactName.of(place.installation_id, check.repository, wheel))

    device, limits = context.device, context.settings.limits
    ask = partial(Question, requested_by=verification.requested_by, comment_id=verification.comment_id)
    runs, not_run, rows = [], [], []
    for number in numbers[:MOST_ISSUES]:
        try:
            row, thread, spec = _read_claimed(context, place, number)
        except (BadInput, Refused) as error:
            if isinstance(error, Refused) and verification.faults + 1 < _REFUSED_ATTEMPTS:
                raise
            not_run.append(unanswered(number, str(error)))
            continue
        rows.append(row)
        if can_run(spec):
            job_for = partial(issue_job, check=check, link=link, device=device, limits=limits)
            runs.append(PlannedRun(row, ask("pull", thread, spec, job_for)))
        else:
            not_run.append(answer_for(number, spec, [], check))
    for number in numbers[MOST_ISSUES:_MOST_ROWS]:
        not_run.append(unanswered(number, f"at most {MOST_ISSUES} issues are checked"))
    tests = added_tests_job(check, link, device=device, limits=limits)
    if tests and rows:  # every run is kept under an issue
        spec = ReproSpec(title=f"The tests that pull request {check.number} adds", symptom=tests.symptom)
        thread = Thread(title=spec.title, body="")
        runs.append(PlannedRun(rows[0], ask("pull_tests", thread, spec, lambda _spec: tests, is_approved=True)))
    return CheckPlan(check=check, not_run=not_run, beyond_the_table=numbers[_MOST_ROWS:]), runs


def _read_claimed(context: Context, place: Place, number: int) -> tuple[Issue, Thread, ReproSpec]:
    found = find_issue(context, place, number)
    if found == "uninstalled":
        raise Unavailable("the repository was taken out of the App")
    if not isinstance(found, GitHubIssue):
        raise BadInput("this repository has no such issue")
    if found.pull_request is not None:
        raise BadInput("it is a pull request, not an issue")
    with context.database.write() as session:
        transaction = IssueTransaction.locking(session, stored_issue(session, place, number).id)
        transaction.copy_from(found)
    live = LiveIssue(context, transaction.issue, found)
    fetched = live.fetch_thread()
    spec = live.report_in(fetched)
    if context.device == "cpu" and spec.runnable:  # as for a new report
        spec = spec.model_copy(update={"in_scope": True})
    return live.row, fetched.thread, spec


def start_runs(
    context: Context, session: Session, verification: Verification, config: RepositoryConfig, runs: list[PlannedRun]
) -> list[IssueAnswer]:
    """Returns the answers of the issues whose code is held. Whoever approved the commit need not have read it."""
    held = []
    for planned in sorted(runs, key=lambda planned: planned.issue.id):  # the order in which issues are locked
        transaction = IssueTransaction.locking(session, planned.issue.id)
        try:
            start_run(context, transaction, config, planned.question).verification_id = verification.id
        except Held:
            held.append(unanswered(planned.issue.number, _UNAPPROVED))
    return held
