"""Sends each Post, in order for its issue, and never a comment twice."""

import time

import structlog
from sqlalchemy import Select, select
from sqlalchemy.orm import aliased

from triagebot.app.answers.manners import was_asked_for_a_repro
from triagebot.app.engine.budgets import POST_REPAIRS, next_try
from triagebot.app.engine.reconciler import FAULT_ATTEMPTS, OUTAGE_ATTEMPTS, Worker, backoff
from triagebot.app.issue.config import CONFIG_PATH, BrokenConfig, RepositoryConfig, load_config
from triagebot.app.issue.marker import is_marked, marked
from triagebot.app.issue.transaction import IssueTransaction, out_of_reach
from triagebot.app.issue.whereabouts import Place, has_moved, sight
from triagebot.github.errors import Moved, NotFound, NotInstalled, RateLimited, Refused, Unavailable
from triagebot.github.issues import Issues
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, Issue, Post, PostState, Run

log = structlog.get_logger()

_EARLIER = aliased(Post)
_GARNISH_ATTEMPTS = 3  # a reaction or a label must not hold up the comments behind it


class Posting(Worker[Post]):
    table = Post

    def ready(self) -> Select[int]:
        ahead = select(_EARLIER.id).where(
            _EARLIER.issue_id == Post.issue_id, _EARLIER.id < Post.id, _EARLIER.state == "pending"
        )
        return select(Post.id).where(Post.state == "pending", ~ahead.exists()).order_by(Post.id)

    def step(self, lease: Lease[Post]) -> float | None:
        post = lease.row
        if post.kind in ("reaction", "label") and post.attempts > _GARNISH_ATTEMPTS:
            return self._fail(lease, "GitHub did not take it")
        try:
            return self._consider(lease)
        except (Moved, NotInstalled) as refusal:
            return None if has_moved(self.context, Place.of(post.issue)) else self._fail(lease, str(refusal))
        except Refused as refusal:
            return self._fail(lease, str(refusal))

    def give_up(self, lease: Lease[Post], reason: str) -> None:
        self._fail(lease, reason)

    def _consider(self, lease: Lease[Post]) -> float | None:
        post = lease.row
        issue = self._read_again(lease) if post.kind == "comment" else post.issue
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
            return self._withhold(lease, reason, for_now=_shows_the_verdict(post, issue))
        config = load_config(api, confirm_absence=True)
        # A file that has a mistake but surely does not ask for shadow mode still lets commands be answered.
        if isinstance(config, BrokenConfig) and (config.shadow or not post.asked or post.kind == "label"):
            return self._wait_for_settings(lease, issue, config)
        if config.shadow:
            return self._withhold(lease, "shadow mode", for_now=_shows_the_verdict(post, issue))
        return self._send(lease, api, config)

    def _read_again(self, lease: Lease[Post]) -> Issue:
        seen = sight(self.context, Place.of(lease.row.issue), lease.row.issue.number)
        with lease.commit() as (session, post):
            # Anyone can read a public repository, so only the App's own list says that it has been put back.
            if post.issue.state != "uninstalled":
                seen.record(IssueTransaction(session, post.issue))
        return post.issue

    def _wait_after(self, sends: int) -> float:
        settings = self.context.settings
        return max(settings.comment_grace_seconds, backoff(settings.retry_seconds, sends))

    def _reason_for_silence(self, post: Post, issue: Issue) -> str | None:
        if self.context.settings.shadow:
            return "shadow mode"
        if post.asked:
            return None
        if issue.state != "open" and not (issue.state == "closed" and post.when_closed):
            return out_of_reach(issue.state)
        return "the issue is muted" if issue.muted else None

    def _wait_for_settings(self, lease: Lease[Post], issue: Issue, config: BrokenConfig) -> float | None:
        if has_moved(self.context, Place.of(issue)):
            return None
        reason = f"{CONFIG_PATH} cannot be used: {config.problem}"
        if lease.row.attempts < FAULT_ATTEMPTS:
            raise Unavailable(reason)
        return self._withhold(lease, reason, for_now=True)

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
            return self._end(lease, "withheld", "the comment to edit was never posted", repair_at=original.repair_at)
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
        """With `for_now`, the repair round sends it once the reason has passed."""
        return self._end(lease, "withheld", reason, repair_at=time.time() if for_now else None)

    def _fail(self, lease: Lease[Post], reason: str) -> float | None:
        repairs = lease.row.repairs
        repair_at = next_try(self.context.settings, repairs) if repairs < POST_REPAIRS else None
        return self._end(lease, "failed", reason, repair_at=repair_at)

    def _end(
        self,
        lease: Lease[Post],
        state: PostState,
        note: str = "",
        *,
        comment_id: int | None = None,
        repair_at: float | None = None,
    ) -> float | None:
        with lease.commit() as (_, post):
            post.state, post.note, post.comment_id = state, note, comment_id or post.comment_id
            if repair_at and post.kind != "reaction":  # which is of no use later
                post.repair_at = repair_at
            if state == "failed":
                post.repairs += 1
        if post.kind == "comment" or state == "failed":
            say = log.warning if state == "failed" else log.info
            say(f"post_{state}", kind=post.kind, issue=post.issue.url, reason=note)
        return None


def _find(api: Issues, post: Post) -> int | None:
    """Looks for a comment by its marker."""
    comments = api.comments(post.issue.number, expected=True)
    return next((comment.id for comment in comments if is_marked(comment.body, post.marker or "")), None)


def _shows_the_verdict(post: Post, issue: Issue) -> bool:
    """Such a post is part of what the issue should show. An answer to a command belongs to its moment."""
    return post.kind in ("edit", "label") or post.id == issue.verdict_post_id
