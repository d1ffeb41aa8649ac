"""The one way in for events: keep those that may matter, each once."""

from typing import Literal

from triagebot.app.engine.context import Context
from triagebot.github.models import Event
from triagebot.store.database import insert_once
from triagebot.store.tables import Delivery

# Each only prompts the App to ask GitHub which repositories it has.
REPOSITORY_EVENTS = {
    "installation": {"created", "deleted", "suspend", "unsuspend"},
    "installation_repositories": {"added", "removed"},
    "repository": {"renamed", "transferred", "privatized", "publicized", "deleted"},
}
ACTIONS = {
    **REPOSITORY_EVENTS,
    "issues": {"opened", "edited", "labeled", "reopened", "closed", "locked", "unlocked", "deleted", "transferred"},
    "issue_comment": {"created", "edited"},
    "workflow_run": {"completed"},
}
Source = Literal["webhook", "catch_up", "poll"]


def receive(context: Context, guid: str, name: str, event: Event, source: Source) -> str:
    """Returns `stored`, `duplicate` or `ignored`."""
    if not _matters(context, name, event):
        if source == "catch_up":
            pass_over(context, guid, name)
        return "ignored"
    with context.database.write() as session:
        new = insert_once(session, Delivery, guid=guid, event=name, payload=event.model_dump_json(), source=source)
    return "stored" if new else "duplicate"


def pass_over(context: Context, guid: str, name: str) -> None:
    """Remembers a failed delivery that is of no use, so that the catch-up does not fetch it every time."""
    with context.database.write() as session:
        insert_once(session, Delivery, guid=guid, event=name, payload="", source="catch_up", state="done")


def _matters(context: Context, name: str, event: Event) -> bool:
    if event.action not in ACTIONS.get(name, ()):
        return False
    if name in REPOSITORY_EVENTS:
        return True
    if name == "workflow_run":
        return event.repository.full_name.lower() == (context.settings.runner_repository or "").lower()
    if event.issue is None:
        return False
    if event.issue.pull_request is not None and not _may_be_a_command(event):
        return False
    if name == "issue_comment" and (event.comment is None or event.comment.user.is_bot):
        return False
    return context.settings.watches(event.repository.full_name)


def _may_be_a_command(event: Event) -> bool:
    """Nothing else on a pull request concerns the App, and a large repository has thousands of such events a day."""
    return event.action == "created" and event.comment is not None and "/repro" in event.comment.body.lower()
