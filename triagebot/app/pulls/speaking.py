"""The bot's one comment about a pull request, and its short answer on an issue that asked for the check."""

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from triagebot.app.engine.context import Context
from triagebot.app.issue.marker import is_marked
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.store.database import lock_issue
from triagebot.store.tables import Post, Verification


def of_the_same_pull(verification: Verification) -> ColumnElement[bool]:
    """The rows that share its comment. On the pull request itself they do so through a repository's renaming too."""
    same = (Verification.issue_id == verification.issue_id) & (Verification.number == verification.number)
    return same if verification.issue.is_pull else same & (Verification.repository == verification.repository)


def show(session: Session, verification: Verification, notice: str, *, only_by_editing: bool = False) -> None:
    """Makes the comment say `notice`, above the latest results. Nothing is sent if it says that already."""
    parts = [notice, _latest_answer(session, verification), _why_here(verification)]
    body = "\n\n".join(part for part in parts if part)
    transaction = IssueTransaction(session, verification.issue)
    comment = _comment(session, verification)
    if comment is None:
        unsent = session.get(Post, verification.post_id) if verification.post_id else None
        is_held_back = unsent is not None and unsent.body == body  # as in shadow mode
        if not (only_by_editing or is_held_back):
            verification.post_id = transaction.comment(body).id
    elif body != transaction.latest_text(comment):
        transaction.edit(comment, body, asked=True)


def answer_the_issue(session: Session, verification: Verification, text: str) -> None:
    """A command on an issue is answered there too, once, if the comment about the check is elsewhere."""
    if verification.asked_on_id != verification.issue_id:
        transaction = IssueTransaction(session, lock_issue(session, verification.asked_on_id))
        transaction.comment(render_reply("pull_answered", number=verification.number, text=text))


def forget_a_deleted_comment(context: Context, verification: Verification) -> None:
    """Someone may have deleted the comment. A new command then gets a new one, since an edit would go nowhere."""
    with context.database.read() as session:
        comment = _comment(session, verification)
    if comment is None or comment.state != "sent":
        return
    listed = context.issues_of(verification.issue).comments(verification.issue.number, expected=True)
    if not any(is_marked(each.body, comment.marker or "") for each in listed):
        with context.database.write() as session:
            lock_issue(session, verification.issue_id)
            for earlier in session.scalars(select(Verification).filter_by(post_id=comment.id)):
                earlier.post_id = None


def _comment(session: Session, verification: Verification) -> Post | None:
    """The comment that was posted, or that still will be."""
    theirs = select(Verification.post_id).where(of_the_same_pull(verification))
    is_alive = Post.state.in_(("pending", "sent")) | Post.repair_at.is_not(None)
    return session.scalar(select(Post).where(Post.id.in_(theirs), is_alive).order_by(Post.id.desc()).limit(1))


def _latest_answer(session: Session, verification: Verification) -> str:
    """An earlier check's results are introduced as such, so that nobody takes them for those of the newest commit."""
    answered = select(Verification).where(of_the_same_pull(verification), Verification.state == "done")
    latest = session.scalar(answered.order_by(Verification.comment_id.desc()).limit(1))
    if latest is None or latest.answer is None:
        return ""
    if latest.id == verification.id:
        return latest.answer
    return f"{render_reply('pull_earlier', check=latest)}\n\n{latest.answer}"


def _why_here(verification: Verification) -> str:
    is_own_repository = verification.repository == verification.issue.repository
    return render_reply("pull_not_writable") if is_own_repository and not verification.issue.is_pull else ""
