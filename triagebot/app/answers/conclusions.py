"""Gives each Run whose jobs have ended its verdict, and decides whether to say so."""

import time
from collections.abc import Sequence
from typing import Literal

import structlog
from sqlalchemy import Select, select

from triagebot.answer.verdict import render_comment
from triagebot.app.answers.findings import answer_search
from triagebot.app.engine.budgets import next_try_of_run
from triagebot.app.engine.reconciler import Worker
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.watching.news import announce_rerun, newest_build
from triagebot.signature import signatures_of
from triagebot.store.leases import Lease
from triagebot.store.signatures import duplicates_of, keep_signatures
from triagebot.store.tables import CI_KINDS, SEARCHES, UNFINISHED, Execution, Run
from triagebot.verdict import Verdict, decide, is_news, verdict_without_running

log = structlog.get_logger()

# These say nothing about the bug, so they answer commands but never replace a verdict.
_NON_ANSWERS = ("cannot_run", "inconclusive", "out_of_scope")


class Conclusions(Worker[Run]):
    table = Run

    def ready(self) -> Select[int]:
        waiting = Run.executions.any(Execution.state.in_(UNFINISHED))
        return select(Run.id).where(Run.state == "running", Run.kind.not_in(CI_KINDS), ~waiting).order_by(Run.id)

    def step(self, lease: Lease[Run]) -> None:
        spec, forced = lease.row.spec, lease.row.forced
        with self.context.database.read() as session:
            executions = session.get_one(Run, lease.row.id).executions
        if lease.row.kind in SEARCHES:
            return answer_search(lease, executions[0])
        results = [execution.result for execution in executions if execution.result]
        failures = _failures(executions)
        verdict = decide(spec, results, forced=forced) if results else verdict_without_running(spec, forced=forced)
        if verdict is None:
            return self._fail(lease, failures)
        signatures = signatures_of(spec, verdict)
        with self.context.database.read() as session:
            duplicates = duplicates_of(session, lease.row.issue, signatures)
        script = executions[0].job.program if executions else None
        body = render_comment(spec, verdict, script, duplicates=duplicates)
        if failures:
            body += "\n\n" + render_reply("machines_missing", reasons=failures)
        is_rerun = lease.row.kind == "watch"
        # A rerun that lacks a machine says nothing: the one that differs may be the one that is missing.
        newest = newest_build(self.context, lease.row.issue, verdict) if is_rerun and not failures else None
        with lease.commit() as (session, run):
            run.state, run.finished_at, run.note = "done", time.time(), "; ".join(failures)
            run.verdict, run.verdict_kind = verdict, verdict.kind
            keep_signatures(session, run, signatures)
            if _got_no_build(verdict):
                run.repair_at = next_try_of_run(self.context.settings, session, run)
                if run.retry_of:
                    return None  # the first try has said so
            if not is_rerun:
                _announce(IssueTransaction(session, run.issue), run, verdict, body, complete=not failures)
            elif newest:
                announce_rerun(IssueTransaction(session, run.issue), run, verdict, body, newest)
        log.info("verdict", issue=run.issue.url, verdict=verdict.kind)
        return None

    def give_up(self, lease: Lease[Run], reason: str) -> None:
        self._fail(lease, [reason])

    def _fail(self, lease: Lease[Run], reasons: list[str]) -> None:
        with lease.commit() as (session, run):
            run.state, run.finished_at, run.note = "failed", time.time(), "; ".join(reasons)
            run.repair_at = next_try_of_run(self.context.settings, session, run)
            is_first_or_last = run.retry_of is None or run.repair_at is None
            if run.requested_by and is_first_or_last:
                body = render_reply("failed", reasons=reasons, will_retry=run.repair_at is not None)
                IssueTransaction(session, run.issue).comment(body, run=run)
        log.error("run_failed", issue=run.issue.url, reason=run.note)


def _got_no_build(verdict: Verdict) -> bool:
    """Not one build could be installed, as when an index is down. That is our failure, not the report's."""
    builds = [build for machine in verdict.machines for build in machine.result.builds]
    if verdict.kind not in ("cannot_run", "needs_info"):  # the second is what our own draft gets
        return False
    return bool(builds) and all(build.version is None for build in builds)


def _failures(executions: Sequence[Execution]) -> list[str]:
    return [
        (f"{execution.runner}: {execution.note}" if len(executions) > 1 else execution.note)[:400]
        for execution in executions
        if execution.result is None
    ]


def _announce(transaction: IssueTransaction, run: Run, verdict: Verdict, body: str, *, complete: bool) -> None:
    asked, standing, comment = run.requested_by is not None, transaction.standing_run(), transaction.standing_comment()
    replaces = _replaces(run, standing)
    if asked:
        how: Literal["comment", "edit"] | None = "comment"
    elif not replaces:
        how = None
    elif standing and standing.verdict and comment:
        how = _change(standing, standing.verdict, verdict, complete)
    else:
        how = "comment"
    if how == "edit" and comment:
        transaction.edit(comment, body, asked=False, run=run)
    elif how == "comment":
        comment = transaction.comment(body, asked=asked, run=run)
    if how and replaces and comment:
        transaction.issue.verdict_run_id, transaction.issue.verdict_post_id = run.id, comment.id
        transaction.label(verdict.kind, asked=asked)


def _replaces(run: Run, standing: Run | None) -> bool:
    if run.verdict_kind in _NON_ANSWERS:
        return False
    if standing is None:
        return True
    # Measurements outrank a request for information, and a later question an earlier one.
    return run.id > standing.id and (run.verdict_kind != "needs_info" or standing.verdict_kind == "needs_info")


def _change(standing: Run, before: Verdict, after: Verdict, complete: bool) -> Literal["comment", "edit"] | None:
    """An edit notifies nobody, so it is for a verdict that stayed the same."""
    if not complete and before.machines:
        return None  # the machine that differs may be the one that is missing
    if is_news(before, after):
        return "comment"
    return "edit" if before.kind == after.kind and not standing.retracted_by else None
