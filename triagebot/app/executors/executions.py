"""Takes each Execution from the queue to its Result: queued -> starting -> started -> done, failed or cancelled."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import structlog
from sqlalchemy import Select, case, func, or_, select

from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import Worker
from triagebot.app.executors.base import Executor, JobTooLong, NotStarted, Progress
from triagebot.github.errors import GitHubError, RateLimited, Refused
from triagebot.store.leases import NOW, Lease
from triagebot.store.tables import UNDER_WAY, UNFINISHED, Execution, ExecutionState, Run

log = structlog.get_logger()

MAX_STARTS = 5  # a job that takes its machine down must not do so for ever
# A local job whose host has not looked at it for this many leases is given to another host.
ABANDONED_AFTER_LEASES = 10
STOP_SECONDS = 600  # GitHub gives a cancelled job five minutes, in which it uploads what it has
# Dispatched jobs run in GitHub's order, so reruns take few of the slots and a command never finds many ahead of it.
WATCH_SHARE = 1 / 4
_UNDER_WAY = (
    select(Execution.runner, func.count(case((Execution.state.in_(UNDER_WAY), 1))))
    .where(Execution.state.in_(UNFINISHED))
    .group_by(Execution.runner)
)


@lru_cache(maxsize=16)
def _ready(host: str | None, abandoned_after: float, with_room: tuple[str, ...], quiet: tuple[str, ...]) -> Select[int]:
    """Selects the jobs that may start, by priority, and then those to look at. A rerun needs a `quiet` runner."""
    ours = or_(Execution.host.is_(None), Execution.host == host, Execution.due_at + abandoned_after < NOW)
    has_room = Execution.runner.in_(quiet) | (Execution.runner.in_(with_room) & (Run.kind != "watch"))
    may_start = (Execution.state == "queued") & has_room
    return (
        select(Execution.id)
        .join(Run)
        .where((Execution.state.in_(UNDER_WAY) & ours) | may_start)
        .order_by(Execution.state != "queued", case((Execution.state == "queued", Run.priority)))
        .order_by(case((Execution.state != "queued", Execution.due_at)), Execution.id)
    )


class Executions(Worker[Execution]):
    table = Execution

    def __init__(self, context: Context, executor: Executor) -> None:
        super().__init__(context)
        self._executor = executor

    @property
    def ready(self) -> Select[int]:
        settings = self.context.settings
        with self.context.database.engine.connect() as connection:
            room = {runner: count for runner, count in connection.execute(_UNDER_WAY) if self._executor.has_room(count)}
        quiet = tuple(runner for runner in room if room[runner] < WATCH_SHARE * settings.runner_slots)
        return _ready(self._executor.host, ABANDONED_AFTER_LEASES * settings.lease_seconds, tuple(room), quiet)

    def step(self, lease: Lease[Execution]) -> float | None:
        if lease.row.state == "queued":
            return self._start(lease)
        return self._find(lease) if lease.row.state == "starting" else self._check(lease)

    def give_up(self, lease: Lease[Execution], reason: str) -> None:
        self._end(lease, "failed", Progress("ended", error=reason), unserved=lease.row.state == "queued")

    def _start(self, lease: Lease[Execution]) -> float | None:
        def about_to() -> None:
            with lease.commit() as (_, execution):
                execution.state, execution.started_at, execution.host = "starting", time.time(), self._executor.host
                execution.starts += 1

        try:
            handle = self._executor.start(lease.row, about_to)
        except NotStarted:
            return self._executor.check_seconds
        except (JobTooLong, Refused) as error:
            return self._end(lease, "failed", Progress("ended", error=str(error)), unserved=isinstance(error, Refused))
        except RateLimited:
            with lease.commit() as (_, execution):
                execution.state, execution.starts = "queued", lease.row.starts
            raise
        log.info("job_started", job=lease.row.job_id, runner=lease.row.runner, handle=handle)
        return self._found(lease, handle)

    def _find(self, lease: Lease[Execution]) -> float | None:
        """The hand-over may or may not have happened. It is repeated only if the job stays unseen for the grace."""
        unseen = time.time() - (lease.row.started_at or 0)
        handle = self._executor.find(lease.row)
        if handle is None and unseen >= self._executor.grace_seconds:
            return self._queue_again(lease)
        return self._found(lease, handle)

    def _found(self, lease: Lease[Execution], handle: str | None) -> float:
        if handle:
            with lease.commit() as (_, execution):
                execution.state, execution.handle = "started", handle
        return min(self._executor.check_seconds, self.context.settings.retry_seconds)

    def _check(self, lease: Lease[Execution]) -> float | None:
        if self._is_unwanted(lease.row):
            self._executor.discard(lease.row)
            return self._end(lease, "cancelled", Progress("ended"))
        if lease.row.stopped_at:
            return self._collect_stopped(lease, lease.row.stopped_at)
        progress = self._executor.check(lease.row)
        if progress.state == "ended":
            return self._end(lease, "done" if progress.result else "failed", progress)
        if progress.state == "lost":
            return self._queue_again(lease)
        if progress.state == "running" and (lease.row.running_at is None or progress.result != lease.row.result):
            with lease.commit() as (_, execution):
                execution.running_at, execution.result = execution.running_at or time.time(), progress.result
        if reason := self._overdue(lease.row, progress):
            return self._time_out(lease, reason)
        # A new job is looked at sooner, in case it fails at once or no webhook tells of its end.
        age = time.time() - (lease.row.started_at or 0)
        return min(self._executor.check_seconds, max(age / 4, self.context.settings.retry_seconds))

    def _time_out(self, lease: Lease[Execution], reason: str) -> float | None:
        if not (lease.row.job.search and lease.row.running_at):
            return self._end(lease, "failed", Progress("ended", error=reason), unserved=not lease.row.running_at)
        with lease.commit() as (_, execution):
            execution.stopped_at, execution.note = time.time(), reason
        return None

    def _collect_stopped(self, lease: Lease[Execution], stopped_at: float) -> float | None:
        self._executor.stop(lease.row)
        progress = self._executor.check(lease.row)
        if progress.state in ("waiting", "running") and time.time() - stopped_at < STOP_SECONDS:
            return self._executor.check_seconds
        return self._end(lease, "done" if progress.result else "cancelled", replace(progress, error=lease.row.note))

    def _overdue(self, execution: Execution, progress: Progress) -> str | None:
        settings, now = self.context.settings, time.time()
        if execution.running_at and now - execution.running_at > settings.job_seconds:
            return f"the job did not end within {settings.job_seconds / 60:.3g} minutes"
        if progress.state == "waiting" and now - (execution.started_at or now) > settings.runner_wait_seconds:
            return f"no runner took the job within {settings.runner_wait_seconds / 60:.3g} minutes"
        return None

    def _is_unwanted(self, execution: Execution) -> bool:
        with self.context.database.read() as session:
            return session.scalar(select(Run.state).where(Run.id == execution.run_id)) != "running"

    def _queue_again(self, lease: Lease[Execution]) -> float | None:
        if lease.row.stopped_at or self._is_unwanted(lease.row):
            return self._end(lease, "cancelled", Progress("ended", error=lease.row.note))
        if lease.row.starts >= MAX_STARTS:
            return self._end(lease, "failed", Progress("ended", error=f"the job was lost {MAX_STARTS} times"))
        with lease.commit() as (_, execution):
            execution.state, execution.host, execution.handle, execution.running_at = "queued", None, None, None
        return None

    def _end(
        self, lease: Lease[Execution], state: ExecutionState, progress: Progress, *, unserved: bool = False
    ) -> float | None:
        with lease.commit() as (_, execution):
            execution.unserved = unserved
            execution.state, execution.finished_at, execution.note = state, time.time(), progress.error
            execution.result, execution.logs = progress.result or execution.result, progress.logs or None
        log.info("job_ended", job=execution.job_id, state=state, reason=progress.error)
        if state != "cancelled" or execution.stopped_at:
            with suppress(GitHubError):
                self._executor.discard(execution)
        return None
