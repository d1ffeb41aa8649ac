"""Follows a bisection that ended between two nightlies with a second one, among CI's wheels of the commits between.

Nobody asked for this part, and it needs optional permissions. So where it cannot begin, the reason is only logged.
"""

import time

import structlog
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from repro_runner.records.job import Job
from repro_runner.records.requests import Bisect
from triagebot.app.engine.budgets import DAY
from triagebot.app.engine.reconciler import Worker
from triagebot.app.executors.relay import NO_PUBLIC_URL, ArtifactName
from triagebot.app.issue.config import load_config
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.github.errors import Refused
from triagebot.pulls.finding import CiWheel
from triagebot.pulls.jobs import wheel_requests
from triagebot.pulls.narrowing import CannotNarrow, CommitRange, Narrowed, commit_range, narrowed
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, UNFINISHED, Execution, Post, Run

log = structlog.get_logger()


class Narrowings(Worker[Run]):
    """It takes one step on each bisection that has just ended, and one on each `narrowing` run that this leads to."""

    table = Run

    def ready(self) -> Select[int]:
        has_just_ended = (Run.kind == "bisect") & (Run.state == "done") & (Run.finished_at > time.time() - DAY)
        is_waiting = Run.executions.any(Execution.state.in_(UNFINISHED))
        has_run = (Run.kind == "narrowing") & (Run.state == "running") & ~is_waiting
        return select(Run.id).where((has_just_ended & Run.commit_range.is_(None)) | has_run).order_by(Run.id)

    def step(self, lease: Lease[Run]) -> None:
        if lease.row.kind == "narrowing":
            self._conclude(lease)
            return
        try:
            self._begin(lease)
        except (CannotNarrow, Refused) as obstacle:
            self.give_up(lease, str(obstacle))

    def give_up(self, lease: Lease[Run], reason: str) -> None:
        log.info("not_narrowed", issue=lease.row.issue.url, reason=reason)
        with lease.commit() as (_, run):
            if run.kind == "narrowing":
                run.state, run.finished_at, run.note = "failed", time.time(), reason
            else:
                run.commit_range = ""

    def _begin(self, lease: Lease[Run]) -> None:
        context, issue, (first,) = self.context, lease.row.issue, lease.row.executions
        assert first.result, "a bisection that is done has one"
        if context.settings.runner_repository and not context.settings.public_url:
            raise CannotNarrow(NO_PUBLIC_URL)
        commits = context.github.commits(issue.repository, issue.installation_id)
        artifacts = context.ci_artifacts(issue.repository, issue.installation_id)
        span = commit_range(first.result, commits, artifacts, context.settings)
        config = load_config(context.issues_of(issue))
        with lease.commit() as (session, bisection):
            bisection.commit_range = span.model_dump_json()
            was_cancelled = (bisection.comment_id or 0) < bisection.issue.last_cancel_id
            if was_cancelled or bisection.issue.state in OUT_OF_SIGHT:
                return
            transaction = IssueTransaction(session, bisection.issue)
            run = transaction.add_run(
                bisection.thread, bisection.spec, requested_by=bisection.requested_by, forced=True, kind="narrowing"
            )
            run.comment_id, run.retry_of = bisection.comment_id, bisection.id
            transaction.queue(run, _among_commits(first.job, span, run), [first.runner], config)

    def _conclude(self, lease: Lease[Run]) -> None:
        """A commit is news, and gets a comment. Why there is none is added to the bisection's own."""
        with lease.commit() as (session, run):
            bisection, (execution,) = session.get_one(Run, run.retry_of), run.executions
            found = _finding(bisection, execution)
            run.state, run.finished_at = "done" if execution.result else "failed", time.time()
            run.note = found.why_not
            transaction = IssueTransaction(session, run.issue)
            if found.commits:
                transaction.comment(found.sentence().markdown(), run=run)
            elif answer := _answer_to(session, bisection):
                transaction.edit(answer, f"{answer.body}\n\n{found.sentence().markdown()}", asked=True, run=run)


def _among_commits(job: Job, span: CommitRange, run: Run) -> Job:
    """The same program and budget. The runner fetches only the wheels that it tries."""

    def link(wheel: CiWheel) -> str:
        return str(ArtifactName.of(run.issue.installation_id, run.issue.repository, wheel))

    assert job.search
    search = Bisect(seconds=job.search.seconds, among_given=True)
    return job.model_copy(update={"builds": wheel_requests(span.wheels, link), "search": search})


def _finding(bisection: Run, execution: Execution) -> Narrowed:
    among_nightlies = bisection.executions[0].result
    assert among_nightlies and bisection.commit_range
    if execution.result is None:
        return Narrowed(why_not=f"its job failed: {execution.note}")
    try:
        return narrowed(among_nightlies, CommitRange.model_validate_json(bisection.commit_range), execution.result)
    except CannotNarrow as obstacle:
        return Narrowed(why_not=str(obstacle))


def _answer_to(session: Session, bisection: Run) -> Post | None:
    """Its last comment, since an earlier one would be on its progress."""
    comments = select(Post).filter_by(issue_id=bisection.issue_id, run_id=bisection.id, kind="comment")
    return session.scalar(comments.order_by(Post.id.desc()).limit(1))
