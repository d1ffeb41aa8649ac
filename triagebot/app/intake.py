"""Reads each Delivery, and hands it to a command or to the look at a report."""

import time
from contextlib import suppress

from sqlalchemy import Select, select, update

from triagebot.app.commands import find_command
from triagebot.app.context import Context
from triagebot.app.executors.base import Executor
from triagebot.app.marker import is_marked
from triagebot.app.reconciler import Worker
from triagebot.app.reports import look_at_report
from triagebot.app.request import AlreadyAnswered, Request
from triagebot.app.verbs import answer
from triagebot.app.visit import Visit, state_of
from triagebot.errors import TriageError
from triagebot.github.models import Event
from triagebot.store.leases import Lease
from triagebot.store.tables import Delivery, Execution

_STATE_CHANGES = ("closed", "locked", "deleted", "transferred")


class Intake(Worker[Delivery]):
    table = Delivery

    def __init__(self, context: Context, executor: Executor) -> None:
        super().__init__(context)
        self._executor = executor

    def ready(self) -> Select[int]:
        return select(Delivery.id).where(Delivery.state == "pending").order_by(Delivery.id)

    def step(self, lease: Lease[Delivery]) -> None:
        event = Event.model_validate_json(lease.row.payload)
        if event.issue:
            with suppress(AlreadyAnswered):
                self._handle(Visit(self.context, self._executor, lease, event, event.issue))
        with lease.commit() as (session, delivery):
            delivery.state = "done"
            if event.workflow_run:  # only a hint to look now; the run itself is read from the API
                ended = Execution.job_id == event.workflow_run.display_title
                session.execute(update(Execution).where(ended).values(due_at=time.time()))

    def give_up(self, lease: Lease[Delivery], reason: str) -> None:
        with suppress(TriageError, ValueError):
            event = Event.model_validate_json(lease.row.payload)
            if event.issue and (
                request := self._request(Visit(self.context, self._executor, lease, event, event.issue))
            ):
                request.refuse("not_possible", reason=reason)
        with lease.commit() as (_, delivery):
            delivery.state, delivery.note = "failed", reason

    def _handle(self, visit: Visit) -> None:
        comment = visit.event.comment
        if request := self._request(visit):
            if visit.refresh():
                answer(request)
        elif visit.event.action in _STATE_CHANGES:
            _note_state(visit)
        elif comment is None or (comment.user.login == visit.issue.user.login and not is_marked(comment.body)):
            look_at_report(visit)
            if visit.known and visit.known.state != state_of(visit.issue):  # reopened, say, though not followed
                _note_state(visit)

    def _request(self, visit: Visit) -> Request | None:
        comment = visit.event.comment
        if comment is None or visit.event.action != "created" or is_marked(comment.body):
            return None
        invocation = find_command(comment.body)
        if invocation is None and "@" in comment.body:
            invocation = find_command(comment.body, bot_names=(self.context.github.slug() or "triagebot", "triagebot"))
        return Request(visit, comment, invocation) if invocation else None


def _note_state(visit: Visit) -> None:
    if visit.known and visit.refresh():
        with visit.commit():
            pass  # committing copies the issue's state
