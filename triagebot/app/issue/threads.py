"""An issue's thread as GitHub has it now, and what it adds to a report that was read earlier."""

from collections.abc import Sequence

from repro_runner.records.base import MAX_FURTHER_CASES, Symptom
from triagebot.app.issue.config import RepositoryConfig
from triagebot.app.issue.marker import is_marked
from triagebot.app.issue.screen import code_hash
from triagebot.errors import BadInput
from triagebot.github import models
from triagebot.github.issues import Issues
from triagebot.report import parse
from triagebot.report.spec import OmittedCase, ReportedCase, ReproSpec
from triagebot.report.thread import Comment, Thread
from triagebot.sources.attachments import fetch_attachments
from triagebot.store.tables import Issue

_MPS_LABEL = "module: mps"  # the one that the parser knows
UNREAD_LINK = OmittedCase(label="the code behind a link", reason="it could not be fetched")
_NEWER_CODE = "the report's code as it reads now"


def read_thread(
    api: Issues, issue: models.GitHubIssue, config: RepositoryConfig, *, until: float = 0
) -> tuple[Thread, list[str]]:
    """The issue with people's comments, and the links that cannot be fetched for now.

    Comments that were written or edited after `until` are left out.
    """
    comments = [
        Comment(body=comment.body, author=comment.user.login, url=_url_of(comment, issue))
        for comment in api.comments(issue.number, expected=issue.comments > 0)
        if not (comment.user.is_bot or is_marked(comment.body) or 0 < until < comment.updated_at)
    ]
    labels = {*issue.labels, *([_MPS_LABEL] if config.is_triggered_by(issue.labels) else [])}
    thread = Thread(
        title=issue.title,
        body=issue.body,
        author=issue.user.login,
        url=issue.html_url,
        labels=sorted(labels),
        comments=comments,
    )
    return fetch_attachments(thread)


def read_report(
    thread: Thread, code_from: str | None, unavailable: Sequence[str] = (), *, symptom: Symptom | None = None
) -> ReproSpec:
    """Reads the thread with a maintainer's choices, which are `symptom` and `code_from`.

    The second is the URL of a comment, which may be gone by now, or of the issue itself.
    Links that are `unavailable` are named as not run, since one may hold a program that still fails.
    """
    is_there = code_from in (thread.url, *(comment.url for comment in thread.comments))
    spec = parse(thread, code_from=code_from if is_there else None, symptom=symptom)
    if not unavailable:
        return spec
    return spec.model_copy(update={"omitted_cases": [*spec.omitted_cases, UNREAD_LINK]})


def latest_report(api: Issues, issue: models.GitHubIssue, config: RepositoryConfig, row: Issue) -> ReproSpec:
    """A thread that cannot be read, as one that has grown too large, is named as not run."""
    try:
        thread, unavailable = read_thread(api, issue, config)
        return read_report(thread, row.code_from, unavailable, symptom=row.symptom)
    except BadInput:
        return ReproSpec(omitted_cases=[OmittedCase(label="any newer code", reason="the thread cannot be read")])


def with_latest_cases(spec: ReproSpec, latest: ReproSpec) -> ReproSpec:
    """The first program stays, so that runs can be compared. Every other program of `latest` becomes a case.

    A rerun needs this because not every comment prompts a run: the issue may have been closed or muted at the time.
    """
    found = list(zip(latest.cases, latest.programs()[1:], strict=False))  # its alternatives come last, and are no cases
    if latest.runnable and latest.symptom and not latest.test:
        fields = latest.model_dump(include=set(ReportedCase.model_fields)) | {"label": _NEWER_CODE, "url": None}
        found.insert(0, (ReportedCase.model_validate(fields), latest))
    cases = [case for case, program in found if code_hash(program) != code_hash(spec)]
    reason = f"at most {MAX_FURTHER_CASES} further programs are run"
    over_the_cap = [OmittedCase(label=case.label, reason=reason) for case in cases[MAX_FURTHER_CASES:]]
    omitted = [*over_the_cap, *latest.omitted_cases]
    return spec.model_copy(update={"cases": cases[:MAX_FURTHER_CASES], "omitted_cases": omitted})


def _url_of(comment: models.GitHubComment, issue: models.GitHubIssue) -> str:
    return comment.html_url or f"{issue.html_url}#issuecomment-{comment.id}"
