"""What the App remembers. Times are seconds since the epoch. A change here needs a migration."""

import time
from typing import Literal

from sqlalchemy import BigInteger, Double, ForeignKey, MetaData, String, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from repro_runner.contract import Job, Result
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.columns import Document, Prose
from triagebot.verdict import Verdict

IssueState = Literal["open", "closed", "locked", "deleted", "transferred"]
RunState = Literal["held", "running", "done", "failed", "cancelled"]
ExecutionState = Literal["queued", "starting", "started", "done", "failed", "cancelled"]
PostKind = Literal["comment", "edit", "reaction", "label"]
PostState = Literal["pending", "sent", "withheld", "failed"]
FixState = Literal["awaited", "verified", "refuted", "unclear", "reverted"]

SEARCHES = ("bisect", "sweep", "minimize", "test")
UNDER_WAY: tuple[ExecutionState, ...] = ("starting", "started")
UNFINISHED: tuple[ExecutionState, ...] = ("queued", *UNDER_WAY)


class Base(DeclarativeBase):
    type_annotation_map = {str: Prose, float: Double, Literal: String(20)}
    # Named constraints can be altered later, on SQLite too.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(column_0_label)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )


class Work(Base):
    """A row that the reconcile loop takes a step on, under a lease."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    created_at: Mapped[float] = mapped_column(default=time.time)
    due_at: Mapped[float] = mapped_column(default=0)
    lease: Mapped[str | None]
    lease_until: Mapped[float] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)
    """Steps begun since the last one that succeeded."""
    note: Mapped[str] = mapped_column(default="")
    """Why the row is in its state."""


class Issue(Base):
    __tablename__ = "issues"
    __table_args__ = (UniqueConstraint("repository", "number"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    repository: Mapped[str]
    repository_id: Mapped[int | None] = mapped_column(BigInteger)
    number: Mapped[int]
    installation_id: Mapped[int] = mapped_column(BigInteger)
    private: Mapped[bool] = mapped_column(default=True)
    title: Mapped[str] = mapped_column(default="")
    author: Mapped[str] = mapped_column(default="")
    url: Mapped[str | None]
    state: Mapped[IssueState] = mapped_column(default="open")
    updated_at: Mapped[float] = mapped_column(default=0)
    """GitHub's time for the newest copy that was seen."""
    followed: Mapped[bool] = mapped_column(default=False)
    """It was seen when new, or given a trigger label, so its edits are read too."""
    muted: Mapped[bool] = mapped_column(default=False)
    code_from: Mapped[str | None]
    """The URL of the comment, or of the issue itself, whose code a maintainer chose."""
    verdict_run_id: Mapped[int | None]
    """The run whose verdict stands, unless it was retracted."""
    verdict_post_id: Mapped[int | None]
    """The comment that the bot keeps up to date."""
    watched_for: Mapped[list[str]] = mapped_column(Document(list[str]), default=list)
    """The builds and macOS versions that the watch has dealt with, newest last."""


class Fix(Base):
    """A commit on the default branch that says that it fixes an issue."""

    __tablename__ = "fixes"
    __table_args__ = (UniqueConstraint("issue_id", "sha"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"))
    sha: Mapped[str]
    reverted_by: Mapped[str | None]
    state: Mapped[FixState] = mapped_column(default="awaited")
    """`awaited` until a nightly has run that contains the commit or, once it is reverted, the revert."""
    changed_at: Mapped[float] = mapped_column(default=time.time)
    """When the commit, or its revert, was first seen."""


class Delivery(Work):
    """An event, from the webhook, the catch-up or the poll."""

    __tablename__ = "deliveries"

    guid: Mapped[str] = mapped_column(unique=True)
    source: Mapped[Literal["webhook", "catch_up", "poll"]]
    event: Mapped[str]
    payload: Mapped[str]
    state: Mapped[Literal["pending", "done", "failed"]] = mapped_column(default="pending", index=True)


class Command(Base):
    """A command that has been acted on, however often its comment is delivered."""

    __tablename__ = "commands"
    __table_args__ = (UniqueConstraint("issue_id", "comment_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"))
    comment_id: Mapped[int] = mapped_column(BigInteger)
    author: Mapped[str] = mapped_column(index=True)
    text: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time.time)


class Run(Work):
    """One question about one issue, and its answer."""

    __tablename__ = "runs"

    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"), index=True)
    kind: Mapped[str] = mapped_column(default="repro")
    """`repro`, `watch`, or one of SEARCHES, which get no verdict."""
    priority: Mapped[int]
    """Lower starts first."""
    state: Mapped[RunState] = mapped_column(index=True)
    requested_by: Mapped[str | None]
    """Whose command this answers. That command approved the code with `code_hash`."""
    forced: Mapped[bool] = mapped_column(default=False)
    code_hash: Mapped[str]
    thread: Mapped[Thread] = mapped_column(Document(Thread))
    spec: Mapped[ReproSpec] = mapped_column(Document(ReproSpec))
    verdict: Mapped[Verdict | None] = mapped_column(Document(Verdict))
    verdict_kind: Mapped[str | None]
    finished_at: Mapped[float | None]
    retracted_by: Mapped[str | None]
    retraction: Mapped[str | None]
    progress_post_id: Mapped[int | None]
    """A search's comment on its progress, for as long as that has to be kept up to date."""

    issue: Mapped[Issue] = relationship(lazy="joined", innerjoin=True)
    executions: Mapped[list["Execution"]] = relationship(back_populates="run", order_by="Execution.id")


class Execution(Work):
    """A run's Job on one machine."""

    __tablename__ = "executions"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), index=True)
    job_id: Mapped[str] = mapped_column(unique=True)
    job: Mapped[Job] = mapped_column(Document(Job))
    runner: Mapped[str]
    """The runner's labels, joined by commas."""
    extra_packages: Mapped[list[str]] = mapped_column(Document(list[str]))
    state: Mapped[ExecutionState] = mapped_column(default="queued", index=True)
    host: Mapped[str | None]
    """The instance on whose own machine the job runs."""
    handle: Mapped[str | None]
    """The executor's name for the job, such as a workflow run's id."""
    starts: Mapped[int] = mapped_column(default=0)
    started_at: Mapped[float | None]
    """Written before the job is handed over, so that a crash cannot hide that it was."""
    running_at: Mapped[float | None]
    stopped_at: Mapped[float | None]
    """When a search was told to stop. It is then still collected, for what it has found."""
    finished_at: Mapped[float | None]
    result: Mapped[Result | None] = mapped_column(Document(Result))
    """A search may have one while it runs."""
    logs: Mapped[dict[str, str] | None] = mapped_column(Document(dict[str, str]), deferred=True)

    run: Mapped[Run] = relationship(back_populates="executions")


class Post(Work):
    """Something to write on an issue. It is stored with the decision to write it, and sent in order."""

    __tablename__ = "posts"

    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"), index=True)
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id"))
    kind: Mapped[PostKind]
    body: Mapped[str]
    """The Markdown, the reaction's name, or the verdict whose label to set."""
    asked: Mapped[bool]
    when_closed: Mapped[bool] = mapped_column(default=False)
    """It is about the commit that closed the issue, so it is sent all the same."""
    state: Mapped[PostState] = mapped_column(default="pending", index=True)
    marker: Mapped[str | None]
    """A random word hidden in the comment, by which it is found after a lost answer. An edit has its comment's."""
    sends: Mapped[int] = mapped_column(default=0)
    sent_at: Mapped[float | None]
    """Written before the request, so that a crash cannot hide that it was sent."""
    comment_id: Mapped[int | None] = mapped_column(BigInteger)

    issue: Mapped[Issue] = relationship(lazy="joined", innerjoin=True)


class Chore(Work):
    """Recurring work, which one instance does for all."""

    __tablename__ = "chores"

    name: Mapped[str] = mapped_column(unique=True)
    cursor: Mapped[float | None]
    """When its last complete round began."""
