"""Searches: their progress, their findings, and the narrowing that follows a bisection between two nightlies.

A narrowing bisects CI's wheels of the commits between them. Nobody asked for it, and it needs optional permissions.
So where it cannot begin, the reason is only logged.
"""

import time
from functools import cache

import structlog
from sqlalchemy import Select, select

from repro_runner.records.job import Job
from repro_runner.records.requests import Bisect
from triagebot.answer.searches.finding import progress, render_finding
from triagebot.answer.searches.links import CommitLookups
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import DAY
from triagebot.app.executors.relay import NO_PUBLIC_URL, ArtifactName
from triagebot.app.issue.config import RepositoryConfig
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction, progress_of
from triagebot.app.runs.ending import Ending
from triagebot.app.runs.start import Question, start_run
from triagebot.github.errors import Refused
from triagebot.pulls.finding import CiWheel
from triagebot.pulls.jobs import wheel_requests
from triagebot.pulls.narrowing import CannotNarrow, CommitRange, Narrowed, commit_range, narrowed
from triagebot.sources.commits import commits_touching, main_commit
from triagebot.store.tables import SEARCHES, Execution, Run, RunState

log = structlog.get_logger()


def show_progress(context: Context, _last: float | None) -> None:
    """Gives each search that takes a while a comment on its progress. The answer is a new one, so that it notifies."""
    slow = (Run.state == "running") & (Run.created_at <= time.time() - context.settings.progress_seconds)
    with context.database.read() as session:
        searches = session.execute(select(Run.id, Run.issue_id).where(Run.kind.in_(SEARCHES), slow)).all()
    for id, issue_id in searches:
        with context.database.write() as session:
            transaction, run = IssueTransaction.locking(session, issue_id), session.get_one(Run, id)
            if run.state == "running":
                transaction.keep_comment(progress_of(run), _progress(run), run=run)


def _progress(run: Run) -> str:
    (execution,) = run.executions
    assert execution.job.search
    return render_reply(
        "search_progress",
        kind=run.kind,
        began=execution.running_at and time.strftime("%H:%M UTC", time.gmtime(execution.running_at)),
        minutes=round(execution.job.search.seconds / 60),
        so_far=progress(execution.result),
    )


def search_ending(search: Run) -> Ending:
    """Returns an ending that leaves the verdict alone: a search's builds were not tried as a verdict needs."""
    (execution,) = search.executions
    result, was_cancelled = execution.result, bool(search.note)
    is_whole = result is not None and (result.finding is None or result.finding.ending != "interrupted")
    state: RunState = "done"
    reason = body = ""
    if not is_whole:
        state, reason = "cancelled" if was_cancelled else "failed", execution.note or "the runner stopped"
    if result and (is_whole or result.builds):
        body = render_finding(search.spec, result, CommitLookups(cache(main_commit), commits_touching))
        if reason:
            body += "\n\n" + render_reply("search_stopped", reason=reason)
    elif not was_cancelled:  # `/repro cancel` has had its own answer
        body = render_reply("search_failed", kind=search.kind, reason=reason)

    def record(transaction: IssueTransaction, run: Run) -> None:
        if body:
            transaction.comment(body, run=run, topic=_finding_of(run))
        if run.kind == "bisect":
            transaction.prompt()  # for its narrowing

    return Ending(state, reason, record)


def bisections_to_narrow() -> Select[Run]:
    has_just_ended = (Run.state == "done") & (Run.finished_at > time.time() - DAY)
    return select(Run).where(Run.kind == "bisect", has_just_ended, Run.commit_range.is_(None))


def commits_to_try(context: Context, bisection: Run) -> CommitRange | None:
    """Looks up the wheels between a bisection's two nightlies. Returns None if it cannot be narrowed to them."""
    issue, result = bisection.issue, bisection.executions[0].result
    assert result, "a bisection that is done has one"
    try:
        if context.settings.runner_repository and not context.settings.public_url:
            raise CannotNarrow(NO_PUBLIC_URL)
        commits = context.github.commits(issue.repository, issue.installation_id)
        artifacts = context.ci_artifacts(issue.repository, issue.installation_id)
        return commit_range(result, commits, artifacts, context.settings)
    except (CannotNarrow, Refused) as obstacle:
        log.info("not_narrowed", issue=issue.url, reason=str(obstacle))
        return None


def start_narrowing(
    context: Context, transaction: IssueTransaction, config: RepositoryConfig, bisection: Run, span: CommitRange | None
) -> None:
    """Runs the same program, with the same budget, among the commits. The runner fetches only the wheels it tries."""
    issue, (first,) = transaction.issue, bisection.executions
    bisection.commit_range = span.model_dump_json() if span else ""
    if span is None or (bisection.comment_id or 0) < issue.last_cancel_id:
        return

    def link(wheel: CiWheel) -> str:
        return str(ArtifactName.of(issue.installation_id, issue.repository, wheel))

    assert first.job.search
    search = Bisect(seconds=first.job.search.seconds, among_given=True)
    job: Job = first.job.model_copy(update={"builds": wheel_requests(span.wheels, link), "search": search})
    question = Question(
        "narrowing",
        bisection.thread,
        bisection.spec,
        lambda _spec: job,
        requested_by=bisection.requested_by,
        comment_id=bisection.comment_id,
        is_approved=True,
        machine=first.runner,
    )
    start_run(context, transaction, config, question).retry_of = bisection.id


def narrowing_ending(context: Context, narrowing: Run) -> Ending:
    """Returns an ending that names the commit in a new comment, or adds to the bisection's why there is none."""
    with context.database.read() as session:
        bisection = session.get_one(Run, narrowing.retry_of)
    (execution,) = narrowing.executions
    found = _narrowed(bisection, execution)

    def record(transaction: IssueTransaction, run: Run) -> None:
        sentence, topic = found.sentence().markdown(), _finding_of(bisection)
        if found.commits:
            transaction.comment(sentence, run=run)
        elif finding := transaction.latest_text(topic):
            transaction.keep_comment(topic, f"{finding}\n\n{sentence}", run=run)

    return Ending("done" if execution.result else "failed", found.why_not, record)


def _narrowed(bisection: Run, execution: Execution) -> Narrowed:
    among_nightlies = bisection.executions[0].result
    assert among_nightlies and bisection.commit_range
    if execution.result is None:
        return Narrowed(why_not=f"its job failed: {execution.note}")
    try:
        return narrowed(among_nightlies, CommitRange.model_validate_json(bisection.commit_range), execution.result)
    except CannotNarrow as obstacle:
        return Narrowed(why_not=str(obstacle))


def _finding_of(search: Run) -> str:
    """Returns the topic of the comment with its answer."""
    return f"finding of run {search.id}"
