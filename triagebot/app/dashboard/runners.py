"""How each runner is doing. Runners send no heartbeat, so this is read from their jobs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, case, func, select

from repro_runner.records.result import Result
from triagebot.app.dashboard.queries import ISSUE_COLUMNS, PATIENCE_SECONDS, RUN_NUMBER, ListPage, Reader, recently
from triagebot.store.tables import UNDER_WAY, UNFINISHED, Execution, Run

RECENT_FAILURES = 5

_IS_DONE = Execution.state == "done"
_HAS_FAILED = Execution.state == "failed"
_IS_WAITING = Execution.state.in_(UNFINISHED) & Execution.running_at.is_(None)
# A job that no machine took either lay in GitHub's queue until the App gave up, or never got there.
_WAS_NOT_TAKEN = _HAS_FAILED & Execution.unserved & Execution.handle.is_not(None)
_WAS_NOT_SENT = _HAS_FAILED & Execution.unserved & Execution.handle.is_(None)


@dataclass(frozen=True)
class Runner:
    name: str
    state: str
    """docs/operations.md gives each state's meaning."""
    jobs: Any
    """The counts and times of `_count_jobs`."""
    waiting_since: float | None
    """When the first job came that it has not taken, even if the App has since replaced that job with a retry."""
    last_result: Result | None


def list_runners(reader: Reader, page: int) -> ListPage:
    counted = _count_jobs(reader, page)
    return ListPage([_runner(reader, jobs) for jobs in counted.rows], page, counted.has_next)


def recent_failures(reader: Reader, runner: str) -> Sequence[Any]:
    query = _jobs(reader, *ISSUE_COLUMNS, RUN_NUMBER, Execution.note, Execution.finished_at)
    query = query.where(Execution.runner == runner, _HAS_FAILED, Execution.finished_at > recently())
    return reader.session.execute(query.order_by(Execution.finished_at.desc()).limit(RECENT_FAILURES)).all()


def _count_jobs(reader: Reader, page: int) -> ListPage:
    is_recent = Execution.finished_at > recently()

    def count(condition: ColumnElement[bool]) -> ColumnElement[int]:
        return func.count(case((condition, 1)))

    def last(condition: ColumnElement[bool]) -> ColumnElement[float]:
        return func.coalesce(func.max(case((condition & is_recent, Execution.finished_at))), 0)

    query = _jobs(
        reader,
        Execution.runner,
        # A job that failed may have ended because no runner came, so its end is no sign of life.
        func.max(case((_IS_DONE, Execution.finished_at), else_=Execution.running_at)).label("last_seen"),
        count(Execution.state.in_(UNDER_WAY) & Execution.running_at.is_not(None)).label("running"),
        count(reader.is_overdue()).label("overdue"),
        count(_IS_WAITING).label("waiting"),
        count(_IS_DONE & is_recent).label("done"),
        count(_HAS_FAILED & is_recent).label("failed"),
        last(_IS_DONE).label("last_done"),
        last(_HAS_FAILED & ~Execution.unserved).label("last_failed"),
        last(_WAS_NOT_TAKEN).label("last_not_taken"),
        last(_WAS_NOT_SENT).label("last_not_sent"),
    )
    return reader.page(query.group_by(Execution.runner).order_by(Execution.runner), page)


def _runner(reader: Reader, jobs: Any) -> Runner:
    def of_the_runner(column: Any) -> Any:
        return _jobs(reader, column).where(Execution.runner == jobs.runner)

    is_passed_over = _WAS_NOT_TAKEN & (Execution.finished_at > (jobs.last_seen or 0))
    waiting_since = reader.session.scalar(of_the_runner(func.min(Run.created_at)).where(_IS_WAITING | is_passed_over))
    # Sorting the Results themselves would read every one of them.
    last_done = of_the_runner(Execution.id).where(_IS_DONE).order_by(Execution.finished_at.desc()).limit(1)
    result = reader.session.scalar(select(Execution.result).where(Execution.id == reader.session.scalar(last_done)))
    return Runner(jobs.runner, _state(jobs, waiting_since, result), jobs, waiting_since, result)


def _state(jobs: Any, waiting_since: float | None, last_result: Result | None) -> str:
    last_seen = jobs.last_seen or 0
    if jobs.overdue:
        return "overdue"
    if not jobs.running:
        if jobs.last_not_sent > max(last_seen, jobs.last_failed, jobs.last_not_taken):
            return "unreachable"
        if jobs.last_not_taken > max(last_seen, jobs.last_failed):
            return "offline"
        if jobs.waiting and waiting_since and time.time() - max(waiting_since, last_seen) > PATIENCE_SECONDS:
            return "offline"
    if jobs.last_failed > jobs.last_done:
        return "failing"
    if jobs.last_done and last_result and _has_no_build(last_result):
        return "no_builds"
    if jobs.running:
        return "running"
    return "awaited" if jobs.waiting else "idle"


def _has_no_build(result: Result) -> bool:
    """Only a build that could not be installed has no version."""
    return bool(result.builds) and all(build.version is None for build in result.builds)


def _jobs(reader: Reader, *columns: Any) -> Any:
    return select(*columns).select_from(Execution).join(Execution.run).join(Run.issue).where(reader.visible)
