"""Work that recurs at an interval, and that one instance does for all."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import Worker
from triagebot.github.errors import GitHubError
from triagebot.store.database import insert_once
from triagebot.store.leases import Lease
from triagebot.store.tables import RecurringTask

Item = TypeVar("Item")
REVISIT = "revisit"  # the task that lists the repositories


@dataclass(frozen=True)
class TaskDefinition:
    """What a RecurringTask of this name does, and how many seconds pass between its rounds."""

    name: str
    seconds: float
    run: Callable[[Context, float | None], float | None]
    """It is given the time up to which its work is done. It returns the new one, if that is not its round's start."""


class RecurringWorker(Worker[RecurringTask]):
    """Runs each definition at its interval. A task's row has the lease, so only one instance runs it at a time."""

    table = RecurringTask

    def __init__(self, context: Context, definitions: list[TaskDefinition]) -> None:
        super().__init__(context)
        self._definitions = {definition.name: definition for definition in definitions}
        with context.database.write() as session:
            for name in self._definitions:
                insert_once(session, RecurringTask, name=name)
            ours = RecurringTask.name.in_(self._definitions)
            session.execute(update(RecurringTask).where(ours).values(due_at=0))  # a start follows downtime

    @cached_property
    def ready(self) -> Select[int]:
        return select(RecurringTask.id).where(RecurringTask.name.in_(self._definitions)).order_by(RecurringTask.due_at)

    def step(self, lease: Lease[RecurringTask]) -> float:
        definition, began = self._definitions[lease.row.name], time.time()
        done_until = definition.run(self.context, lease.row.cursor) or began
        with lease.commit() as (_, task):
            task.cursor, task.note = done_until, ""
        return definition.seconds

    def give_up(self, lease: Lease[RecurringTask], reason: str) -> float:
        with lease.commit() as (_, task):
            task.note = reason
        return self._definitions[lease.row.name].seconds


def start_round(session: Session, name: str) -> None:
    """Makes a task due at once. A round that is under way began too early, and loses its lease."""
    at_once = {"due_at": 0, "lease": None, "lease_until": 0, "attempts": 0, "faults": 0}
    session.execute(update(RecurringTask).filter_by(name=name).values(**at_once))


def for_each(items: Iterable[Item], action: Callable[[Item], object]) -> None:
    """Acts on every item, whichever of them GitHub fails on. The first failure is raised at the end."""
    failures = []
    for item in items:
        try:
            action(item)
        except GitHubError as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
