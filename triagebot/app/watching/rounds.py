"""A round of the watch: reads new commits, then queues a rerun of each issue that has something new to meet."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from sqlalchemy import Select, func, or_, select
from sqlalchemy.orm import Session, aliased

from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from triagebot.app.engine.context import Context
from triagebot.app.executors.base import Executor
from triagebot.app.issue.approval import open_objections, without_waiting_cases
from triagebot.app.issue.builds import Builds
from triagebot.app.issue.config import BrokenConfig, RepositoryConfig, load_config
from triagebot.app.issue.threads import latest_report, with_latest_cases
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.issue.whereabouts import Place, sight
from triagebot.app.watching.channels import Channels
from triagebot.app.watching.fixes import is_awaited, record_fixes
from triagebot.errors import BadInput
from triagebot.github.errors import Refused
from triagebot.jobs import CHANNELS, make_job
from triagebot.report.spec import ReproSpec
from triagebot.store.database import lock_issue
from triagebot.store.tables import OUT_OF_SIGHT, VERDICT_KINDS, Delivery, Execution, Fix, Issue, Post, Run
from triagebot.verdict import FIXED, History

log = structlog.get_logger()

DAY = 24 * 3600
COMMIT_OVERLAP = DAY  # a commit is listed by its own date, which is earlier than its push
WATCHED = ("reproducible", "regressed", "partly_fixed", "improved", "changed")
# Enough that Macs which share their labels but not their macOS do not look new by turns.
REMEMBERED_CONDITIONS = 100
_PAUSE_SECONDS, _MOST_PAUSES = 0.1, 10


def watch(executor: Executor, wheels: Path | None, context: Context, last: float | None) -> None:
    _read_commits(context, (last or time.time()) - COMMIT_OVERLAP)
    round = _WatchRound(context, executor, Channels(context.settings, wheels))
    with context.database.read() as session:
        candidates = [] if round.is_spent(session) else session.scalars(_in_turn(_candidates())).all()
    for issue in candidates:
        try:
            if context.settings.watches(issue.repository):
                round.consider(issue)
        except (BadInput, Refused) as error:
            log.warning("watch_failed", issue=issue.url, error=str(error))
        if round.has_spent_the_budget:
            return


def _read_commits(context: Context, since: float) -> None:
    judged = select(Issue.repository, func.max(Issue.installation_id)).where(Issue.verdict_run_id.is_not(None))
    judged = judged.where(Issue.state.not_in(OUT_OF_SIGHT))
    with context.database.read() as session:
        repositories = session.execute(judged.group_by(Issue.repository)).all()
    for repository, installation_id in repositories:
        try:
            if context.settings.watches(repository):
                commits = context.github.commits(repository, installation_id).since(since)
                record_fixes(context.database, repository, commits)
        except Refused as refusal:
            log.warning("repository_unreadable", repository=repository, error=str(refusal))


def _candidates() -> Select[Issue]:
    fixes = select(Fix.id).where(Fix.issue_id == Issue.id, is_awaited())
    has_fix, has_revert = (fixes.where(Fix.reverted_by.is_(None)), fixes.where(Fix.reverted_by.is_not(None)))
    other = aliased(Run)
    busy = select(other.issue_id).where(other.state == "running", other.kind.in_(VERDICT_KINDS))
    is_unfixed = Run.verdict_kind.in_(WATCHED) & ((Issue.state == "open") | has_fix.exists())
    is_in_doubt = Run.verdict_kind.in_(FIXED) & has_revert.exists()
    return (
        select(Issue)
        .join(Run, Run.id == Issue.verdict_run_id)
        .where(is_unfixed | is_in_doubt, Issue.state.in_(("open", "closed")), ~Issue.muted, Run.retracted_by.is_(None))
        .where(Issue.id.not_in(busy))
    )


def _in_turn(candidates: Select[Issue]) -> Select[Issue]:
    """Those with a commit to check come first, then the longest unrun, so that a small budget reaches all in turn."""
    other = aliased(Run)
    last_run = select(func.max(other.id)).where(other.issue_id == Issue.id, other.kind.in_(VERDICT_KINDS))
    has_commit = select(Fix.id).where(Fix.issue_id == Issue.id, is_awaited()).exists()
    return candidates.order_by(has_commit.desc(), last_run.scalar_subquery())


@dataclass
class _WatchRound:
    """A condition is a build or a runner's macOS, in words. An issue is rerun once for each that it has not met.

    All that does not depend on the issue is worked out once, and the database's one writer is kept only to write.
    """

    context: Context
    executor: Executor
    channels: Channels
    has_spent_the_budget: bool = False
    _configs: dict[str, RepositoryConfig] = field(default_factory=dict)
    _conditions: dict[str, set[str]] = field(default_factory=dict)
    _systems: dict[str, set[str]] = field(default_factory=dict)

    def consider(self, issue: Issue) -> None:
        config = self._config(issue)
        if isinstance(config, BrokenConfig):
            return
        if issue.repository not in self._conditions:
            self._conditions[issue.repository] = self._conditions_under(config)
        conditions = self._conditions[issue.repository]
        if conditions <= set(issue.watched_for):
            return
        _give_way(self.context)
        with self.context.database.read() as session:
            is_due = _needs_a_rerun(IssueTransaction(session, session.get_one(Issue, issue.id)), config, conditions)
        if is_due:
            self._queue(issue, config, conditions)
        else:
            with self.context.database.write() as session:
                _remember(lock_issue(session, issue.id), conditions)

    def is_spent(self, session: Session) -> bool:
        today = select(func.count()).where(Run.kind == "watch", Run.created_at > time.time() - DAY)
        return session.scalars(today.where(Run.retry_of.is_(None))).one() >= self.context.settings.watch_runs_per_day

    def _rerun(self, issue: Issue, latest: ReproSpec, config: RepositoryConfig) -> tuple[ReproSpec, Job]:
        with self.context.database.read() as session:
            transaction = IssueTransaction(session, session.get_one(Issue, issue.id))
            standing = session.get_one(Run, issue.verdict_run_id)
            spec = without_waiting_cases(transaction, with_latest_cases(standing.spec, latest), config.extra_packages)
            builds = _builds(Builds(spec, config, self.context.builds), standing, _history(transaction, standing))
        return spec, make_job(spec, builds=builds, device=self.context.device, limits=self.context.settings.limits)

    def _queue(self, issue: Issue, config: RepositoryConfig, conditions: set[str]) -> None:
        """GitHub is asked first: the issue may have gone without a word, or have gained a program that still fails."""
        seen, rerun = sight(self.context, Place.of(issue), issue.number), None
        if seen.issue:
            latest = latest_report(seen.place.api(self.context), seen.issue, config, issue)
            rerun = self._rerun(issue, latest, config)
        with self.context.database.write() as session:
            transaction = IssueTransaction(session, lock_issue(session, issue.id))
            if transaction.issue.state != "uninstalled":  # which a public repository's answer does not disprove
                seen.record(transaction)
            self.has_spent_the_budget = self.is_spent(session)
            still = _candidates().where(Issue.id == issue.id, Issue.verdict_run_id == issue.verdict_run_id)
            if self.has_spent_the_budget or rerun is None or session.scalar(still) is None:
                return
            (spec, job), standing = rerun, transaction.standing_run()
            assert standing
            new = conditions.difference(transaction.issue.watched_for)
            _remember(transaction.issue, conditions)
            run = transaction.add_run(standing.thread, spec, requested_by=None, forced=standing.forced, kind="watch")
            transaction.queue(run, job, self.executor.runners(config.runners), config)
        log.info("rerun_queued", issue=issue.url, because=sorted(new))

    def _config(self, issue: Issue) -> RepositoryConfig:
        if issue.repository not in self._configs:
            self._configs[issue.repository] = load_config(self.context.issues_of(issue))
        return self._configs[issue.repository]

    def _conditions_under(self, config: RepositoryConfig) -> set[str]:
        defaults = Builds(ReproSpec(), config, self.context.builds).defaults()  # a report adds only its own version
        newest = [self.channels.newest(build.version) for build in defaults if build.version in CHANNELS]
        systems = map(self._system, self.executor.runners(config.runners))
        return {f"torch {version}" for version in newest if version}.union(*systems)

    def _system(self, runner: str) -> set[str]:
        """A runner tells its macOS only in a Result."""
        if runner not in self._systems:
            latest = select(Execution.result).filter_by(runner=runner, state="done")
            with self.context.database.read() as session:
                result = session.scalar(latest.order_by(Execution.finished_at.desc()).limit(1))
            self._systems[runner] = _system_of(runner, result) if result else set()
        return self._systems[runner]


def _give_way(context: Context) -> None:
    """Waits a little while an event is being answered, since Python runs one thread at a time."""
    for _ in range(_MOST_PAUSES):
        in_hand = [
            select(table.id).where(table.state == "pending", table.lease_until > time.time()).exists()
            for table in (Delivery, Post)
        ]
        with context.database.read() as session:
            if not session.scalar(select(or_(*in_hand))):
                return
        time.sleep(_PAUSE_SECONDS)


def _needs_a_rerun(transaction: IssueTransaction, config: RepositoryConfig, conditions: set[str]) -> bool:
    """False if the issue's runs have met all the conditions, or its code may not run."""
    standing = transaction.standing_run()
    assert standing
    if not conditions.difference(transaction.issue.watched_for, _conditions_met(_history(transaction, standing))):
        return False
    # The screen, or the repository's packages, may have become stricter since the code last ran.
    return not open_objections(transaction, standing.spec, config.extra_packages)


def _history(transaction: IssueTransaction, standing: Run) -> list[Run]:
    return [run for run in transaction.runs_of(standing.spec) if run.kind in VERDICT_KINDS]


def _remember(issue: Issue, conditions: set[str]) -> None:
    kept = [condition for condition in issue.watched_for if condition not in conditions]
    issue.watched_for = [*kept, *sorted(conditions)][-REMEMBERED_CONDITIONS:]


def _system_of(runner: str, result: Result) -> set[str]:
    return {f"macOS {result.machine.macos} on {runner}"} if result.machine.macos else set()


def _conditions_met(history: Sequence[Run]) -> Iterator[str]:
    for execution in (execution for run in history for execution in run.executions):
        if result := execution.result:
            yield from _system_of(execution.runner, result)
            versions = [build.version for build in result.builds if build.outcome != "not_run"]
            yield from (f"torch {version.partition('+')[0]}" for version in versions if version)


def _builds(builds: Builds, standing: Run, history: Sequence[Run]) -> list[BuildRequest]:
    """The defaults, after the build that failed last, for the first program and for the further cases.

    An improved leak also keeps the build that it improved on, or else it would pass for plainly reproducible.
    """
    deciding = standing.verdict and standing.verdict.deciding
    leakier = History(deciding.leading).leakier if deciding else None
    extras = {
        "leakier": builds.again(leakier, standing.executions[0].job) if leakier else None,
        "baseline": builds.last("shows", history),
        "case-baseline": builds.last_failing_in_a_case(history),
    }
    chosen = builds.defaults()
    for name, build in reversed(extras.items()):
        if build and not any((build.version, build.python) == (each.version, each.python) for each in chosen):
            chosen.insert(0, build if build.python else build.model_copy(update={"name": name}))
    return chosen
