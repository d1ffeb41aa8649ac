"""What the bot says about a search: its progress while it runs, and its finding when it has ended."""

import time
from functools import cache

from sqlalchemy import select

from triagebot.answer.searches.finding import progress, render_finding
from triagebot.app.engine.context import Context
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.sources.commits import commits_touching, main_commit
from triagebot.store.database import lock_issue
from triagebot.store.leases import Lease
from triagebot.store.tables import SEARCHES, Execution, Post, Run, RunState


def answer_search(lease: Lease[Run], execution: Execution) -> None:
    """Leaves the issue's verdict alone: a search's builds were not tried in the way that a verdict needs."""
    result, was_cancelled = execution.result, bool(lease.row.note)
    is_whole = result is not None and (result.finding is None or result.finding.ending != "interrupted")
    reason = "" if is_whole else execution.note or "the runner stopped"
    state: RunState = "done" if is_whole else "cancelled" if was_cancelled else "failed"
    if result and (is_whole or result.builds):
        body = render_finding(lease.row.spec, result, main_commit=cache(main_commit), commits_touching=commits_touching)
        body += f"\n\n{render_reply('search_stopped', reason=reason)}" if reason else ""
    else:  # `/repro cancel` has had its own answer
        body = "" if was_cancelled else render_reply("search_failed", kind=lease.row.kind, reason=reason)
    with lease.commit() as (session, run):
        run.state, run.finished_at, run.note = state, time.time(), reason
        if body:
            IssueTransaction(session, run.issue).comment(body, run=run)


def show_progress(context: Context, _last: float | None) -> None:
    """A search that takes a while gets a comment that is edited. The answer is a new one, so that it notifies."""
    slow = (Run.state == "running") & (Run.created_at < time.time() - context.settings.progress_seconds)
    wanted = select(Run.id, Run.issue_id).where(Run.kind.in_(SEARCHES), slow | Run.progress_post_id.is_not(None))
    with context.database.read() as session:
        searches = session.execute(wanted).all()
    for id, issue_id in searches:
        with context.database.write() as session:
            transaction = IssueTransaction(session, lock_issue(session, issue_id))
            _update(transaction, session.get_one(Run, id))


def _update(transaction: IssueTransaction, run: Run) -> None:
    body = _progress(run)
    if run.progress_post_id is None:
        if run.state == "running":
            run.progress_post_id = transaction.comment(body, run=run).id
        return
    comment = transaction.session.get_one(Post, run.progress_post_id)
    latest = select(Post).filter_by(issue_id=run.issue_id, marker=comment.marker).order_by(Post.id.desc())
    if body != transaction.session.scalars(latest.limit(1)).one().body:
        transaction.edit(comment, body, asked=True, run=run)
    if run.state != "running":
        run.progress_post_id = None


def _progress(run: Run) -> str:
    if run.state != "running":
        return render_reply("search_ended", kind=run.kind, cancelled=run.state == "cancelled")
    (execution,) = run.executions
    assert execution.job.search
    return render_reply(
        "search_progress",
        kind=run.kind,
        began=execution.running_at and time.strftime("%H:%M UTC", time.gmtime(execution.running_at)),
        minutes=round(execution.job.search.seconds / 60),
        so_far=progress(execution.result),
    )
