"""Reads each Delivery, and hands it to a command or to the answering of a report."""

import re
import time
from contextlib import suppress

from sqlalchemy import Select, select, update

from triagebot.app.commands.request import AlreadyAnswered, Request
from triagebot.app.commands.syntax import find_command
from triagebot.app.commands.verbs import answer
from triagebot.app.engine.budgets import next_try
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import Worker
from triagebot.app.events.inbox import REPOSITORY_EVENTS
from triagebot.app.events.repairs import repair_issues
from triagebot.app.events.reports import answer_report
from triagebot.app.executors.base import Executor
from triagebot.app.issue.event import IssueEvent
from triagebot.app.issue.marker import is_marked
from triagebot.app.issue.transaction import state_of
from triagebot.app.issue.whereabouts import Place, update_places
from triagebot.errors import TriageError
from triagebot.github.models import Event, GitHubComment
from triagebot.store.database import lock_issue
from triagebot.store.leases import Lease
from triagebot.store.tables import Delivery, Execution, Issue, RecurringTask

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
        payload = Event.model_validate_json(lease.row.payload)
        if payload.issue:
            with suppress(AlreadyAnswered):
                self._handle(IssueEvent(self.context, self._executor, lease, payload, payload.issue))
        elif lease.row.event in REPOSITORY_EVENTS:
            update_places(self.context)
        with lease.commit() as (session, delivery):
            delivery.state = "done"
            if payload.workflow_run:  # only a hint to look now; the run itself is read from the API
                ended = Execution.job_id == payload.workflow_run.display_title
                session.execute(update(Execution).where(ended).values(due_at=time.time()))
            elif delivery.event in REPOSITORY_EVENTS:  # the issues of a repository that is back are read anew
                # A survey that is under way began too early. It loses its lease, so that it cannot put off the next.
                at_once = {"due_at": 0, "lease": None, "lease_until": 0, "attempts": 0}
                session.execute(update(RecurringTask).where(RecurringTask.name == "survey").values(**at_once))

    def give_up(self, lease: Lease[Delivery], reason: str) -> None:
        """A command is told so. Any other delivery is left to the repair round."""
        is_answered = False
        with suppress(TriageError, ValueError):
            payload = Event.model_validate_json(lease.row.payload)
            if payload.issue and (
                request := self._request(IssueEvent(self.context, self._executor, lease, payload, payload.issue))
            ):
                request.refuse("not_possible", reason=reason)
                is_answered = True
        with lease.commit() as (_, delivery):
            delivery.state, delivery.note = "failed", reason
            delivery.repair_at = None if is_answered else next_try(self.context.settings, delivery.repairs)

    def _handle(self, event: IssueEvent) -> None:
        if event.issue.pull_request is None:
            self._handle_issue(event)
        elif (request := self._request(event)) and event.refresh():
            answer(request)

    def _handle_issue(self, event: IssueEvent) -> None:
        before, comment = event.known, event.payload.comment
        self._disown_label(event)
        if request := self._request(event):
            if event.refresh():
                answer(request)
        elif event.payload.action not in _STATE_CHANGES and (comment is None or _may_change_the_report(comment, event)):
            answer_report(event)
        if before is None:
            return
        if event.seen is None and _tells_of_a_change(event, before) and event.refresh():
            with event.commit():
                pass  # committing copies what was seen
        if event.seen and (before.state != "open" or before.muted):  # it may now take what it could not
            repair_issues(self._executor, self.context, Issue.id == before.id)

    def _disown_label(self, event: IssueEvent) -> None:
        """A label that the bot had put on, and that someone else has put on anew, is theirs."""
        label, sender, known = (event.payload.label or "").lower(), event.payload.sender, event.known
        if not (known and sender and label in known.labels_added):
            return
        if not sender.is_bot or sender.login != f"{self.context.github.slug()}[bot]":
            with event.lease.commit() as (session, _):
                issue = lock_issue(session, known.id)
                issue.labels_added = [other for other in issue.labels_added if other != label]

    def _request(self, event: IssueEvent) -> Request | None:
        comment = event.payload.comment
        if comment is None or event.payload.action != "created" or is_marked(comment.body):
            return None
        invocation = find_command(comment.body)
        # A question is not the word that a pull request's wheel needs.
        if invocation is None and "@" in comment.body and event.issue.pull_request is None:
            invocation = find_command(comment.body, bot_names=(self.context.github.slug() or "triagebot", "triagebot"))
        return Request(event, comment, invocation) if invocation else None


def _may_change_the_report(comment: GitHubComment, event: IssueEvent) -> bool:
    """The reporter may add anything. Someone else may add a program that fails, to an issue that the bot follows."""
    if is_marked(comment.body):
        return False
    is_followed = event.known is not None and event.known.followed
    return comment.user.login == event.issue.user.login or (is_followed and _CODE.search(comment.body) is not None)


def _tells_of_a_change(event: IssueEvent, row: Issue) -> bool:
    told = (state_of(event.issue), event.issue.title, event.place)
    return event.payload.action in _STATE_CHANGES or told != (row.state, row.title, Place.of(row))
