"""Reads each Delivery. A command is answered at once, and any other news of an issue prompts its upkeep."""

import re
import time
from contextlib import suppress
from functools import cached_property

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from triagebot.app.commands.request import AlreadyAnswered, Request
from triagebot.app.commands.syntax import SlashCommand, find_command
from triagebot.app.commands.verbs import answer
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import DAY, Worker
from triagebot.app.engine.recurring import REVISIT, start_round
from triagebot.app.issue.config import BrokenConfig, load_config
from triagebot.app.issue.location import Place, locate, read_issue, stored_issue, stored_places, update_places
from triagebot.app.issue.replies import is_marked
from triagebot.app.issue.threads import LiveIssue
from triagebot.app.issue.transaction import IssueTransaction, state_of
from triagebot.app.runs.start import HeldForNow
from triagebot.app.upkeep import DELIVERY_LIFETIME
from triagebot.app.webhook.inbox import REPOSITORY_EVENTS
from triagebot.errors import TriageError
from triagebot.github.models import Event, GitHubIssue
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, Delivery, Execution, Issue

NEW_FOR_SECONDS = 14 * DAY  # an edit to an older issue that the bot never saw is no news
_CODE = re.compile(r"```|~~~|\bimport torch\b|\btorch\.\w+\(")
_SHUTTINGS = ("closed", "locked", "deleted", "transferred")


class Intake(Worker[Delivery]):
    """Reads either the comments or the other events, so that no command waits behind a burst of issues."""

    table = Delivery

    def __init__(self, context: Context, *, comments: bool) -> None:
        super().__init__(context)
        self.is_urgent = comments

    @cached_property
    def ready(self) -> Select[int]:
        is_a_comment = Delivery.event == "issue_comment"
        ours = is_a_comment if self.is_urgent else ~is_a_comment
        return select(Delivery.id).where(Delivery.state == "pending", ours).order_by(Delivery.id)

    def step(self, lease: Lease[Delivery]) -> float | None:
        event = Event.model_validate_json(lease.row.payload)
        try:
            if event.issue and (command := self._command_in(event, event.issue)):
                self._carry_out(lease, event, event.issue, command)
            elif event.issue and event.issue.pull_request is None:
                self._take_note(lease, event, event.issue)
        except HeldForNow as held:
            return self._put_off(lease, str(held))
        if lease.row.event in REPOSITORY_EVENTS:
            update_places(self.context)
        with lease.commit() as (session, delivery):
            delivery.state = "done"
            if event.workflow_run:  # only a hint to look now; the run itself is read from the API
                ended = Execution.job_id == event.workflow_run.display_title
                session.execute(update(Execution).where(ended).values(due_at=time.time()))
            elif delivery.event in REPOSITORY_EVENTS:  # the issues of a repository that is back are read anew
                start_round(session, REVISIT)
        return None

    def give_up(self, lease: Lease[Delivery], reason: str) -> float | None:
        """Tells a command why it failed. Any other delivery is tried again later."""
        with suppress(TriageError, ValueError):
            event = Event.model_validate_json(lease.row.payload)
            if event.issue and event.comment and (command := self._command_in(event, event.issue)):
                live = LiveIssue(self.context, self._stored(event, event.issue), event.issue)
                Request(live, lease, event.issue, event.comment, command).refuse("not_possible", reason=reason)
                return None
        return self._put_off(lease, reason)

    def _put_off(self, lease: Lease[Delivery], reason: str) -> float:
        """Returns a wait that grows with the delivery's age, which ends it after some days."""
        age = time.time() - lease.row.created_at
        with lease.commit() as (_, delivery):
            delivery.note = reason
            if age > DELIVERY_LIFETIME:
                delivery.state = "failed"
        return max(self.context.settings.repair_seconds, age / 10)

    def _command_in(self, event: Event, issue: GitHubIssue) -> SlashCommand | None:
        comment = event.comment
        if comment is None or event.action != "created" or is_marked(comment.body):
            return None
        command = find_command(comment.body)
        # A question does not approve a pull request's wheel.
        if command is None and "@" in comment.body and issue.pull_request is None:
            command = find_command(comment.body, bot_names=(self.context.github.slug() or "triagebot", "triagebot"))
        return command

    def _carry_out(self, lease: Lease[Delivery], event: Event, told: GitHubIssue, command: SlashCommand) -> None:
        assert event.comment
        row, issue = read_issue(self.context, self._stored(event, told))
        if row.state == "uninstalled":
            raise HeldForNow("the repository was taken out of the App")
        if row.state not in OUT_OF_SIGHT:
            with suppress(AlreadyAnswered):
                answer(Request(LiveIssue(self.context, row, issue or told), lease, told, event.comment, command))

    def _take_note(self, lease: Lease[Delivery], event: Event, told: GitHubIssue) -> None:
        """Prompts the issue's upkeep if the event tells of anything that the App does not know."""
        with self.context.database.read() as session:
            known = _find(session, event, told)
        is_news = self._may_change_the_report(event, told, known)
        if known is None and not is_news:
            return
        row = self._stored(event, told)
        is_anothers_label = self._is_labelled_by_another(event, row)
        with lease.commit() as (session, _):
            transaction = IssueTransaction.locking(session, row.id)
            row = transaction.issue
            if is_anothers_label:
                row.labels_added = [label for label in row.labels_added if label != (event.label or "").lower()]
            if event.action in ("deleted", "transferred"):
                transaction.lose_sight("deleted" if event.action == "deleted" else "transferred")
            if is_news:
                row.followed = row.report_pending = True
            if is_news or event.action in _SHUTTINGS or (state_of(told), told.title) != (row.state, row.title):
                transaction.prompt()

    def _may_change_the_report(self, event: Event, told: GitHubIssue, known: Issue | None) -> bool:
        """The reporter may add anything. Someone else may add a trigger label, or a program to a followed issue."""
        comment, is_followed = event.comment, known is not None and known.followed
        is_current = is_followed or time.time() - told.created_at < NEW_FOR_SECONDS
        if event.action in _SHUTTINGS or (comment and is_marked(comment.body)):
            return False
        if comment and comment.user.login != told.user.login:
            return is_followed and _CODE.search(comment.body) is not None
        if event.action != "labeled":
            return is_current or event.action == "opened"
        place = self._place_now(event)
        if place is None:
            return is_current
        config = load_config(place.api(self.context))
        if not isinstance(config, BrokenConfig):
            return config.is_triggered_by([event.label] if event.label else told.labels)
        if is_current:
            return True
        raise HeldForNow(config.reason)

    def _is_labelled_by_another(self, event: Event, row: Issue) -> bool:
        """Whether someone else has put on anew a label that the bot had put on, which makes it theirs."""
        if event.sender is None or (event.label or "").lower() not in row.labels_added:
            return False
        return not event.sender.is_bot or event.sender.login != f"{self.context.github.slug()}[bot]"

    def _place_now(self, event: Event) -> Place | None:
        """Returns the event's repository if the rows agree with it. If not, it may be days old, and GitHub is asked."""
        place = _place_in(event)
        with self.context.database.read() as session:
            same = (Issue.repository == place.repository) | (Issue.repository_id == place.repository_id)
            stored = stored_places(session, same)
        return place if stored == [place] else locate(self.context, place)

    def _stored(self, event: Event, told: GitHubIssue) -> Issue:
        """Returns the issue's row, which is made if there is none."""
        place = self._place_now(event)
        with self.context.database.write() as session:
            row = _find(session, event, told) or stored_issue(session, place or _place_in(event), told.number)
            if not row.updated_at:
                transaction = IssueTransaction.locking(session, row.id)
                transaction.copy_from(told)
                if place is None:
                    row.state, row.private, row.visibility_at = "uninstalled", True, 0
        return row


def _place_in(event: Event) -> Place:
    repository = event.repository
    installation_id = event.installation.id if event.installation else 0
    return Place(repository.full_name, repository.id, installation_id, repository.private)


def _find(session: Session, event: Event, told: GitHubIssue) -> Issue | None:
    """Looks the row up by the repository's id, since its name can change, and pass to another."""
    repository, numbered = event.repository, select(Issue).filter_by(number=told.number)
    by_id = session.scalar(numbered.filter_by(repository_id=repository.id)) if repository.id else None
    return by_id or session.scalar(numbered.filter_by(repository=repository.full_name, repository_id=None))
