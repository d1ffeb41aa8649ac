"""`/repro` on a pull request, and `/repro pr N` on an issue: each stores a maintainer's word for one commit."""

import re
from collections.abc import Sequence

from sqlalchemy import select

from triagebot.app.commands.request import Mistyped, Request
from triagebot.app.executors.relay import NO_PUBLIC_URL
from triagebot.app.issue.config import BrokenConfig
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.issue.whereabouts import stored_issue
from triagebot.app.pulls.word import doubt_about_head
from triagebot.github.errors import Refused
from triagebot.github.models import PullRequest
from triagebot.store.tables import Doubt, Issue, Verification

_REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"
_PULL = re.compile(
    rf"(?:(?P<short>{_REPOSITORY})?#|https?://[^/\s]+/(?P<long>{_REPOSITORY})/pull/)?(?P<number>[0-9]{{1,9}})(?:[/?#]\S*)?",
    re.ASCII,
)
# An author can make two commits whose hashes begin alike, so a short hash does not say which one was read.
_COMMIT = re.compile(r"[0-9a-f]{40}")


def check_this_pull(request: Request, words: Sequence[str]) -> None:
    event = request.event
    _give_the_word(request, event.place.repository, event.issue.number, _named_commit(words))


def check_a_pull(request: Request, words: Sequence[str]) -> None:
    named = _PULL.fullmatch(words[0]) if words else None
    if named is None:
        raise Mistyped("`/repro pr` needs a pull request's number or link", " ".join(words[:1]))
    own = request.event.place.repository
    repository = named["short"] or named["long"] or own
    if repository.lower() == own.lower():
        repository = own
    _give_the_word(request, repository, int(named["number"]), _named_commit(words[1:]))


def _named_commit(words: Sequence[str]) -> str | None:
    if not words:
        return None
    if len(words) > 1 or not _COMMIT.fullmatch(words[0].lower()):
        raise Mistyped("Only a commit's whole hash, of 40 digits, may follow", words[-1])
    return words[0].lower()


def _give_the_word(request: Request, repository: str, number: int, commit: str | None) -> None:
    event, settings = request.event, request.event.context.settings
    if isinstance(event.config, BrokenConfig):
        return request.refuse_or_wait(event.config)
    if settings.runner_repository and not settings.public_url:
        return request.refuse("not_possible", reason=NO_PUBLIC_URL)
    try:
        pull = _read_pull(request, repository, number)
    except Refused as refusal:
        return request.refuse("pull_unreadable", reason=str(refusal))
    if commit and not _has_commit(request, repository, pull, commit):
        reason = f"{commit[:10]} is not in this pull request, whose head is {pull.head.sha}"
        return request.refuse("not_possible", reason=reason)
    try:
        doubt = None if commit else _doubt(request, repository, pull)
    except Refused as refusal:
        return request.refuse("ci_unreadable", reason=str(refusal))
    is_answered_on_the_pull = repository == event.place.repository and _may_comment_on_pulls(request)
    with request.commit() as transaction:
        if request.comment.id < transaction.issue.last_cancel_id:
            transaction.comment(render_reply("cancelled_since"))
            return None
        answered_on = _stored_pull(request, transaction, pull) if is_answered_on_the_pull else transaction.issue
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
    return None


def _read_pull(request: Request, repository: str, number: int) -> PullRequest:
    """Another repository has to be public: the App may see more of it than the person who asks, and those who read."""
    event = request.event
    pull = event.context.github.pulls(repository, event.installation_id).get(number)
    is_public = pull.base.repo is not None and not pull.base.repo.private
    if repository != event.place.repository and not is_public:
        raise Refused("GitHub answered 404: Not Found")
    return pull


def _has_commit(request: Request, repository: str, pull: PullRequest, commit: str) -> bool:
    """Another request's commit, pasted by mistake, must not earn this one its answer."""
    commits = request.event.context.github.pulls(repository, request.event.installation_id).commits
    try:
        return commit == pull.head.sha or commits.compare(commit, pull.head.sha).merge_base == commit
    except Refused:
        return False


def _doubt(request: Request, repository: str, pull: PullRequest) -> Doubt | None:
    """There is none about a commit for which the word was given on this repository before, and not cancelled."""
    event, context = request.event, request.event.context
    earlier = select(Verification.id).filter_by(
        repository=repository, number=pull.number, head=pull.head.sha, doubt=None, cancelled_by=None
    )
    earlier = earlier.join(Verification.asked_on).where(
        Issue.repository == event.place.repository, Verification.comment_id > Issue.last_cancel_id
    )
    with context.database.read() as session:
        if session.scalar(earlier.limit(1)):
            return None
    runs = context.ci_artifacts(repository, event.installation_id).runs_of(pull.head.sha)
    return doubt_about_head(request.comment, pull, runs)


def _may_comment_on_pulls(request: Request) -> bool:
    """A reply that lists no permissions says nothing about them."""
    event = request.event
    if event.issue.pull_request is not None:
        return True  # there is no other place for the answer
    permissions = event.context.github.installation(event.place.repository).permissions
    return not permissions or permissions.get("pull_requests") == "write"


def _stored_pull(request: Request, transaction: IssueTransaction, pull: PullRequest) -> Issue:
    known = {"is_pull": True, "title": pull.title, "url": pull.html_url}
    return stored_issue(transaction.session, request.event.place, pull.number, **known)
