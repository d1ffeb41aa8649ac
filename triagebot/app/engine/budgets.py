"""How often, and how soon, work that ended undone is tried again."""

import time

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from triagebot.settings import Settings
from triagebot.store.tables import VERDICT_KINDS, Execution, Run

DAY = 24 * 3600
RUN_TRIES = 4  # of those that reached a machine, since each costs it minutes
RUN_PATIENCE_SECONDS = 14 * DAY  # for a machine that is off, or a runner repository that is set up wrongly
POST_REPAIRS = 20  # a day and a half, with the default waits
_MOST_DOUBLINGS = 6


def next_try(settings: Settings, repairs: int) -> float:
    return time.time() + settings.repair_seconds * 2.0 ** min(repairs, _MOST_DOUBLINGS)


def next_try_of_run(settings: Settings, session: Session, run: Run) -> float | None:
    """When to try the run again, or None if it has used up its tries. A search is never repeated: it can take hours."""
    first = session.get_one(Run, run.retry_of or run.id)
    tries = select(func.count()).where(Run.issue_id == run.issue_id, (Run.id == first.id) | (Run.retry_of == first.id))
    reached_a_machine = Run.executions.any(~Execution.unserved) | ~Run.executions.any()
    if run.kind not in VERDICT_KINDS or first.created_at < time.time() - RUN_PATIENCE_SECONDS:
        return None
    if session.scalars(tries.where(reached_a_machine)).one() >= RUN_TRIES:
        return None
    return next_try(settings, run.repairs)
