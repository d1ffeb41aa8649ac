"""A delivery about one issue or pull request, while it is handled: what it reads from GitHub, and its single commit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.orm import Session

from repro_runner.records.base import Symptom
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from triagebot.app.engine.budgets import next_try
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import FAULT_ATTEMPTS
from triagebot.app.executors.base import Executor
from triagebot.app.issue.builds import Builds
from triagebot.app.issue.config import CONFIG_PATH, BrokenConfig, RepositoryConfig, load_config
from triagebot.app.issue.threads import read_report, read_thread
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.issue.transaction import state_of as state_of  # the first release has it here
from triagebot.app.issue.whereabouts import IssueLocation, Place, locate, sight, stored_issue, stored_places
from triagebot.github import models
from triagebot.github.errors import Unavailable
from triagebot.github.issues import Issues
from triagebot.jobs import make_job
from triagebot.report import parse
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.database import lock_issue
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, Delivery, Issue, IssueState, Run

_ENDINGS: dict[str, IssueState] = {"deleted": "deleted", "transferred": "transferred"}


class LinkUnavailable(Unavailable):
    """The report may well have its code, behind a link that cannot be fetched just now."""


@dataclass
class IssueEvent:
    context: Context
    executor: Executor
    lease: Lease[Delivery]
    payload: models.Event
    issue: models.GitHubIssue
    """The event's copy, until `refresh`."""
    seen: IssueLocation | None = None
    """What `refresh` found."""
    unavailable: Sequence[str] = ()
    """The links that `thread` passed over."""

    @cached_property
    def place(self) -> Place:
        """As the event has it, until GitHub says otherwise."""
        repository, installation = self.payload.repository, self.payload.installation
        id = installation.id if installation else self.context.github.installation_id(repository.full_name)
        return Place(repository.full_name, repository.id, id, repository.private)

    @property
    def installation_id(self) -> int:
        return self.place.installation_id

    @property
    def api(self) -> Issues:
        return self.place.api(self.context)

    @cached_property
    def config(self) -> RepositoryConfig:
        """A file that cannot be used is read a few times, in case the fault is GitHub's."""
        config = load_config(self.api)
        if not isinstance(config, BrokenConfig):
            return config
        if self.lease.row.attempts < FAULT_ATTEMPTS:
            raise Unavailable(f"{CONFIG_PATH} cannot be used: {config.problem}")
        now = locate(self.context, self.place)
        if now is None or now == self.place:
            return config
        self.place = now
        return load_config(self.api)

    @cached_property
    def known(self) -> Issue | None:
        with self.context.database.read() as session:
            return self._find(session)

    @property
    def code_from(self) -> str | None:
        return self.known.code_from if self.known else None

    @property
    def symptom(self) -> Symptom | None:
        return self.known.symptom if self.known else None

    def refresh(self) -> bool:
        """Deliveries come late and out of order, so GitHub is asked. Returns False, committed, if the issue is gone."""
        self.seen = self._sight()
        self.place, self.issue = self.seen.place, self.seen.issue or self.issue
        if self.seen.state not in OUT_OF_SIGHT:
            return True
        with self.commit():
            return False

    def _sight(self) -> IssueLocation:
        place: Place | None = self.place
        if self._may_be_outdated():
            place = locate(self.context, self.place)
        if place is None:
            return IssueLocation(self.place, "uninstalled")
        seen = sight(self.context, place, self.issue.number)
        if seen.state is None:  # too new to be served, or moved out of sight
            return IssueLocation(seen.place, _ENDINGS.get(self.payload.action))
        return seen

    def _may_be_outdated(self) -> bool:
        """Whether the event's place contradicts the rows, or is days old with no row to hold it against."""
        place = self.place
        with self.context.database.read() as session:
            same = (Issue.repository == place.repository) | (Issue.repository_id == place.repository_id)
            stored = stored_places(session, same)
        if not stored:
            return self.lease.row.source == "catch_up"
        was_taken_out = self.known is not None and self.known.state == "uninstalled"
        return was_taken_out or any(other != place for other in stored)

    def thread(self, issue: models.GitHubIssue, *, until: float = 0, every_link: bool = False) -> Thread:
        """The issue with people's comments, less those that were written or edited after `until`.

        A link that cannot be fetched for now is passed over only if there is code without it, and nobody chose another.
        """
        thread, unavailable = read_thread(self.api, issue, self.config, until=until)
        if unavailable and (every_link or self.code_from or not parse(thread).runnable):
            raise LinkUnavailable(f"{unavailable[0]} cannot be fetched just now")
        self.unavailable = unavailable
        return thread

    def report(self, thread: Thread) -> ReproSpec:
        return read_report(thread, self.code_from, self.unavailable, symptom=self.symptom)

    def builds(self, spec: ReproSpec) -> Builds:
        return Builds(spec, self.config, self.context.builds)

    def job(self, spec: ReproSpec, builds: list[BuildRequest]) -> Job:
        return make_job(spec, builds=builds, device=self.context.device, limits=self.context.settings.limits)

    def queue(self, transaction: IssueTransaction, run: Run, job: Job) -> None:
        transaction.queue(run, job, self.executor.runners(self.config.runners), self.config)

    @contextmanager
    def commit(self) -> Iterator[IssueTransaction]:
        """Ends the delivery, together with all that it led to."""
        place = self.place
        with self.lease.commit() as (session, delivery):
            delivery.state = "done"
            row = self._find(session) or stored_issue(session, place, self.issue.number)
            transaction = IssueTransaction(session, lock_issue(session, row.id))
            if not transaction.issue.updated_at:
                transaction.copy_from(self.issue)
            if self.seen:
                self.seen.record(transaction)
            yield transaction

    def is_stale(self, transaction: IssueTransaction) -> bool:
        """Whether another instance has seen a later copy of the issue."""
        return transaction.is_newer_than(self.issue)

    def come_back_later(self) -> None:
        """Has the repair round bring the delivery again, once the settings can be used."""
        with self.lease.commit() as (_, delivery):
            delivery.repair_at = next_try(self.context.settings, delivery.repairs)

    def _find(self, session: Session) -> Issue | None:
        """By the repository's id, since its name can change, and pass to another."""
        repository, numbered = self.payload.repository, select(Issue).filter_by(number=self.issue.number)
        by_id = session.scalar(numbered.filter_by(repository_id=repository.id)) if repository.id else None
        return by_id or session.scalar(numbered.filter_by(repository=repository.full_name, repository_id=None))
