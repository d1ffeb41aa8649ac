"""Events that the webhook did not bring: the catch-up on failed deliveries, and the poll."""

import hashlib
import time
from collections.abc import Iterator
from functools import partial

import structlog
from pydantic import ValidationError
from sqlalchemy import select

from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import DAY, HOUR
from triagebot.app.engine.recurring import for_each
from triagebot.app.webhook import inbox
from triagebot.github.errors import GitHubError, NotFound, Refused
from triagebot.github.models import Event, HookDelivery, Installation, Repository
from triagebot.store.tables import Delivery

log = structlog.get_logger()

# Each round looks back past the last one: GitHub's lists lag, and its clock is not ours.
CATCH_UP_OVERLAP = HOUR
POLL_OVERLAP = 120
FIRST_POLL_REACH = HOUR


def catch_up(context: Context, last: float | None) -> None:
    """Fetches the deliveries that failed. GitHub does not send one again, but it keeps the payload."""
    try:
        failed = context.github.failed_deliveries(last - CATCH_UP_OVERLAP if last else 0)
    except NotFound:  # the App has no webhook
        return
    for_each(failed, partial(_fetch, context))


def _fetch(context: Context, delivery: HookDelivery) -> None:
    # The other events are only hints at what the App asks GitHub for anyway, so they are not worth a request each.
    if delivery.event not in ("issues", "issue_comment") or delivery.action not in inbox.ACTIONS[delivery.event]:
        return
    with context.database.read() as session:
        if session.scalar(select(Delivery.id).where(Delivery.guid == delivery.guid)):
            return
    try:
        event = Event.model_validate(context.github.delivery_payload(delivery))
    except (Refused, ValidationError):
        log.warning("delivery_unreadable", guid=delivery.guid)
        inbox.pass_over(context, delivery.guid, delivery.event)
    else:
        inbox.receive(context, delivery.guid, delivery.event, event, "catch_up")


class Poll:
    """Asks each repository what has changed. One that fails is later asked for all that it withheld, up to a day."""

    def __init__(self) -> None:
        self._read_until: dict[int | None, float] = {}

    def __call__(self, context: Context, last: float | None) -> float:
        """Returns the time up to which every repository has been read, from which a restart goes on."""
        began = time.time()
        last = last or began - FIRST_POLL_REACH + POLL_OVERLAP
        all_until = began
        for installation in context.github.installations():
            try:
                repositories = context.github.repositories(installation)
            except GitHubError as error:
                log.warning("installation_unreadable", installation=installation.id, error=str(error))
                repositories, all_until = [], min(all_until, last)
            for repository in repositories:
                if context.settings.watches(repository.full_name):
                    self._read(context, installation, repository, last)
                    all_until = min(all_until, self._read_until[repository.id])
        return max(all_until, began - DAY)

    def _read(self, context: Context, installation: Installation, repository: Repository, last: float) -> None:
        began = time.time()
        since = max(self._read_until.setdefault(repository.id, last), last) - POLL_OVERLAP
        try:
            for guid, name, event in _changes(context, installation, repository, since):
                inbox.receive(context, f"poll:{repository.full_name}:{guid}", name, event, "poll")
        except GitHubError as error:
            log.warning("repository_unreadable", repository=repository.full_name, error=str(error))
        else:
            self._read_until[repository.id] = began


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
