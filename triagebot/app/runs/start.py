"""The one way to start a run, and the rules by which code that nobody has approved waits."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import DAY
from triagebot.app.issue.config import BrokenConfig, RepositoryConfig
from triagebot.app.issue.screen import code_hash, objections
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.errors import TriageError
from triagebot.jobs import make_job
from triagebot.report.spec import OmittedCase, ReproSpec
from triagebot.report.thread import Thread
from triagebot.settings import Settings
from triagebot.store.tables import VERDICT_KINDS, Execution, Issue, Run, RunState
from triagebot.verdict import verdict_without_running

# People's commands come first, then new reports, then the watch's reruns.
COMMAND_PRIORITY = 10
REPORT_PRIORITY = 20
WATCH_PRIORITY = 30
WAITING = "it waits for a maintainer to read it and comment /repro"


class Held(TriageError):
    """The run may not start without a maintainer's command."""


class HeldForNow(Held):
    """The reason passes by itself, or once the settings are mended."""


@dataclass(frozen=True)
class Question:
    """What a run is to answer, and who asks."""

    kind: str
    thread: Thread
    spec: ReproSpec
    job_for: Callable[[ReproSpec], Job]
    """It is given `spec` without the cases that have to wait, and only if the answer takes a machine."""
    requested_by: str | None = None
    comment_id: int | None = None
    forced: bool = True
    """It runs even if it does not seem to be about the device."""
    is_approved: bool = False
    """Whoever asks has read the code, so it is not screened."""
    is_new_report: bool = False
    """The daily limits apply."""
    machine: str | None = None
    """In place of all the repository's machines."""


def start_run(context: Context, transaction: IssueTransaction, config: RepositoryConfig, question: Question) -> Run:
    """Stores a run, with a job for each machine unless the report alone gives the verdict.

    Raises Held, having stored nothing, if the settings are broken, if the code fails the screen and is not approved,
    or if a new report names a test or is over a daily limit.
    """
    if isinstance(config, BrokenConfig):
        raise HeldForNow(config.reason)
    spec = question.spec
    if question.is_new_report and spec.test:
        raise Held(f"a {'disabled' if spec.test.is_disabled else 'named'} test runs only on a command")
    if question.kind in VERDICT_KINDS and verdict_without_running(spec, forced=question.forced):
        return add_run(transaction, question, spec, "running")
    if not question.is_approved:
        if found := open_objections(transaction, spec, config):
            raise Held("; ".join(found[:5]))
        spec = without_waiting_cases(transaction, spec, config)
    if question.is_new_report:
        _keep_to_daily_limits(context.settings, transaction)
    job = question.job_for(spec)
    run = add_run(transaction, question, spec, "running")
    for machine in [question.machine] if question.machine else config.machines(context.settings):
        own = job.model_copy(update={"id": f"issue-{transaction.issue.number}-{secrets.token_hex(6)}"})
        execution = Execution(run=run, job_id=own.id, job=own, runner=machine, extra_packages=config.extra_packages)
        transaction.session.add(execution)
    return run


def add_run(transaction: IssueTransaction, question: Question, spec: ReproSpec, state: RunState) -> Run:
    """Stores a run's row alone."""
    priority = REPORT_PRIORITY
    if question.requested_by:
        priority = COMMAND_PRIORITY
    elif question.kind == "watch":
        priority = WATCH_PRIORITY
    run = Run(
        issue=transaction.issue,
        state=state,
        kind=question.kind,
        priority=priority,
        requested_by=question.requested_by,
        comment_id=question.comment_id,
        forced=question.forced,
        thread=question.thread,
        spec=spec,
        code_hash=code_hash(spec),
    )
    transaction.session.add(run)
    return run


def on_builds(context: Context, choose: Callable[[], Sequence[BuildRequest]]) -> Callable[[ReproSpec], Job]:
    """Returns a Question's `job_for` that runs the report on the builds which `choose` gives."""

    def job_for(spec: ReproSpec) -> Job:
        return make_job(spec, builds=list(choose()), device=context.device, limits=context.settings.limits)

    return job_for


def open_objections(transaction: IssueTransaction, program: ReproSpec, config: RepositoryConfig) -> list[str]:
    """Returns what the screen holds against this one program, unless a command has approved it."""
    found = objections(program, config.extra_packages)
    return [] if not found or transaction.is_approved(program) else found


def without_waiting_cases(transaction: IssueTransaction, spec: ReproSpec, config: RepositoryConfig) -> ReproSpec:
    """Names each further case that has to wait as not run. It holds up no other, since anyone may comment."""
    allowed, waiting = [], []
    for further, program in zip([*spec.cases, *spec.alternatives], spec.programs()[1:], strict=True):
        if open_objections(transaction, program, config):
            waiting.append(OmittedCase(label=further.label, reason=WAITING))
        else:
            allowed.append(further)
    changes = {
        "cases": [case for case in spec.cases if case in allowed],
        "alternatives": [alternative for alternative in spec.alternatives if alternative in allowed],
        "omitted_cases": [*waiting, *spec.omitted_cases],
    }
    return spec.model_copy(update=changes)


def _keep_to_daily_limits(settings: Settings, transaction: IssueTransaction) -> None:
    today = select(func.count()).select_from(Run).join(Issue).where(Run.kind == "repro", Run.retry_of.is_(None))
    today = today.where(Run.requested_by.is_(None), Run.created_at > time.time() - DAY, Run.executions.any())
    by_the_author = today.where(Issue.author == transaction.issue.author)
    if transaction.session.scalars(by_the_author).one() >= settings.runs_per_author:
        raise HeldForNow(f"the author has had {settings.runs_per_author} runs in a day")
    if transaction.session.scalars(today).one() >= settings.runs_per_day:
        raise HeldForNow(f"there have been {settings.runs_per_day} runs in a day")
