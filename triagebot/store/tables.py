"""What the App remembers. Times are seconds since the epoch. A change here needs a migration."""

import time
from typing import Any, Literal

from sqlalchemy import BigInteger, Double, ForeignKey, Index, MetaData, String, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from repro_runner.records.base import Symptom
from repro_runner.records.job import Job
from repro_runner.records.requests import SEARCH_REQUESTS
from repro_runner.records.result import Result
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.columns import JsonColumn, Packed, Prose
from triagebot.store.sharing import cut_results, with_results
from triagebot.verdict import Verdict

IssueState = Literal["open", "closed", "locked", "deleted", "transferred", "uninstalled"]
RunState = Literal["held", "running", "done", "failed", "cancelled"]
ExecutionState = Literal["queued", "starting", "started", "done", "failed", "cancelled"]
PostKind = Literal["comment", "edit", "reaction", "label"]
PostState = Literal["pending", "sent", "withheld", "failed"]
VerificationState = Literal["pending", "waiting", "running", "done", "declined", "failed", "cancelled"]
Doubt = Literal["changed", "no_ci"]
FixState = Literal["awaited", "verified", "refuted", "unclear", "reverted"]

# The App cannot see such an issue, so it runs nothing for it, posts nothing on it and does not show it in public.
# `uninstalled` is one whose repository was taken out of the App.
OUT_OF_SIGHT: tuple[IssueState, ...] = ("deleted", "transferred", "uninstalled")
SEARCHES = tuple(SEARCH_REQUESTS)
VERDICT_KINDS = ("repro", "watch")  # no other kind of run may become an issue's verdict
PULL_KINDS = ("pull", "pull_tests")  # an issue's programs, and a pull request's own tests, on that request's wheels
CI_KINDS = (*PULL_KINDS, "narrowing")  # all that run CI's wheels; the last continues a bisection among commits
RETRIED_KINDS = (*VERDICT_KINDS, *PULL_KINDS)  # a search is never repeated, since it can take hours
UNDECIDED: tuple[VerificationState, ...] = ("pending", "waiting", "running")
MOST_MACHINES = 8  # of one run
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
    faults: Mapped[int] = mapped_column(default=0)
    """Those of them that failed for a reason which no outage explains."""
    note: Mapped[str] = mapped_column(default="")
    """Why the row is in its state."""


class Retryable:
    """A row that may end without having done its work. Its issue's upkeep then takes it up again."""

    retry_at: Mapped[float | None] = mapped_column(index=True)
    """From when on it is to be tried again. None if nothing is owed, or it has used up its tries."""
    retries: Mapped[int] = mapped_column(default=0)
    """How often it has been tried again."""


class Issue(Work):
    """An issue, or a pull request on which a command was written. GitHub numbers and comments on both alike."""

    __tablename__ = "issues"
    __table_args__ = (UniqueConstraint("repository", "number"),)

    repository: Mapped[str]
    repository_id: Mapped[int | None] = mapped_column(BigInteger)
    number: Mapped[int]
    installation_id: Mapped[int] = mapped_column(BigInteger)
    is_pull: Mapped[bool] = mapped_column(default=False)
    private: Mapped[bool] = mapped_column(default=True)
    visibility_at: Mapped[float] = mapped_column(default=0)
    """When GitHub last listed its repository, and so said whether that is private. 0 once it is taken out."""
    title: Mapped[str] = mapped_column(default="")
    author: Mapped[str] = mapped_column(default="")
    url: Mapped[str | None]
    state: Mapped[IssueState] = mapped_column(default="open")
    updated_at: Mapped[float] = mapped_column(default=0)
    """GitHub's time for the newest copy that was seen."""
    checked_at: Mapped[float] = mapped_column(default=0)
    """When GitHub was last asked for it."""
    prompted_at: Mapped[float | None] = mapped_column(index=True)
    """Since when it has been waiting for its upkeep. None if it is not."""
    report_pending: Mapped[bool] = mapped_column(default=False)
    """Its report is new or may have changed, and has yet to be run or found to need no run."""
    rerun_pending: Mapped[bool] = mapped_column(default=False)
    """The watch has chosen it for a rerun, which has yet to be started."""
    followed: Mapped[bool] = mapped_column(default=False)
    """It was seen when new, given a trigger label or run by a command, so its edits are read too."""
    muted: Mapped[bool] = mapped_column(default=False)
    last_mute_id: Mapped[int] = mapped_column(BigInteger, default=0)
    """The comment that last muted or unmuted it. Comments' ids give their order, whatever the order of delivery."""
    last_cancel_id: Mapped[int] = mapped_column(BigInteger, default=0)
    """The newest comment that cancelled its runs."""
    labels_added: Mapped[list[str]] = mapped_column(JsonColumn(list[str]), default=list)
    """The labels that the bot put on, which are the only ones that it may take off."""
    code_from: Mapped[str | None]
    """The URL of the comment, or of the issue itself, whose code a maintainer chose."""
    symptom: Mapped[Symptom | None]
    """The symptom that a maintainer gave, in place of the one that the parser reads."""
    last_symptom_id: Mapped[int] = mapped_column(BigInteger, default=0)
    """The comment that last gave the symptom, or left it to the parser again."""
    verdict_run_id: Mapped[int | None]
    """The run whose verdict stands, unless it was retracted."""
    verdict_post_id: Mapped[int | None]
    """The comment that the bot keeps up to date."""
    watched_for: Mapped[list[str]] = mapped_column(JsonColumn(list[str]), default=list)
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


class HandledCommand(Base):
    """A command that has been acted on, however often its comment is delivered."""

    __tablename__ = "commands"
    __table_args__ = (UniqueConstraint("issue_id", "comment_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"))
    comment_id: Mapped[int] = mapped_column(BigInteger)
    author: Mapped[str] = mapped_column(index=True)
    text: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time.time)


class Verification(Work):
    """A maintainer's command to check one commit of a pull request. It leads to a Run under each issue concerned."""

    __tablename__ = "verifications"

    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"), index=True)
    """Where the answer goes: the pull request, or the issue that asked if the App cannot comment on the request."""
    asked_on_id: Mapped[int] = mapped_column(ForeignKey("issues.id"))
    """The pull request or issue on which the command was written."""
    requested_by: Mapped[str]
    comment_id: Mapped[int] = mapped_column(BigInteger)
    repository: Mapped[str]
    number: Mapped[int]
    head: Mapped[str]
    """The commit to check. No other commit of the pull request runs under this row."""
    doubt: Mapped[Doubt | None]
    """Why the command may not have meant `head`. With a doubt, nothing runs."""
    newer_head: Mapped[str | None]
    """The pull request's head when it was last read, if that was not `head`."""
    issue_numbers: Mapped[list[int]] = mapped_column(JsonColumn(list[int]), default=list)
    """The issues that it is to be checked against, once they are known."""
    base: Mapped[str | None]
    """The commit on the default branch that `head` is compared with."""
    state: Mapped[VerificationState] = mapped_column(default="pending", index=True)
    """`waiting` for a wheel or for another try, and `declined` if there was nothing that could be run."""
    cancelled_by: Mapped[str | None]
    plan: Mapped[str | None]
    """Its wheels, tests and issues as JSON, from when its runs are started."""
    answer: Mapped[str | None] = mapped_column(Packed(str))
    """The results as Markdown, which stay in the comment until another commit's replace them."""

    issue: Mapped[Issue] = relationship(foreign_keys=issue_id, lazy="joined", innerjoin=True)
    asked_on: Mapped[Issue] = relationship(foreign_keys=asked_on_id, lazy="joined", innerjoin=True)


class Run(Retryable, Work):
    """One question about one issue, and its answer."""

    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_kind", "kind", "created_at"),)

    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"), index=True)
    kind: Mapped[str] = mapped_column(default="repro")
    """One of VERDICT_KINDS, SEARCHES or CI_KINDS."""
    priority: Mapped[int]
    """Lower starts first."""
    state: Mapped[RunState] = mapped_column(index=True)
    requested_by: Mapped[str | None]
    """Whose command this answers. That command approved the code with `code_hash`."""
    comment_id: Mapped[int | None] = mapped_column(BigInteger)
    """That command's comment."""
    retry_of: Mapped[int | None]
    """The run that first asked this question, if this one asks it again or narrows its answer."""
    forced: Mapped[bool] = mapped_column(default=False)
    code_hash: Mapped[str]
    thread: Mapped[Thread] = mapped_column(Packed(Thread))
    spec: Mapped[ReproSpec] = mapped_column(JsonColumn(ReproSpec))
    _verdict: Mapped[dict[str, Any] | None] = mapped_column("verdict", Packed(dict[str, Any]))
    verdict_kind: Mapped[str | None]
    finished_at: Mapped[float | None]
    retracted_by: Mapped[str | None]
    retraction: Mapped[str | None]
    verification_id: Mapped[int | None] = mapped_column(index=True)
    pull_answer: Mapped[str | None]
    """Whether the pull request `fixes` the issue, `does_not_fix` it, or the bot `cannot_tell`."""
    commit_range: Mapped[str | None] = mapped_column(Packed(str))
    """Of a bisection: the commits between its two nightlies, as JSON. Empty if it cannot be narrowed to them."""

    issue: Mapped[Issue] = relationship(lazy="joined", innerjoin=True)
    verification: Mapped[Verification | None] = relationship(
        primaryjoin="foreign(Run.verification_id) == Verification.id"
    )
    executions: Mapped[list["Execution"]] = relationship(back_populates="run", order_by="Execution.id", lazy="selectin")

    @property
    def verdict(self) -> Verdict | None:
        """It is stored without the Results that the run's executions hold."""
        if self._verdict is None:
            return None
        return Verdict.model_validate(with_results(self._verdict, self._results()))

    @verdict.setter
    def verdict(self, verdict: Verdict | None) -> None:
        results = {id: result.model_dump(mode="json") for id, result in self._results().items()}
        self._verdict = None if verdict is None else cut_results(verdict.model_dump(mode="json"), results)

    def _results(self) -> dict[str, Result]:
        return {execution.job_id: execution.result for execution in self.executions if execution.result}


class Execution(Work):
    """A run's Job on one machine."""

    __tablename__ = "executions"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), index=True)
    job_id: Mapped[str] = mapped_column(unique=True)
    job: Mapped[Job] = mapped_column(Packed(Job))
    runner: Mapped[str]
    """The runner's labels, joined by commas."""
    extra_packages: Mapped[list[str]] = mapped_column(JsonColumn(list[str]))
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
    result: Mapped[Result | None] = mapped_column(Packed(Result))
    """A search may have one while it runs."""
    logs: Mapped[dict[str, str] | None] = mapped_column(Packed(dict[str, str]), deferred=True)
    logs_expired: Mapped[bool] = mapped_column(default=False)
    """It had logs, which were dropped after `log_days`."""
    unserved: Mapped[bool] = mapped_column(default=False)
    """It failed before any machine took it."""

    run: Mapped[Run] = relationship(back_populates="executions")


class Post(Retryable, Work):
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
    """`failed` if GitHub refused it, and `withheld` if it was not to be sent. `note` has the reason."""
    topic: Mapped[str | None]
    """What a comment that the bot keeps up to date is about. An edit has its comment's."""
    marker: Mapped[str | None]
    """A random word hidden in the comment, by which it is found after a lost answer. An edit has its comment's."""
    sends: Mapped[int] = mapped_column(default=0)
    sent_at: Mapped[float | None]
    """Written before the request, so that a crash cannot hide that it was sent."""
    comment_id: Mapped[int | None] = mapped_column(BigInteger)

    issue: Mapped[Issue] = relationship(lazy="joined", innerjoin=True)


class RecurringTask(Work):
    """Recurring work, which one instance does for all."""

    __tablename__ = "chores"  # its name in the first release

    name: Mapped[str] = mapped_column(unique=True)
    cursor: Mapped[float | None]
    """Up to when its work is done, which is mostly the start of its last complete round."""
