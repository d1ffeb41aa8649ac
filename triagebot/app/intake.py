"""Reads each Delivery, and hands it to a command or to the look at a report."""

import re
import time
from contextlib import suppress

from sqlalchemy import Select, select, update

from triagebot.app.budgets import next_try
from triagebot.app.case import state_of
from triagebot.app.commands import find_command
from triagebot.app.context import Context
from triagebot.app.executors.base import Executor
from triagebot.app.inbox import REPOSITORY_EVENTS
from triagebot.app.marker import is_marked
from triagebot.app.reconciler import Worker
from triagebot.app.repairs import repair_issues
from triagebot.app.reports import look_at_report
from triagebot.app.request import AlreadyAnswered, Request
from triagebot.app.verbs import answer
from triagebot.app.visit import Visit
from triagebot.app.whereabouts import Place, update_places
from triagebot.errors import TriageError
from triagebot.github.models import Comment, Event
from triagebot.store.database import lock_issue
from triagebot.store.leases import Lease
from triagebot.store.tables import Chore, Delivery, Execution, Issue

_CODE = re.compile(r"```|~~~|\bimport torch\b|\btorch\.\w+\(")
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
        elif lease.row.event in REPOSITORY_EVENTS:
            update_places(self.context)
        with lease.commit() as (session, delivery):
            delivery.state = "done"
            if event.workflow_run:  # only a hint to look now; the run itself is read from the API
                ended = Execution.job_id == event.workflow_run.display_title
                session.execute(update(Execution).where(ended).values(due_at=time.time()))
            elif delivery.event in REPOSITORY_EVENTS:  # the issues of a repository that is back are read anew
                # A survey that is under way began too early. It loses its lease, so that it cannot put off the next.
                at_once = {"due_at": 0, "lease": None, "lease_until": 0, "attempts": 0}
                session.execute(update(Chore).where(Chore.name == "survey").values(**at_once))

    def give_up(self, lease: Lease[Delivery], reason: str) -> None:
        """A command is told so. Any other delivery is left to the repair round."""
        is_answered = False
        with suppress(TriageError, ValueError):
            event = Event.model_validate_json(lease.row.payload)
            if event.issue and (
                request := self._request(Visit(self.context, self._executor, lease, event, event.issue))
            ):
                request.refuse("not_possible", reason=reason)
                is_answered = True
        with lease.commit() as (_, delivery):
            delivery.state, delivery.note = "failed", reason
            delivery.repair_at = None if is_answered else next_try(self.context.settings, delivery.repairs)

    def _handle(self, visit: Visit) -> None:
        before, comment = visit.known, visit.event.comment
        self._disown_label(visit)
        if request := self._request(visit):
            if visit.refresh():
                answer(request)
        elif visit.event.action not in _STATE_CHANGES and (comment is None or _may_change_the_report(comment, visit)):
            look_at_report(visit)
        if before is None:
            return
        if visit.seen is None and _tells_of_a_change(visit, before) and visit.refresh():
            with visit.commit():
                pass  # committing copies what was seen
        if visit.seen and (before.state != "open" or before.muted):  # it may now take what it could not
            repair_issues(self._executor, self.context, Issue.id == before.id)

    def _disown_label(self, visit: Visit) -> None:
        """A label that the bot had put on, and that someone else has put on anew, is theirs."""
        label, sender, known = (visit.event.label or "").lower(), visit.event.sender, visit.known
        if not (known and sender and label in known.labels_added):
            return
        if not sender.is_bot or sender.login != f"{self.context.github.slug()}[bot]":
            with visit.lease.commit() as (session, _):
                issue = lock_issue(session, known.id)
                issue.labels_added = [other for other in issue.labels_added if other != label]

    def _request(self, visit: Visit) -> Request | None:
        comment = visit.event.comment
        if comment is None or visit.event.action != "created" or is_marked(comment.body):
            return None
        invocation = find_command(comment.body)
        if invocation is None and "@" in comment.body:
            invocation = find_command(comment.body, bot_names=(self.context.github.slug() or "triagebot", "triagebot"))
        return Request(visit, comment, invocation) if invocation else None


def _may_change_the_report(comment: Comment, visit: Visit) -> bool:
    """The reporter may add anything. Someone else may add a program that fails, to an issue that the bot follows."""
    if is_marked(comment.body):
        return False
    is_followed = visit.known is not None and visit.known.followed
    return comment.user.login == visit.issue.user.login or (is_followed and _CODE.search(comment.body) is not None)


def _tells_of_a_change(visit: Visit, row: Issue) -> bool:
    told = (state_of(visit.issue), visit.issue.title, visit.place)
    return visit.event.action in _STATE_CHANGES or told != (row.state, row.title, Place.of(row))
