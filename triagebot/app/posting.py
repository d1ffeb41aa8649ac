"""Sends each Post, in order for its issue, and never a comment twice."""

import re
import time
from collections.abc import Iterable
from functools import cached_property

import structlog
from sqlalchemy import Select, select
from sqlalchemy.orm import aliased

from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import OUTAGE_ATTEMPTS, Worker, backoff
from triagebot.app.issue.config import BrokenConfig, RepositoryConfig, load_config
from triagebot.app.issue.location import read_issue
from triagebot.app.issue.replies import is_marked, marked
from triagebot.app.issue.transaction import VERDICT, out_of_reach
from triagebot.github.errors import NotFound, RateLimited, Refused
from triagebot.github.issues import Issues
from triagebot.github.models import GitHubComment, GitHubIssue
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, Issue, Post, PostState, Run

log = structlog.get_logger()

SHADOW_MODE = "shadow mode"  # the note of a post that it withheld
POST_RETRIES = 20  # a day and a half, with the default waits
_GARNISH_ATTEMPTS = 3  # a reaction or a label must not hold up the comments behind it
_EARLIER = aliased(Post)

# How people, and other bots, ask for a repro.
_LABEL = re.compile(r"needs?[\s:_-]*repro", re.IGNORECASE)
_REPRO = (
    r"(?:repro(?:ducer|duction)?\b|reproducible (?:example|script|code|case|snippet)|mre\b|mwe\b"
    r"|(?:minimal|self-contained|standalone|runnable) (?:\w+ ){0,2}(?:example|script|code|snippet)"
    r"|(?:code|script|snippet|steps|example) (?:\w+ ){0,3}(?:reproduces?|triggers?)\b)"
)
_ASKS = (
    r"\b(?:(?:please|(?:can|could|would) you) (?:\w+ ){0,2}(?:provide|share|post|add|include|attach|give|send|paste)"
    r"|do you have|(?:we|i)(?:'d|'ll| would| will)? need)\b"
)
_REQUEST = re.compile(rf"{_ASKS}[^.?!\n]{{0,120}}\b{_REPRO}", re.IGNORECASE)
_QUOTED = re.compile(r"^ {0,3}>.*$", re.MULTILINE)


class Posting(Worker[Post]):
    """Sends either the answers to commands or the other posts, so that no answer waits behind a burst of verdicts."""

    table = Post

    def __init__(self, context: Context, *, asked: bool) -> None:
        super().__init__(context)
        self.is_urgent = asked

    @cached_property
    def ready(self) -> Select[int]:
        ahead = select(_EARLIER.id).where(
            _EARLIER.issue_id == Post.issue_id, _EARLIER.id < Post.id, _EARLIER.state == "pending"
        )
        ours = select(Post.id).where(Post.state == "pending", Post.asked == self.is_urgent)
        return ours.where(~ahead.exists()).order_by(Post.id)

    def step(self, lease: Lease[Post]) -> float | None:
        post = lease.row
        if post.kind in ("reaction", "label") and post.attempts > _GARNISH_ATTEMPTS:
            return self._fail(lease, "GitHub did not take it")
        try:
            return self._consider(lease)
        except Refused as refusal:
            return self._fail(lease, str(refusal))

    def give_up(self, lease: Lease[Post], reason: str) -> None:
        self._fail(lease, reason)

    def _consider(self, lease: Lease[Post]) -> float | None:
        post = lease.row
        issue = read_issue(self.context, post.issue)[0] if post.kind == "comment" else post.issue
        if issue.state in OUT_OF_SIGHT:
            return self._withhold(lease, out_of_reach(issue.state), for_now=issue.state != "deleted")
        api = self.context.issues_of(issue)
        if post.sent_at:
            unseen = time.time() - post.sent_at
            if id := _find(api, post):
                return self._end(lease, "sent", comment_id=id)
            if unseen < (wait := self._wait_after(post.sends)):
                return wait - unseen
        if reason := self._reason_for_silence(post, issue):
            return self._withhold(lease, reason, for_now=_shows_the_verdict(post))
        config = load_config(api, confirm_absence=True)
        # A file that has a mistake but surely does not ask for shadow mode still lets commands be answered.
        if isinstance(config, BrokenConfig) and (config.shadow or not post.asked or post.kind == "label"):
            return self._withhold(lease, config.reason, for_now=True)
        if config.shadow:
            return self._withhold(lease, SHADOW_MODE, for_now=_shows_the_verdict(post))
        return self._send(lease, api, config)

    def _wait_after(self, sends: int) -> float:
        settings = self.context.settings
        return max(settings.comment_grace_seconds, backoff(settings.retry_seconds, sends))

    def _reason_for_silence(self, post: Post, issue: Issue) -> str | None:
        if self.context.settings.shadow:
            return SHADOW_MODE
        if post.asked:
            return None
        if issue.state != "open" and not (issue.state == "closed" and post.when_closed):
            return out_of_reach(issue.state)
        return "the issue is muted" if issue.muted else None

    def _send(self, lease: Lease[Post], api: Issues, config: RepositoryConfig) -> float | None:
        post = lease.row
        if post.kind == "comment":
            return self._comment(lease, api)
        if post.kind == "edit":
            return self._edit(lease, api)
        if post.kind == "label":
            return self._label(lease, api, config)
        api.react(post.comment_id or 0, post.body)
        return self._end(lease, "sent")

    def _comment(self, lease: Lease[Post], api: Issues) -> float | None:
        number = lease.row.issue.number
        if lease.row.sends >= OUTAGE_ATTEMPTS:
            return self._fail(lease, f"GitHub failed on it {OUTAGE_ATTEMPTS} times")
        if self._asks_for_code_unbidden(lease.row) and was_asked_for_a_repro(api.get(number), api.comments(number)):
            return self._withhold(lease, "someone has already asked for a repro", for_now=False)
        with lease.commit() as (_, post):
            post.sent_at, post.sends = time.time(), post.sends + 1
        try:
            id = api.create_comment(number, marked(post.body, post.marker or ""))
        except (RateLimited, Refused):  # neither has had an effect
            with lease.commit() as (_, post):
                post.sent_at, post.sends = lease.row.sent_at, lease.row.sends
            raise
        return self._end(lease, "sent", comment_id=id)

    def _asks_for_code_unbidden(self, post: Post) -> bool:
        with self.context.database.read() as session:
            spec = session.scalar(select(Run.spec).where(Run.id == post.run_id, Run.verdict_kind == "needs_info"))
        return spec is not None and not spec.runnable and not post.asked

    def _edit(self, lease: Lease[Post], api: Issues) -> float | None:
        edit = lease.row
        with self.context.database.read() as session:
            its_comment = select(Post).filter_by(issue_id=edit.issue_id, kind="comment", marker=edit.marker)
            original = session.scalars(its_comment).one()
        if original.comment_id is None:
            return self._end(lease, "withheld", "the comment to edit was never posted", retry_at=original.retry_at)
        try:
            api.edit_comment(original.comment_id, marked(edit.body, edit.marker or ""))
        except NotFound:
            if _find(api, edit):
                raise
            return self._withhold(lease, "someone has deleted the comment", for_now=False)
        return self._end(lease, "sent")

    def _label(self, lease: Lease[Post], api: Issues, config: RepositoryConfig) -> float | None:
        """Puts on the verdict's label, and takes off the others that the bot itself put on."""
        if not config.verdict_labels:
            return self._withhold(lease, "no verdict labels are set", for_now=False)
        issue = lease.row.issue
        wanted = next((label for verdict, label in config.verdict_labels.items() if verdict == lease.row.body), "")
        present = {label.lower(): label for label in api.get(issue.number).labels}
        if wanted and wanted.lower() not in present:
            with lease.commit() as (_, post):  # first, so that a crash cannot make it look like a person's
                post.issue.labels_added = sorted({*post.issue.labels_added, wanted.lower()})
            api.add_label(issue.number, wanted)
        for label in issue.labels_added:
            if label != wanted.lower() and label in present:
                api.remove_label(issue.number, present[label])
        with lease.commit() as (_, post):
            post.issue.labels_added = [label for label in post.issue.labels_added if label == wanted.lower()]
        return self._end(lease, "sent")

    def _withhold(self, lease: Lease[Post], reason: str, *, for_now: bool) -> float | None:
        """With `for_now`, the issue's upkeep sends it once the reason has passed."""
        return self._end(lease, "withheld", reason, retry_at=time.time() if for_now else None)

    def _fail(self, lease: Lease[Post], reason: str) -> float | None:
        retries = lease.row.retries
        retry_at = time.time() + backoff(self.context.settings.repair_seconds, retries + 1)
        return self._end(lease, "failed", reason, retry_at=retry_at if retries < POST_RETRIES else None)

    def _end(
        self,
        lease: Lease[Post],
        state: PostState,
        note: str = "",
        *,
        comment_id: int | None = None,
        retry_at: float | None = None,
    ) -> float | None:
        with lease.commit() as (_, post):
            post.state, post.note, post.comment_id = state, note, comment_id or post.comment_id
            if retry_at and post.kind != "reaction":  # which is of no use later
                post.retry_at = retry_at
            if state == "failed":
                post.retries += 1
        if post.kind == "comment" or state == "failed":
            say = log.warning if state == "failed" else log.info
            say(f"post_{state}", kind=post.kind, issue=post.issue.url, reason=note)
        return None


def _find(api: Issues, post: Post) -> int | None:
    """Looks for a comment by its marker."""
    comments = api.comments(post.issue.number, expected=True)
    return next((comment.id for comment in comments if is_marked(comment.body, post.marker or "")), None)


def _shows_the_verdict(post: Post) -> bool:
    """Such a post is part of what the issue should show. An answer to a command belongs to its moment."""
    return post.kind in ("edit", "label") or post.topic == VERDICT


def was_asked_for_a_repro(issue: GitHubIssue, comments: Iterable[GitHubComment]) -> bool:
    """Whether a label, or a comment that is neither the reporter's nor ours, asks for one."""
    if any(_LABEL.search(label) for label in issue.labels):
        return True
    others = (each for each in comments if each.user.login != issue.user.login and not is_marked(each.body))
    return any(_REQUEST.search(_QUOTED.sub("", comment.body)) for comment in others)
