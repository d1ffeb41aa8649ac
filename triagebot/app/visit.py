"""One delivery's visit to an issue: what it reads from GitHub, and its single commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.orm import Session

from repro_runner.contract import BuildRequest, Job
from triagebot.app.builds import Builds
from triagebot.app.case import Case
from triagebot.app.config import RepositoryConfig, load_config
from triagebot.app.context import Context
from triagebot.app.executors.base import Executor
from triagebot.app.marker import is_marked
from triagebot.github import models
from triagebot.github.errors import Gone, Moved, NotFound
from triagebot.github.issues import Issues
from triagebot.jobs import make_job
from triagebot.report import parse
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Comment, Thread
from triagebot.sources import with_attachments
from triagebot.store.database import insert_once, lock_issue
from triagebot.store.leases import Lease
from triagebot.store.tables import Delivery, Issue, IssueState, Run

_MPS_LABEL = "module: mps"  # the one that the parser knows


@dataclass
class Visit:
    context: Context
    executor: Executor
    lease: Lease[Delivery]
    event: models.Event
    issue: models.Issue
    """The event's copy, until `refresh`."""

    @cached_property
    def installation_id(self) -> int:
        installation = self.event.installation
        return installation.id if installation else self.context.github.installation_id(self.event.repository.full_name)

    @cached_property
    def api(self) -> Issues:
        return self.context.github.issues(self.event.repository.full_name, self.installation_id)

    @cached_property
    def config(self) -> RepositoryConfig:
        return load_config(self.api)

    @cached_property
    def known(self) -> Issue | None:
        with self.context.database.read() as session:
            return self._find(session)

    @property
    def code_from(self) -> str | None:
        return self.known.code_from if self.known else None

    def refresh(self) -> bool:
        """Deliveries come late and out of order, so GitHub is asked. Returns False, committed, if the issue is gone."""
        state: IssueState | None = None
        try:
            self.issue = self.api.get(self.issue.number)
        except Gone:
            state = "deleted"
        except Moved:
            state = "transferred"
        except NotFound:  # too new to be served, or moved out of sight
            state = _ENDINGS.get(self.event.action)
        if state:
            with self.commit() as case:
                case.set_state(state)
        return state is None

    def thread(self, issue: models.Issue, *, until: float = 0) -> Thread:
        """The issue with people's comments, less those that were written or edited after `until`."""
        comments = [
            Comment(body=comment.body, author=comment.user.login, url=self._url_of(comment))
            for comment in self.api.comments(issue.number)
            if not (comment.user.is_bot or is_marked(comment.body) or 0 < until < comment.updated_at)
        ]
        labels = {*issue.labels, *([_MPS_LABEL] if self.config.is_triggered_by(issue.labels) else [])}
        thread = Thread(
            title=issue.title,
            body=issue.body,
            author=issue.user.login,
            url=issue.html_url,
            labels=sorted(labels),
            comments=comments,
        )
        return with_attachments(thread)

    def builds(self, spec: ReproSpec) -> Builds:
        return Builds(spec, self.config, self.context.builds)

    def job(self, spec: ReproSpec, builds: list[BuildRequest]) -> Job:
        return make_job(spec, builds=builds, device=self.context.device, limits=self.context.settings.limits)

    def queue(self, case: Case, run: Run, job: Job) -> None:
        case.queue(run, job, self.executor.runners(self.config.runners), self.config)

    @contextmanager
    def commit(self) -> Iterator[Case]:
        """Ends the delivery, together with all that it led to."""
        installation_id = self.installation_id
        with self.lease.commit() as (session, delivery):
            delivery.state = "done"
            if (found := self._find(session)) is None:
                name, number = self.event.repository.full_name, self.issue.number
                insert_once(session, Issue, repository=name, number=number, installation_id=installation_id)
                found = session.scalars(select(Issue).filter_by(repository=name, number=number)).one()
            case = Case(session, lock_issue(session, found.id))
            if not self.is_stale(case):
                self._copy_to(case.issue, installation_id)
            yield case

    def is_stale(self, case: Case) -> bool:
        """Another instance has seen a newer copy of the issue."""
        return self.issue.updated_at < case.issue.updated_at

    def _copy_to(self, row: Issue, installation_id: int) -> None:
        issue, repository = self.issue, self.event.repository
        row.repository, row.repository_id, row.private = repository.full_name, repository.id, repository.private
        row.installation_id, row.updated_at = installation_id, issue.updated_at
        row.title, row.author, row.url = issue.title, issue.user.login, issue.html_url
        row.state = state_of(issue)

    def _find(self, session: Session) -> Issue | None:
        repository, numbered = self.event.repository, select(Issue).filter_by(number=self.issue.number)
        found = session.scalar(numbered.filter_by(repository=repository.full_name))
        if found is None and repository.id:  # it may have been renamed
            return session.scalar(numbered.filter_by(repository_id=repository.id))
        return found

    def _url_of(self, comment: models.Comment) -> str:
        return comment.html_url or f"{self.issue.html_url}#issuecomment-{comment.id}"


_ENDINGS: dict[str, IssueState] = {"deleted": "deleted", "transferred": "transferred"}


def read_report(thread: Thread, code_from: str | None) -> ReproSpec:
    """`code_from` is a maintainer's choice: the URL of a comment, which may be gone by now, or of the issue itself."""
    if code_from and code_from == thread.url:
        return parse(thread.model_copy(update={"comments": []}))
    return parse(thread, code_from=code_from if any(comment.url == code_from for comment in thread.comments) else None)


def state_of(issue: models.Issue) -> IssueState:
    if issue.locked:
        return "locked"
    return "open" if issue.state == "open" else "closed"
