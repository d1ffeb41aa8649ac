"""The reconcile loop: a thread per table claims a due row, takes one step on it, and lets it go."""

import heapq
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any, Generic

import structlog
from sqlalchemy import Select
from sqlalchemy.exc import OperationalError

from triagebot.app.engine.context import Context
from triagebot.errors import TriageError
from triagebot.github.errors import RateLimited, Unavailable
from triagebot.store.leases import Lease, LeaseLost, Row, claim
from triagebot.store.tables import Delivery, Execution, Post, RecurringTask, Run, Verification, Work

log = structlog.get_logger()

LOOK_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 900
OUTAGE_ATTEMPTS = 40  # about eight hours
FAULT_ATTEMPTS = 3  # an error that no outage explains will most likely come again
_OUTAGES = (Unavailable, OperationalError, OSError)  # of GitHub, the database and the disk

# Where a step on each table may leave work. A missed wake-up costs only the wait for the next look.
_NEXT: dict[type, tuple[type, ...]] = {
    RecurringTask: (Delivery, Execution, Run, Post),
    Delivery: (Verification, Execution, Run, Post),
    Verification: (Execution, Post),
    Execution: (Verification, Run),
    Run: (Execution, Post),
}


class Worker(ABC, Generic[Row]):
    table: type[Row]

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def ready(self) -> Select[int]:
        """The ids of rows that need a step, most urgent first."""

    @abstractmethod
    def step(self, lease: Lease[Row]) -> float | None:
        """Moves the row on, in a way that is safe to repeat. Returns the seconds until its next step."""

    @abstractmethod
    def give_up(self, lease: Lease[Row], reason: str) -> float | None:
        """Puts the row in a final state."""


class Reconciler:
    def __init__(self, context: Context, workers: Sequence[Worker[Any]], owner: str) -> None:
        self._context, self._owner = context, owner
        self._stopping = threading.Event()
        self._alarms = {worker: threading.Event() for worker in workers}
        self._put_off: dict[Worker[Any], list[float]] = {worker: [] for worker in workers}
        self._held: dict[Worker[Any], Lease[Any]] = {}
        self._threads = [_thread(self._work, worker) for worker in workers] + [_thread(self._renew)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self, patience: float = 5) -> None:
        """A step that outlasts `patience` is left as a crash would leave it."""
        self._stopping.set()
        self.wake(Work.__subclasses__())
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def wake(self, tables: Container[type]) -> None:
        for worker, alarm in self._alarms.items():
            if worker.table in tables:
                alarm.set()

    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _work(self, worker: Worker[Any]) -> None:
        settings, alarm = self._context.settings, self._alarms[worker]
        while not self._stopping.is_set():
            alarm.clear()
            try:
                if self._turn(worker):
                    continue
            except Exception:
                log.exception("database_failed", table=worker.table.__tablename__)
                self._stopping.wait(settings.retry_seconds)
            alarm.wait(self._pause(worker))

    def _pause(self, worker: Worker[Any]) -> float:
        """Until a row that this thread put off falls due, or the next look for other instances' rows."""
        due, now = self._put_off[worker], time.time()
        if not due or due[0] > now + LOOK_SECONDS:
            return LOOK_SECONDS
        return max(heapq.heappop(due) - now, 0)

    def _release(self, worker: Worker[Row], lease: Lease[Row], delay: float | None, attempts: int = 0) -> None:
        lease.release(delay=delay or 0, attempts=attempts)
        if delay:
            heapq.heappush(self._put_off[worker], time.time() + delay)

    def _turn(self, worker: Worker[Any]) -> bool:
        context, table = self._context, worker.table.__tablename__
        lease = claim(context.database, worker.table, worker.ready(), self._owner, context.settings.lease_seconds)
        if lease is None:
            return False
        self._held[worker] = lease
        try:
            with structlog.contextvars.bound_contextvars(table=table, row=lease.row.id), suppress(LeaseLost):
                context.metrics.steps.labels(table, self._attempt(worker, lease)).inc()
        finally:
            del self._held[worker]
        self.wake(_NEXT.get(worker.table, ()))
        return True

    def _attempt(self, worker: Worker[Row], lease: Lease[Row]) -> str:
        attempts = lease.row.attempts
        if attempts > OUTAGE_ATTEMPTS:
            return self._give_up(worker, lease, "the bot stopped each time that it tried")
        try:
            self._release(worker, lease, worker.step(lease))
        except LeaseLost:
            return "lease_lost"
        except RateLimited as limit:
            log.warning("rate_limited", seconds=round(limit.until - time.time()))
            self._release(worker, lease, limit.until - time.time(), attempts - 1)
            return "rate_limited"
        except Exception as error:
            expected = isinstance(error, TriageError | OperationalError | OSError)
            log.warning("step_failed", error=str(error), attempt=attempts, exc_info=None if expected else error)
            if attempts >= (OUTAGE_ATTEMPTS if isinstance(error, _OUTAGES) else FAULT_ATTEMPTS):
                known = isinstance(error, TriageError)
                return self._give_up(worker, lease, str(error) if known else "an internal error, which is in the log")
            self._release(worker, lease, backoff(self._context.settings.retry_seconds, attempts), attempts)
            return "retried"
        return "ok"

    def _give_up(self, worker: Worker[Row], lease: Lease[Row], reason: str) -> str:
        log.error("gave_up", reason=reason)
        self._release(worker, lease, worker.give_up(lease, reason))
        return "gave_up"

    def _renew(self) -> None:
        while not self._stopping.wait(self._context.settings.lease_seconds / 3):
            try:
                for lease in list(self._held.values()):
                    lease.renew()
            except Exception:
                log.exception("database_failed")


def backoff(first: float, attempts: int) -> float:
    return min(first * 2.0 ** (attempts - 1), MAX_BACKOFF_SECONDS)


def _thread(target: Callable[..., None], *args: object) -> threading.Thread:
    return threading.Thread(target=target, args=args, daemon=True)
