"""The ending of a run that was to give a verdict, and whether the bot says it."""

from collections.abc import Sequence
from typing import Literal

import structlog

from triagebot.answer.verdict import render_comment
from triagebot.app.engine.context import Context
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import VERDICT, IssueTransaction
from triagebot.app.runs.ending import Ending, failures_of, results_of
from triagebot.app.watch.news import announce_rerun, newest_build
from triagebot.signature import signatures_of
from triagebot.store.signatures import duplicates_of, keep_signatures
from triagebot.store.tables import Run
from triagebot.verdict import Verdict, decide, is_news, verdict_without_running

log = structlog.get_logger()

# These say nothing about the bug, so they answer commands but never replace a verdict.
_NON_ANSWERS = ("cannot_run", "inconclusive", "out_of_scope")


def verdict_ending(context: Context, ended: Run) -> Ending:
    spec, results, failures = ended.spec, results_of(ended), failures_of(ended)
    verdict = (
        decide(spec, results, forced=ended.forced) if results else verdict_without_running(spec, forced=ended.forced)
    )
    if verdict is None:
        return failure(failures)
    signatures = signatures_of(spec, verdict)
    with context.database.read() as session:
        duplicates = duplicates_of(session, ended.issue, signatures)
    script = ended.executions[0].job.program if ended.executions else None
    body = render_comment(spec, verdict, script, duplicates=duplicates)
    if failures:
        body += "\n\n" + render_reply("machines_missing", reasons=failures)
    is_rerun, got_no_build = ended.kind == "watch", _got_no_build(verdict)
    # A rerun that lacks a machine says nothing: the one that differs may be the one that is missing.
    newest = newest_build(context, ended.issue, verdict) if is_rerun and not failures else None

    def record(transaction: IssueTransaction, run: Run) -> None:
        run.verdict, run.verdict_kind = verdict, verdict.kind
        keep_signatures(transaction.session, run, signatures)
        log.info("verdict", issue=run.issue.url, verdict=verdict.kind)
        if got_no_build and run.retry_of:
            return  # the first try has said so
        if not is_rerun:
            _announce(transaction, run, verdict, body, complete=not failures)
        elif newest:
            announce_rerun(transaction, run, verdict, body, newest)

    return Ending("done", "; ".join(failures), record, is_our_failure=got_no_build)


def failure(reasons: Sequence[str]) -> Ending:
    """Returns the ending of a run without a verdict. A command hears of its first failure and of its last."""

    def record(transaction: IssueTransaction, run: Run) -> None:
        will_retry = run.retry_at is not None
        if run.requested_by and not (run.retry_of and will_retry):
            transaction.comment(render_reply("failed", reasons=reasons, will_retry=will_retry), run=run)

    return Ending("failed", "; ".join(reasons), record, is_our_failure=True)


def _got_no_build(verdict: Verdict) -> bool:
    """Not one build could be installed, as when an index is down. That is our failure, not the report's."""
    builds = [build for machine in verdict.machines for build in machine.result.builds]
    if verdict.kind not in ("cannot_run", "needs_info"):  # the second is what our own draft gets
        return False
    return bool(builds) and all(build.version is None for build in builds)


def _announce(transaction: IssueTransaction, run: Run, verdict: Verdict, body: str, *, complete: bool) -> None:
    asked, standing = run.requested_by is not None, transaction.standing_run()
    if not _replaces(run, standing):
        if asked:
            transaction.comment(body, run=run)
        return
    how: Literal["comment", "edit"] | None = "comment"
    if not asked and standing and standing.verdict and transaction.shown_comment(VERDICT):
        how = _change(standing, standing.verdict, verdict, complete)
    if how is None:
        return
    if how == "edit":
        transaction.keep_comment(VERDICT, body, asked=False, run=run)
    else:
        transaction.comment(body, asked=asked, run=run, topic=VERDICT)
    transaction.issue.verdict_run_id = run.id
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
