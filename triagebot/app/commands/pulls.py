"""`/repro` on a pull request, and `/repro pr N` on an issue: each stores a maintainer's approval of one commit."""

import re
from collections.abc import Sequence

from sqlalchemy import select

from triagebot.app.commands.request import UPDATE_LAG_SECONDS, Mistyped, Refusal, Request
from triagebot.app.executors.relay import NO_PUBLIC_URL
from triagebot.app.issue.location import Place, stored_issue
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.github.errors import Refused
from triagebot.github.models import GitHubComment, PullRequest, WorkflowRun
from triagebot.store.tables import Doubt, Issue, Verification

_REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"
_PULL = re.compile(
    rf"(?:(?P<short>{_REPOSITORY})?#|https?://[^/\s]+/(?P<long>{_REPOSITORY})/pull/)?(?P<number>[0-9]{{1,9}})(?:[/?#]\S*)?",
    re.ASCII,
)
# An author can make two commits whose hashes begin alike, so a short hash does not say which one was read.
_COMMIT = re.compile(r"[0-9a-f]{40}")


def check_this_pull(request: Request, words: Sequence[str]) -> None:
    _approve(request, request.live.row.repository, request.live.row.number, _named_commit(words))


def check_a_pull(request: Request, words: Sequence[str]) -> None:
    named = _PULL.fullmatch(words[0]) if words else None
    if named is None:
        raise Mistyped("`/repro pr` needs a pull request's number or link", " ".join(words[:1]))
    own = request.live.row.repository
    repository = named["short"] or named["long"] or own
    if repository.lower() == own.lower():
        repository = own
    _approve(request, repository, int(named["number"]), _named_commit(words[1:]))


def _named_commit(words: Sequence[str]) -> str | None:
    if not words:
        return None
    if len(words) > 1 or not _COMMIT.fullmatch(words[0].lower()):
        raise Mistyped("Only a commit's whole hash, of 40 digits, may follow", words[-1])
    return words[0].lower()


def _approve(request: Request, repository: str, number: int, commit: str | None) -> None:
    request.require_settings()
    settings = request.live.context.settings
    if settings.runner_repository and not settings.public_url:
        raise Refusal("not_possible", reason=NO_PUBLIC_URL)
    try:
        pull = _read_pull(request, repository, number)
    except Refused as refusal:
        raise Refusal("pull_unreadable", reason=str(refusal)) from None
    if commit and not _has_commit(request, repository, pull, commit):
        reason = f"{commit[:10]} is not in this pull request, whose head is {pull.head.sha}"
        raise Refusal("not_possible", reason=reason)
    try:
        doubt = None if commit else _doubt(request, repository, pull)
    except Refused as refusal:
        raise Refusal("ci_unreadable", reason=str(refusal)) from None
    is_answered_on_the_pull = repository == request.live.row.repository and _may_comment_on_pulls(request)
    with request.commit() as transaction:
        if request.comment.id < transaction.issue.last_cancel_id:
            transaction.comment(render_reply("cancelled_since"))
            return
        answered_on = transaction.issue
        if is_answered_on_the_pull:
            answered_on = stored_issue(transaction.session, Place.of(transaction.issue), number)
            IssueTransaction.locking(transaction.session, answered_on.id).copy_from(pull)
        verification = Verification(
            issue_id=answered_on.id,
            asked_on_id=transaction.issue.id,
            requested_by=request.author,
            comment_id=request.comment.id,
            repository=repository,
            number=number,
            head=commit or pull.head.sha,
            doubt=doubt,
        )
        transaction.session.add(verification)


def _read_pull(request: Request, repository: str, number: int) -> PullRequest:
    """Another repository has to be public: the App may see more of it than the person who asks, and those who read."""
    row = request.live.row
    pull = request.live.context.github.pulls(repository, row.installation_id).get(number)
    is_public = pull.base.repo is not None and not pull.base.repo.private
    if repository != row.repository and not is_public:
        raise Refused("GitHub answered 404: Not Found")
    return pull


def _has_commit(request: Request, repository: str, pull: PullRequest, commit: str) -> bool:
    """Another request's commit, pasted by mistake, must not earn this one its answer."""
    commits = request.live.context.github.pulls(repository, request.live.row.installation_id).commits
    try:
        return commit == pull.head.sha or commits.compare(commit, pull.head.sha).merge_base == commit
    except Refused:
        return False


def _doubt(request: Request, repository: str, pull: PullRequest) -> Doubt | None:
    """Returns why the command may not approve the present head. A commit that is already approved is never in doubt."""
    row, context = request.live.row, request.live.context
    earlier = select(Verification.id).filter_by(
        repository=repository, number=pull.number, head=pull.head.sha, doubt=None, cancelled_by=None
    )
    earlier = earlier.join(Verification.asked_on).where(
        Issue.repository == row.repository, Verification.comment_id > Issue.last_cancel_id
    )
    with context.database.read() as session:
        if session.scalar(earlier.limit(1)):
            return None
    runs = context.ci_artifacts(repository, row.installation_id).runs_of(pull.head.sha)
    return doubt_about_head(request.comment, pull, runs)


def doubt_about_head(command: GitHubComment, pull: PullRequest, runs_of_head: Sequence[WorkflowRun]) -> Doubt | None:
    """Returns None if the pull request is unchanged since the command, and CI had started on its head by then.

    A comment does not say which commit its writer saw, and the author can push before the App reads it. The first
    condition rules out a return to an older commit, and the second a new one in the second after the command. Dates in
    commits are the author's to choose, so only GitHub's own times count.
    """
    if pull.updated_at > command.created_at + UPDATE_LAG_SECONDS:
        return "changed"
    if not runs_of_head:
        return "no_ci"
    if min(run.created_at for run in runs_of_head) > command.created_at:
        return "changed"
    return None


def _may_comment_on_pulls(request: Request) -> bool:
    if request.live.row.is_pull:
        return True  # there is no other place for the answer
    permissions = request.live.context.github.installation(request.live.row.repository).permissions
    return not permissions or permissions.get("pull_requests") == "write"  # a reply without any says nothing of them
