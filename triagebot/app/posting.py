"""Sends each Post, in order for its issue, and never a comment twice."""

import time

import structlog
from sqlalchemy import Select, select
from sqlalchemy.orm import aliased

from triagebot.app.case import Case
from triagebot.app.config import RepositoryConfig, load_config
from triagebot.app.marker import is_marked, marked
from triagebot.app.reconciler import OUTAGE_ATTEMPTS, Worker, backoff
from triagebot.app.visit import state_of
from triagebot.github.errors import Gone, Moved, NotFound, RateLimited, Refused
from triagebot.github.issues import Issues
from triagebot.store.leases import Lease
from triagebot.store.tables import IssueState, Post, PostState

log = structlog.get_logger()

_GARNISH_ATTEMPTS = 3  # a reaction or a label must not hold up the comments behind it


class Posting(Worker[Post]):
    table = Post

    def ready(self) -> Select[int]:
        earlier = aliased(Post)
        ahead = select(earlier.id).where(
            earlier.issue_id == Post.issue_id, earlier.id < Post.id, earlier.state == "pending"
        )
        return select(Post.id).where(Post.state == "pending", ~ahead.exists()).order_by(Post.id)

    def step(self, lease: Lease[Post]) -> float | None:
        post, api = lease.row, self.context.issues_of(lease.row.issue)
        if self.context.settings.shadow and not post.sent_at:
            return self._end(lease, "withheld", "shadow mode")
        if post.kind in ("reaction", "label") and post.attempts > _GARNISH_ATTEMPTS:
            return self._end(lease, "failed", "GitHub did not take it")
        try:
            if post.sent_at:
                unseen = time.time() - post.sent_at
                if id := _find(api, post):
                    return self._end(lease, "sent", comment_id=id)
                if unseen < (wait := self._wait_after(post.sends)):
                    return wait - unseen
            return self._send(lease, api, load_config(api))
        except Refused as refusal:
            return self._end(lease, "failed", str(refusal))

    def give_up(self, lease: Lease[Post], reason: str) -> None:
        self._end(lease, "failed", reason)

    def _wait_after(self, sends: int) -> float:
        settings = self.context.settings
        return max(settings.comment_grace_seconds, backoff(settings.retry_seconds, sends))

    def _send(self, lease: Lease[Post], api: Issues, config: RepositoryConfig) -> float | None:
        post = lease.row
        if post.kind == "label" and not config.verdict_labels:
            return self._end(lease, "withheld", "no verdict labels are set")
        if (
            reason := "shadow mode"
            if config.shadow or self.context.settings.shadow
            else self._reason_for_silence(lease, api)
        ):
            return self._end(lease, "withheld", reason)
        if post.kind == "comment":
            return self._comment(lease, api)
        if post.kind == "reaction":
            api.react(post.comment_id or 0, post.body)
        elif post.kind == "label":
            _label(api, post, config)
        elif id := self._comment_to_edit(post):
            api.edit_comment(id, marked(post.body, post.marker or ""))
        else:
            return self._end(lease, "withheld", "the comment to edit was never posted")
        return self._end(lease, "sent")

    def _reason_for_silence(self, lease: Lease[Post], api: Issues) -> str | None:
        post = lease.row
        state = _state_now(api, post) if post.kind == "comment" else post.issue.state
        if state != post.issue.state:
            with lease.commit() as (session, row):
                Case(session, row.issue).set_state(state)
        is_welcome = state == "open" or post.asked or (state == "closed" and post.when_closed)
        if state in ("deleted", "transferred") or not is_welcome:
            return f"the issue was {state}"
        return "the issue is muted" if post.issue.muted and not post.asked else None

    def _comment(self, lease: Lease[Post], api: Issues) -> float | None:
        if lease.row.sends >= OUTAGE_ATTEMPTS:
            return self._end(lease, "failed", f"GitHub failed on it {OUTAGE_ATTEMPTS} times")
        with lease.commit() as (_, post):
            post.sent_at, post.sends = time.time(), post.sends + 1
        try:
            id = api.create_comment(post.issue.number, marked(post.body, post.marker or ""))
        except RateLimited:
            with lease.commit() as (_, post):
                post.sent_at, post.sends = None, post.sends - 1
            raise
        return self._end(lease, "sent", comment_id=id)

    def _comment_to_edit(self, edit: Post) -> int | None:
        with self.context.database.read() as session:
            original = select(Post.comment_id).filter_by(issue_id=edit.issue_id, kind="comment", marker=edit.marker)
            return session.scalar(original)

    def _end(self, lease: Lease[Post], state: PostState, note: str = "", comment_id: int | None = None) -> float | None:
        with lease.commit() as (_, post):
            post.state, post.note, post.comment_id = state, note, comment_id or post.comment_id
        if post.kind == "comment" or state == "failed":
            say = log.warning if state == "failed" else log.info
            say(f"post_{state}", kind=post.kind, issue=post.issue.url, reason=note)
        return None


def _find(api: Issues, post: Post) -> int | None:
    """Looks for a comment whose request got no clear answer."""
    comments = api.comments(post.issue.number)
    return next((comment.id for comment in comments if is_marked(comment.body, post.marker or "")), None)


def _state_now(api: Issues, post: Post) -> IssueState:
    try:
        return state_of(api.get(post.issue.number))
    except Gone:
        return "deleted"
    except Moved:
        return "transferred"
    except NotFound:
        return post.issue.state


def _label(api: Issues, post: Post, config: RepositoryConfig) -> None:
    wanted = next((label for verdict, label in config.verdict_labels.items() if verdict == post.body), None)
    if wanted:
        api.add_label(post.issue.number, wanted)
    ours = {label.lower() for label in config.verdict_labels.values()} - {(wanted or "").lower()}
    for label in api.get(post.issue.number).labels:
        if label.lower() in ours:
            api.remove_label(post.issue.number, label)
