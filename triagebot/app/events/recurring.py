"""Recurring work: catching up on missed deliveries, polling, and pruning."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import structlog
from pydantic import ValidationError
from sqlalchemy import Select, delete, select, update

from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import Worker
from triagebot.app.events import inbox
from triagebot.github.errors import NotFound, Refused
from triagebot.github.models import Event, Installation, Repository
from triagebot.store.database import insert_once
from triagebot.store.leases import Lease
from triagebot.store.tables import Delivery, Execution, RecurringTask

log = structlog.get_logger()

HOUR = 3600
# Each round looks back past the last one: GitHub's lists lag, and its clock is not ours.
CATCH_UP_OVERLAP = HOUR
POLL_OVERLAP = 120
FIRST_POLL_REACH = HOUR
# Longer than Enterprise Server can redeliver, which is seven days.
DELIVERY_LIFETIME = 8 * 24 * HOUR


@dataclass(frozen=True)
class TaskDefinition:
    """What a RecurringTask of this name does, and how many seconds pass between its rounds."""

    name: str
    seconds: float
    run: Callable[[Context, float | None], None]
    """Its second argument is the time at which its last complete round began."""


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

    def ready(self) -> Select[int]:
        return select(RecurringTask.id).where(RecurringTask.name.in_(self._definitions)).order_by(RecurringTask.due_at)

    def step(self, lease: Lease[RecurringTask]) -> float:
        definition, began = self._definitions[lease.row.name], time.time()
        definition.run(self.context, lease.row.cursor)
        with lease.commit() as (_, task):
            task.cursor, task.note = began, ""
        return definition.seconds

    def give_up(self, lease: Lease[RecurringTask], reason: str) -> float:
        with lease.commit() as (_, task):
            task.note = reason
        return self._definitions[lease.row.name].seconds


def catch_up(context: Context, last: float | None) -> None:
    """GitHub does not send a failed delivery again, but it keeps the payload."""
    try:
        failed = context.github.failed_deliveries(last - CATCH_UP_OVERLAP if last else 0)
    except NotFound:  # the App has no webhook
        return
    for delivery in failed:
        # The other events are only hints at what the App asks GitHub for anyway, so they are not worth a request each.
        is_wanted = delivery.event in ("issues", "issue_comment") and delivery.action in inbox.ACTIONS[delivery.event]
        if is_wanted and not _is_stored(context, delivery.guid):
            try:
                event = Event.model_validate(context.github.delivery_payload(delivery))
            except (Refused, ValidationError):
                log.warning("delivery_unreadable", guid=delivery.guid)
                inbox.pass_over(context, delivery.guid, delivery.event)
            else:
                inbox.receive(context, delivery.guid, delivery.event, event, "catch_up")


class Poll:
    """Asks each repository what has changed. One that refuses is later asked for all that it withheld, up to a day."""

    def __init__(self) -> None:
        self._unread_since: dict[int | None, float] = {}

    def __call__(self, context: Context, last: float | None) -> None:
        since = last - POLL_OVERLAP if last else time.time() - FIRST_POLL_REACH
        for installation, repository in context.github.repositories():
            if context.settings.watches(repository.full_name):
                unread_since = max(self._unread_since.get(repository.id, since), since - 24 * HOUR)
                self._read(context, installation, repository, unread_since)

    def _read(self, context: Context, installation: Installation, repository: Repository, since: float) -> None:
        self._unread_since[repository.id] = since
        try:
            for guid, name, event in _changes(context, installation, repository, since):
                inbox.receive(context, f"poll:{repository.full_name}:{guid}", name, event, "poll")
        except Refused as refusal:
            log.warning("repository_unreadable", repository=repository.full_name, error=str(refusal))
        else:
            del self._unread_since[repository.id]


def prune(context: Context, _last: float | None) -> None:
    with context.database.write() as session:
        old = Delivery.created_at < time.time() - DELIVERY_LIFETIME
        session.execute(delete(Delivery).where(old, Delivery.state != "pending"))
        if days := context.settings.log_days:
            expired = Execution.logs.is_not(None) & (Execution.finished_at < time.time() - days * 24 * HOUR)
            session.execute(update(Execution).where(expired).values(logs=None, logs_expired=True))


def _is_stored(context: Context, guid: str) -> bool:
    with context.database.read() as session:
        return session.scalar(select(Delivery.id).where(Delivery.guid == guid)) is not None


def _changes(
    context: Context, installation: Installation, repository: Repository, since: float
) -> Iterator[tuple[str, str, Event]]:
    """The events that a webhook would have brought, as far as lists can tell them."""
    api = context.github.issues(repository.full_name, installation.id)
    issues = {str(issue.number): issue for issue in api.updated_since(since)}
    base = Event(action="created", repository=repository, installation=installation)
    for comment in api.comments_since(since) if issues else ():
        if comment.created_at >= since and (issue := issues.get(comment.issue_url.rpartition("/")[2])):
            yield f"comment:{comment.id}", "issue_comment", base.model_copy(update={"issue": issue, "comment": comment})
    for issue in reversed(issues.values()):
        action = "opened" if issue.created_at >= since else "edited"
        # Two changes can fall in one second, so the time alone does not name a version.
        version = hashlib.sha256(issue.model_dump_json().encode()).hexdigest()[:16]
        yield f"issue:{issue.number}:{version}", "issues", base.model_copy(update={"issue": issue, "action": action})
