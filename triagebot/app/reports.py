"""Answering a report without being asked."""

import time

import structlog
from sqlalchemy import func, select

from triagebot.app.approval import open_objections, without_waiting_cases
from triagebot.app.case import Case
from triagebot.app.config import CONFIG_PATH, BrokenConfig
from triagebot.app.screen import code_hash
from triagebot.app.threads import UNREAD_LINK
from triagebot.app.visit import Visit
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.tables import Issue, Run
from triagebot.verdict import verdict_without_running

log = structlog.get_logger()

DAY = 24 * 3600
NEW_FOR_SECONDS = 14 * DAY  # an edit to an older issue that the bot never saw is no news


def look_at_report(visit: Visit) -> None:
    if not _is_prompted(visit) or not visit.refresh():
        return
    _come_back_if_unsettled(visit)
    if not _is_welcome(visit):
        with visit.commit() as case:
            case.issue.followed = True
        return
    thread = visit.thread(visit.issue)
    spec = visit.report(thread)
    # Who serves with --device cpu wants reports about the CPU run, though not questions and wishes.
    forced = visit.context.device == "cpu" and spec.runnable
    with visit.commit() as case:
        case.issue.followed = True
        spec = without_waiting_cases(case, spec, visit.config.extra_packages)
        if (spec.in_scope or forced) and not case.is_newer_than(visit.issue) and not _is_answered(case, spec):
            _start(visit, case, thread, spec, forced)


def _come_back_if_unsettled(visit: Visit) -> None:
    """What is decided without the repository's settings is decided again once they can be used."""
    if isinstance(visit.config, BrokenConfig):
        visit.come_back_later()


def _is_prompted(visit: Visit) -> bool:
    if visit.event.action == "labeled":
        _come_back_if_unsettled(visit)
        return visit.config.is_triggered_by([visit.event.label] if visit.event.label else visit.issue.labels)
    if visit.event.action == "opened" or (visit.known and visit.known.followed):
        return True
    return time.time() - visit.issue.created_at < NEW_FOR_SECONDS


def _is_welcome(visit: Visit) -> bool:
    if visit.issue.state != "open" or visit.issue.locked:
        return False
    return not visit.config.require_label or visit.config.is_triggered_by(visit.issue.labels)


def _is_answered(case: Case, spec: ReproSpec) -> bool:
    if case.issue.muted:
        return True
    return any(run.state != "held" and _question(run.spec) == _question(spec) for run in case.runs(1, kind="repro"))


def _question(spec: ReproSpec) -> object:
    """An edit that changes none of this would get the same answer."""
    programs = [(code_hash(program), program.symptom, program.error_type) for program in spec.programs()]
    omitted = [case for case in spec.omitted_cases if case != UNREAD_LINK]  # which comes and goes with rate limits
    return programs, len(omitted), spec.reported.torch, spec.missing, spec.obstacle


def _start(visit: Visit, case: Case, thread: Thread, spec: ReproSpec, forced: bool) -> None:
    needs_runner = spec.test is not None or verdict_without_running(spec, forced=forced) is None
    reason = _reason_to_hold(visit, case, spec, needs_runner)
    if reason and any((run.state, run.note, run.spec) == ("held", reason, spec) for run in case.runs(1, kind="repro")):
        return
    case.cancel_runs("the report was edited", asked=False)
    run = case.add_run(thread, spec, requested_by=None, forced=forced)
    if reason:
        run.state, run.note = "held", reason
        log.warning("run_held", issue=case.issue.url, reason=reason)
        if (standing := case.standing_run()) is None or standing.verdict_kind == "needs_info":
            case.label("held", asked=False)
    elif needs_runner:
        same_report = [other for other in case.runs_of(spec) if other.spec.reported.torch == spec.reported.torch]
        visit.queue(case, run, visit.job(spec, visit.builds(spec).with_baseline([], same_report)))
    else:  # which gives the repository's own triage the time to ask first
        run.due_at = time.time() + visit.context.settings.ask_after_seconds


def _reason_to_hold(visit: Visit, case: Case, spec: ReproSpec, needs_runner: bool) -> str | None:
    if isinstance(visit.config, BrokenConfig):
        return f"{CONFIG_PATH} cannot be used: {visit.config.problem}"
    if not needs_runner:
        return None
    if spec.test:
        return "a disabled test runs only on a command"
    if found := open_objections(case, spec, visit.config.extra_packages):
        return "; ".join(found[:5])
    return _limit_reached(visit, case)


def _limit_reached(visit: Visit, case: Case) -> str | None:
    settings = visit.context.settings
    today = select(func.count()).select_from(Run).join(Issue).where(Run.kind == "repro", Run.retry_of.is_(None))
    today = today.where(Run.requested_by.is_(None), Run.created_at > time.time() - DAY, Run.executions.any())
    if case.session.scalars(today.where(Issue.author == case.issue.author)).one() >= settings.runs_per_author:
        return f"the author has had {settings.runs_per_author} runs in a day"
    if case.session.scalars(today).one() >= settings.runs_per_day:
        return f"there have been {settings.runs_per_day} runs in a day"
    return None
