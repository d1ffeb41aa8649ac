"""The reconcile loop: each worker's thread claims a due row, takes one step on it, and lets it go."""

import heapq
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from contextlib import nullcontext, suppress
from typing import Any, Generic

import structlog
from sqlalchemy import Select
from sqlalchemy.exc import OperationalError

from triagebot.app.engine.context import Context
from triagebot.errors import TriageError
from triagebot.github.errors import RateLimited, Unavailable
from triagebot.store.leases import Lease, LeaseLost, Row, claim
from triagebot.store.tables import Delivery, Execution, Issue, Post, RecurringTask, Run, Verification, Work

log = structlog.get_logger()

HOUR = 3600
DAY = 24 * HOUR
LOOK_SECONDS = 0.5
OUTAGE_ATTEMPTS = 40  # about eight hours
_OUTAGES = (Unavailable, OperationalError, OSError)  # of GitHub, the database and the disk

# Where a step on each table may leave work. A missed wake-up costs only the wait for the next look.
_NEXT: dict[type, tuple[type, ...]] = {
    RecurringTask: (Delivery, Issue, Post),
    Delivery: (Issue, Verification, Execution, Run, Post),
    Issue: (Execution, Run, Post),
    Verification: (Execution, Post),
    Execution: (Run,),
    Run: (Issue, Verification, Post),
}


def backoff(first: float, failures: int) -> float:
    """Returns the wait after that many failures. It doubles, up to 15 minutes or 64 times the first if that is more."""
    return min(first * 2.0 ** min(failures - 1, 30), max(900, 64 * first))


class Worker(ABC, Generic[Row]):
    table: type[Row]
    threads = 1
    """More than one where a step can be slow, so that it holds up no other row."""
    is_urgent = False
    """A person is waiting for its steps, so the other workers give way."""
    fault_attempts = 3
    """At an error that no outage explains, which will most likely come again."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @property
    @abstractmethod
    def ready(self) -> Select[int]:
        """The ids of rows that need a step, most urgent first."""

    @abstractmethod
    def step(self, lease: Lease[Row]) -> float | None:
        """Moves the row on, in a way that is safe to repeat. Returns the seconds until its next step."""

    @abstractmethod
    def give_up(self, lease: Lease[Row], reason: str) -> float | None:
        """Deals with a step that keeps failing. Returns the seconds until the next, if the row is not ended."""


class Reconciler:
    def __init__(self, context: Context, workers: Sequence[Worker[Any]], owner: str) -> None:
        self._context, self._owner, self.workers = context, owner, workers
        self._stopping = threading.Event()
        self._alarms = [(worker, threading.Event()) for worker in workers for _ in range(worker.threads)]
        self._held: set[Lease[Any]] = set()
        self._threads: list[threading.Thread] = []

    def run_until_idle(self) -> None:
        """Takes every step that is due, on the caller's thread."""
        is_idle = False
        while not is_idle:
            is_idle = True
            for worker in self.workers:
                while self._turn(worker) is not None:
                    is_idle = False

    def start(self) -> None:
        """Takes steps on the workers' own threads, until `stop`."""
        self._threads = [_thread(self._work, worker, alarm) for worker, alarm in self._alarms] + [_thread(self._renew)]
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
        for worker, alarm in self._alarms:
            if worker.table in tables:
                alarm.set()

    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _work(self, worker: Worker[Any], alarm: threading.Event) -> None:
        put_off: list[float] = []  # when the rows that this thread has put off fall due
        while not self._stopping.is_set():
            alarm.clear()
            try:
                delay = self._turn(worker)
            except Exception:
                log.exception("database_failed", table=worker.table.__tablename__)
                self._stopping.wait(self._context.settings.retry_seconds)
                continue
            if delay:
                heapq.heappush(put_off, time.time() + delay)
            elif delay is None:
                alarm.wait(_pause(put_off))

    def _turn(self, worker: Worker[Any]) -> float | None:
        """Takes one step. Returns the seconds for which its row is put off, or None if no row was due."""
        context, table = self._context, worker.table.__tablename__
        if not worker.is_urgent:
            context.github.right_of_way.give_way()
        lease = claim(context.database, worker.table, worker.ready, self._owner, context.settings.lease_seconds)
        if lease is None:
            return None
        self._held.add(lease)
        delay = 0.0
        try:
            with (
                context.github.right_of_way.held() if worker.is_urgent else nullcontext(),
                structlog.contextvars.bound_contextvars(table=table, row=lease.row.id),
                suppress(LeaseLost),
            ):
                outcome, delay, attempts, faults = self._attempt(worker, lease)
                lease.release(delay=delay, attempts=attempts, faults=faults)
                context.metrics.steps.labels(table, outcome).inc()
                self.wake(_NEXT.get(worker.table, ()))
        finally:
            self._held.remove(lease)
        return delay

    def _attempt(self, worker: Worker[Row], lease: Lease[Row]) -> tuple[str, float, int, int]:
        """Returns how the step went, the seconds until the next, and the numbers of attempts and faults to keep."""
        attempts, faults = lease.row.attempts, lease.row.faults
        reason = "the bot stopped each time that it tried"
        try:
            if attempts <= OUTAGE_ATTEMPTS:
                return "ok", worker.step(lease) or 0, 0, 0
        except LeaseLost:
            return "lease_lost", 0, attempts, faults
        except RateLimited as limit:
            log.warning("rate_limited", seconds=round(limit.until - time.time()))
            return "rate_limited", limit.until - time.time(), attempts - 1, faults
        except Exception as error:
            expected = isinstance(error, TriageError | OperationalError | OSError)
            log.warning("step_failed", error=str(error), attempt=attempts, exc_info=None if expected else error)
            if not isinstance(error, _OUTAGES):
                faults += 1
            if attempts < OUTAGE_ATTEMPTS and faults < worker.fault_attempts:
                return "retried", backoff(self._context.settings.retry_seconds, attempts), attempts, faults
            reason = str(error) if isinstance(error, TriageError) else "an internal error, which is in the log"
        log.error("gave_up", reason=reason)
        return "gave_up", worker.give_up(lease, reason) or 0, 0, 0

    def _renew(self) -> None:
        while not self._stopping.wait(self._context.settings.lease_seconds / 3):
            try:
                for lease in self._held.copy():
                    lease.renew()
            except Exception:
                log.exception("database_failed")


def _pause(put_off: list[float]) -> float:
    """Returns the seconds until a row that was put off falls due, or until the next look for other instances' rows."""
    now = time.time()
    if not put_off or put_off[0] > now + LOOK_SECONDS:
        return LOOK_SECONDS
    return max(heapq.heappop(put_off) - now, 0)


def _thread(target: Callable[..., None], *args: object) -> threading.Thread:
    return threading.Thread(target=target, args=args, daemon=True)
