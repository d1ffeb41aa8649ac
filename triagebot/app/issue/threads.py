"""An issue's thread as GitHub has it now, and what it adds to a report that was read earlier."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from repro_runner.records.base import MAX_FURTHER_CASES, Symptom
from triagebot.app.engine.context import Context
from triagebot.app.issue.builds import Builds
from triagebot.app.issue.config import RepositoryConfig, load_config
from triagebot.app.issue.replies import is_marked
from triagebot.app.issue.screen import code_hash
from triagebot.errors import BadInput
from triagebot.github import models
from triagebot.github.errors import Unavailable
from triagebot.github.issues import Issues
from triagebot.report import parse
from triagebot.report.spec import OmittedCase, ReportedCase, ReproSpec
from triagebot.report.thread import Comment, Thread
from triagebot.sources.attachments import fetch_attachments
from triagebot.store.tables import Issue

_MPS_LABEL = "module: mps"  # the one that the parser knows
UNREAD_LINK = OmittedCase(label="the code behind a link", reason="it could not be fetched")
_NEWER_CODE = "the report's code as it reads now"


class LinkUnavailable(Unavailable):
    """The report may well have its code, behind a link that cannot be fetched just now."""


@dataclass(frozen=True)
class FetchedThread:
    thread: Thread
    unavailable: Sequence[str]
    """The links that cannot be fetched for now."""

    def report(self, code_from: str | None, symptom: Symptom | None) -> ReproSpec:
        """Reads the thread with a maintainer's choices.

        `code_from` is the URL of a comment, which may be gone by now, or of the issue itself. A link that is
        unavailable is named as not run, since it may hold a program that still fails.
        """
        is_there = code_from in (self.thread.url, *(comment.url for comment in self.thread.comments))
        spec = parse(self.thread, code_from=code_from if is_there else None, symptom=symptom)
        if not self.unavailable:
            return spec
        return spec.model_copy(update={"omitted_cases": [*spec.omitted_cases, UNREAD_LINK]})


@dataclass
class LiveIssue:
    """An issue that GitHub has just been asked for. It reads the rest as that is needed, and so before a commit."""

    context: Context
    row: Issue
    issue: models.GitHubIssue

    @property
    def api(self) -> Issues:
        return self.context.issues_of(self.row)

    @cached_property
    def config(self) -> RepositoryConfig:
        return load_config(self.api)

    def builds(self, spec: ReproSpec) -> Builds:
        return Builds(spec, self.config, self.context.builds)

    def fetch_thread(self, as_of: models.GitHubIssue | None = None, until: float = 0) -> FetchedThread:
        """Fetches people's comments, less those that were written or edited after `until`, and the linked code."""
        issue = as_of or self.issue
        comments = [
            Comment(body=comment.body, author=comment.user.login, url=_url_of(comment, issue))
            for comment in self.api.comments(issue.number, expected=issue.comments > 0)
            if not (comment.user.is_bot or is_marked(comment.body) or 0 < until < comment.updated_at)
        ]
        labels = set(issue.labels)
        if self.config.is_triggered_by(issue.labels):
            labels.add(_MPS_LABEL)
        thread = Thread(
            title=issue.title,
            body=issue.body,
            author=issue.user.login,
            url=issue.html_url,
            labels=sorted(labels),
            comments=comments,
        )
        return FetchedThread(*fetch_attachments(thread, self.context.github.http))

    def require_links(self, fetched: FetchedThread, *, every_link: bool = False) -> FetchedThread:
        """Raises LinkUnavailable unless there is code without the missing links, and nobody chose a comment's."""
        if fetched.unavailable and (every_link or self.row.code_from or not parse(fetched.thread).runnable):
            raise LinkUnavailable(f"{fetched.unavailable[0]} cannot be fetched just now")
        return fetched

    def report_in(self, fetched: FetchedThread) -> ReproSpec:
        return fetched.report(self.row.code_from, self.row.symptom)

    @cached_property
    def latest_report(self) -> ReproSpec:
        """The report as it reads now. A thread that cannot be read, as one that is too large, is named as not run."""
        try:
            return self.report_in(self.fetch_thread())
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
