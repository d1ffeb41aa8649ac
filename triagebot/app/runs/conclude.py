"""The one step that ends a run whose jobs have ended, and the rule by which a failed one is tried again."""

import time
from functools import cached_property

import structlog
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from triagebot.app.engine.reconciler import DAY, Worker, backoff
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.runs.ending import Ending, failures_of, results_of
from triagebot.app.runs.searches import narrowing_ending, search_ending
from triagebot.app.runs.verdicts import failure, verdict_ending
from triagebot.store.leases import Lease
from triagebot.store.tables import CI_KINDS, PULL_KINDS, RETRIED_KINDS, UNFINISHED, VERDICT_KINDS, Execution, Run

log = structlog.get_logger()

RUN_TRIES = 4  # of those that reached a machine, since each costs it minutes
RUN_PATIENCE_SECONDS = 14 * DAY  # for a machine that is off, or a runner repository that is set up wrongly


class Conclusions(Worker[Run]):
    table = Run

    @cached_property
    def ready(self) -> Select[int]:
        waiting = Run.executions.any(Execution.state.in_(UNFINISHED))
        return select(Run.id).where(Run.state == "running", ~waiting).order_by(Run.priority, Run.id)

    def step(self, lease: Lease[Run]) -> None:
        run = lease.row
        if run.kind in VERDICT_KINDS:
            ending = verdict_ending(self.context, run)
        elif run.kind in PULL_KINDS:
            ending = _pull_ending(run)
        elif run.kind == "narrowing":
            ending = narrowing_ending(self.context, run)
        else:
            ending = search_ending(run)
        self._end(lease, ending)

    def give_up(self, lease: Lease[Run], reason: str) -> None:
        if lease.row.kind in CI_KINDS:  # a check speaks for its runs, and nobody asked for a narrowing
            self._end(lease, Ending("failed", reason, is_our_failure=True))
        else:
            self._end(lease, failure([reason]))

    def _end(self, lease: Lease[Run], ending: Ending) -> None:
        with lease.commit() as (session, run):
            transaction = IssueTransaction(session, run.issue)
            transaction.end_run(run, ending.state, ending.note)
            if ending.is_our_failure and _has_tries_left(session, run):
                run.retry_at = time.time() + backoff(self.context.settings.repair_seconds, run.retries + 1)
            if ending.record:
                ending.record(transaction, run)
        if ending.state == "failed":
            log.error("run_failed", issue=run.issue.url, reason=run.note)


def _pull_ending(run: Run) -> Ending:
    """Returns the ending of one run of a check, which gives its answer once all of them have ended."""
    results, note = results_of(run), "; ".join(failures_of(run))
    if not results:
        return Ending("failed", note, is_our_failure=True)
    if any(build.version is None for result in results for build in result.builds):
        return Ending("done", note or "a wheel could not be installed", is_our_failure=True)
    return Ending("done", note)


def _has_tries_left(session: Session, run: Run) -> bool:
    first = session.get_one(Run, run.retry_of or run.id)
    if run.kind not in RETRIED_KINDS or first.created_at < time.time() - RUN_PATIENCE_SECONDS:
        return False
    tries = select(func.count()).where(Run.issue_id == run.issue_id, (Run.id == first.id) | (Run.retry_of == first.id))
    reached_a_machine = Run.executions.any(~Execution.unserved) | ~Run.executions.any()
    return session.scalars(tries.where(reached_a_machine)).one() < RUN_TRIES
