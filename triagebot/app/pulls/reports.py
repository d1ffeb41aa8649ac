"""Reads each issue that a pull request is checked against, and decides which of its programs may run."""

from dataclasses import dataclass

from triagebot.app.engine.context import Context
from triagebot.app.issue.approval import open_objections, without_waiting_cases
from triagebot.app.issue.config import RepositoryConfig
from triagebot.app.issue.threads import read_report, read_thread
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.issue.whereabouts import Place, sight, stored_issue
from triagebot.errors import BadInput
from triagebot.github.errors import Refused
from triagebot.pulls.answers import IssueAnswer, answer_for, unanswered
from triagebot.pulls.check import PullCheck
from triagebot.pulls.jobs import can_run
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.database import lock_issue
from triagebot.store.tables import Issue

_UNAPPROVED = "its code waits for a maintainer to read it and comment /repro on the issue"


@dataclass(frozen=True)
class ClaimedReport:
    issue_id: int
    thread: Thread
    spec: ReproSpec
    answer: IssueAnswer | None
    """Says why it is not run. None if it is."""


def read_claimed(
    context: Context, place: Place, config: RepositoryConfig, check: PullCheck, number: int
) -> ClaimedReport | IssueAnswer:
    """An issue that cannot be read gets its answer at once, and holds up no other."""
    try:
        seen = sight(context, place, number)
        if seen.issue is None:
            return unanswered(number, "this repository has no such issue")
        if seen.issue.pull_request is not None:
            return unanswered(number, "it is a pull request, not an issue")
        with context.database.write() as session:
            row = lock_issue(session, stored_issue(session, seen.place, number).id)
            seen.record(IssueTransaction(session, row))
        thread, unavailable = read_thread(seen.place.api(context), seen.issue, config)
        spec = read_report(thread, row.code_from, unavailable, symptom=row.symptom)
    except (BadInput, Refused) as error:
        return unanswered(number, str(error))
    if context.device == "cpu" and spec.runnable:  # as for a new report
        spec = spec.model_copy(update={"in_scope": True})
    if not can_run(spec):
        return ClaimedReport(row.id, thread, spec, answer_for(number, spec, [], check))
    # The word for a pull request is about its commit. Whoever gave it need not have read the issue's code.
    with context.database.read() as session:
        transaction = IssueTransaction(session, session.get_one(Issue, row.id))
        if open_objections(transaction, spec, config.extra_packages):
            return ClaimedReport(row.id, thread, spec, unanswered(number, _UNAPPROVED))
        return ClaimedReport(row.id, thread, without_waiting_cases(transaction, spec, config.extra_packages), None)
