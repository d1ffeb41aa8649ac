"""Answering a report without being asked."""

import time

import structlog
from sqlalchemy import func, select

from triagebot.app.issue.approval import open_objections, without_waiting_cases
from triagebot.app.issue.config import CONFIG_PATH, BrokenConfig
from triagebot.app.issue.event import IssueEvent
from triagebot.app.issue.screen import code_hash
from triagebot.app.issue.threads import UNREAD_LINK
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.tables import Issue, Run
from triagebot.verdict import verdict_without_running

log = structlog.get_logger()

DAY = 24 * 3600
NEW_FOR_SECONDS = 14 * DAY  # an edit to an older issue that the bot never saw is no news


def answer_report(event: IssueEvent) -> None:
    if not _is_prompted(event) or not event.refresh():
        return
    _come_back_if_unsettled(event)
    if not _is_welcome(event):
        with event.commit() as transaction:
            transaction.issue.followed = True
        return
    thread = event.thread(event.issue)
    spec = event.report(thread)
    # Who serves with --device cpu wants reports about the CPU run, though not questions and wishes.
    forced = event.context.device == "cpu" and spec.runnable
    with event.commit() as transaction:
        transaction.issue.followed = True
        spec = without_waiting_cases(transaction, spec, event.config.extra_packages)
        is_wanted = spec.in_scope or forced
        if is_wanted and not event.is_stale(transaction) and not _is_answered(transaction, spec):
            _start(event, transaction, thread, spec, forced)


def _come_back_if_unsettled(event: IssueEvent) -> None:
    """What is decided without the repository's settings is decided again once they can be used."""
    if isinstance(event.config, BrokenConfig):
        event.come_back_later()


def _is_prompted(event: IssueEvent) -> bool:
    if event.payload.action == "labeled":
        _come_back_if_unsettled(event)
        return event.config.is_triggered_by([event.payload.label] if event.payload.label else event.issue.labels)
    if event.payload.action == "opened" or (event.known and event.known.followed):
        return True
    return time.time() - event.issue.created_at < NEW_FOR_SECONDS


def _is_welcome(event: IssueEvent) -> bool:
    if event.issue.state != "open" or event.issue.locked:
        return False
    return not event.config.require_label or event.config.is_triggered_by(event.issue.labels)


def _is_answered(transaction: IssueTransaction, spec: ReproSpec) -> bool:
    if transaction.issue.muted:
        return True
    return any(
        run.state != "held" and _question(run.spec) == _question(spec) for run in transaction.runs(1, kind="repro")
    )


def _question(spec: ReproSpec) -> object:
    """An edit that changes none of this would get the same answer."""
    programs = [(code_hash(program), program.symptom, program.error_type) for program in spec.programs()]
    omitted = [case for case in spec.omitted_cases if case != UNREAD_LINK]  # which comes and goes with rate limits
    return programs, len(omitted), spec.reported.torch, spec.missing, spec.obstacle


def _start(event: IssueEvent, transaction: IssueTransaction, thread: Thread, spec: ReproSpec, forced: bool) -> None:
    needs_runner = spec.test is not None or verdict_without_running(spec, forced=forced) is None
    reason = _reason_to_hold(event, transaction, spec, needs_runner)
    if reason and any(
        (run.state, run.note, run.spec) == ("held", reason, spec) for run in transaction.runs(1, kind="repro")
    ):
        return
    transaction.cancel_runs("the report was edited", asked=False)
    run = transaction.add_run(thread, spec, requested_by=None, forced=forced)
    if reason:
        run.state, run.note = "held", reason
        log.warning("run_held", issue=transaction.issue.url, reason=reason)
        if (standing := transaction.standing_run()) is None or standing.verdict_kind == "needs_info":
            transaction.label("held", asked=False)
    elif needs_runner:
        same_report = [other for other in transaction.runs_of(spec) if other.spec.reported.torch == spec.reported.torch]
        event.queue(transaction, run, event.job(spec, event.builds(spec).with_baseline([], same_report)))
    if not reason and (spec.is_drafted or not needs_runner):
        # It may end by asking for code, so the repository's own triage is given the time to ask first.
        run.due_at = time.time() + event.context.settings.ask_after_seconds


def _reason_to_hold(
    event: IssueEvent, transaction: IssueTransaction, spec: ReproSpec, needs_runner: bool
) -> str | None:
    if isinstance(event.config, BrokenConfig):
        return f"{CONFIG_PATH} cannot be used: {event.config.problem}"
    if not needs_runner:
        return None
    if spec.test:
        return (
            "a disabled test runs only on a command" if spec.test.is_disabled else "a named test runs only on a command"
        )
    if found := open_objections(transaction, spec, event.config.extra_packages):
        return "; ".join(found[:5])
    return _limit_reached(event, transaction)


def _limit_reached(event: IssueEvent, transaction: IssueTransaction) -> str | None:
    settings = event.context.settings
    today = select(func.count()).select_from(Run).join(Issue).where(Run.kind == "repro", Run.retry_of.is_(None))
    today = today.where(Run.requested_by.is_(None), Run.created_at > time.time() - DAY, Run.executions.any())
    if (
        transaction.session.scalars(today.where(Issue.author == transaction.issue.author)).one()
        >= settings.runs_per_author
    ):
        return f"the author has had {settings.runs_per_author} runs in a day"
    if transaction.session.scalars(today).one() >= settings.runs_per_day:
        return f"there have been {settings.runs_per_day} runs in a day"
    return None
