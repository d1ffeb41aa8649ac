"""A round of the watch: reads new commits, then chooses for a rerun each issue that has something new to meet."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, aliased

from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import DAY
from triagebot.app.engine.recurring import for_each
from triagebot.app.issue.builds import Builds
from triagebot.app.issue.config import BrokenConfig, RepositoryConfig, load_config
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.app.watch.channels import Channels
from triagebot.app.watch.fixes import is_awaited, record_fixes
from triagebot.github.errors import Refused
from triagebot.jobs import CHANNELS
from triagebot.report.spec import ReproSpec
from triagebot.store.tables import OUT_OF_SIGHT, VERDICT_KINDS, Execution, Fix, Issue, Run
from triagebot.verdict import FIXED, History

log = structlog.get_logger()

COMMIT_OVERLAP = DAY  # a commit is listed by its own date, which is earlier than its push
WATCHED = ("reproducible", "regressed", "partly_fixed", "improved", "changed")
# Enough that Macs which share their labels but not their macOS do not look new by turns.
REMEMBERED_CONDITIONS = 100


def watch(wheels: Path | None, context: Context, last: float | None) -> None:
    """Takes a round. The issues of a repository that GitHub fails on are left for the next."""
    round = _WatchRound(context, Channels(context.settings, wheels))
    judged = select(Issue.repository, func.max(Issue.installation_id)).where(Issue.verdict_run_id.is_not(None))
    judged = judged.where(Issue.state.not_in(OUT_OF_SIGHT))
    with context.database.read() as session:
        repositories = session.execute(judged.group_by(Issue.repository)).all()
    since = (last or time.time()) - COMMIT_OVERLAP
    try:
        for_each(repositories, lambda row: round.read_repository(row[0], row[1], since))
    finally:
        round.choose_reruns()


def candidates() -> Select[Issue]:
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


def _in_turn(issues: Select[Issue]) -> Select[Issue]:
    """Those with a commit to check come first, then the longest unrun, so that a small budget reaches all in turn."""
    other = aliased(Run)
    last_run = select(func.max(other.id)).where(other.issue_id == Issue.id, other.kind.in_(VERDICT_KINDS))
    has_commit = select(Fix.id).where(Fix.issue_id == Issue.id, is_awaited()).exists()
    return issues.order_by(has_commit.desc(), last_run.scalar_subquery())


@dataclass
class _WatchRound:
    """A condition is a build or a runner's macOS, in words. An issue is rerun once for each that it has not met.

    All that does not depend on the issue is worked out once, and the database's one writer is kept only to write.
    """

    context: Context
    channels: Channels
    _conditions: dict[str, set[str]] = field(default_factory=dict)
    """By repository."""
    _systems: dict[str, set[str]] = field(default_factory=dict)

    def read_repository(self, repository: str, installation_id: int, since: float) -> None:
        """Records its new fixes and reverts, and works out the conditions that its issues should have met."""
        context = self.context
        if not context.settings.watches(repository):
            return
        try:
            record_fixes(context.database, repository, context.github.commits(repository, installation_id).since(since))
        except Refused as refusal:
            log.warning("repository_unreadable", repository=repository, error=str(refusal))
        config = load_config(context.github.issues(repository, installation_id))
        if not isinstance(config, BrokenConfig):
            self._conditions[repository] = self._conditions_under(config)

    def choose_reruns(self) -> None:
        """Hands each issue that has something new to meet to its upkeep, for as long as the day's budget lasts."""
        with self.context.database.read() as session:
            has_budget = self._has_budget(session)
            issues = session.scalars(_in_turn(candidates().where(~Issue.rerun_pending))).all() if has_budget else []
        for issue in issues:
            conditions = self._conditions.get(issue.repository, set())
            if conditions <= set(issue.watched_for):
                continue
            self.context.github.right_of_way.give_way()
            with self.context.database.read() as session:
                met = _conditions_met(_history(IssueTransaction(session, session.get_one(Issue, issue.id))))
                is_due = bool(conditions.difference(issue.watched_for, met))
            with self.context.database.write() as session:
                transaction = IssueTransaction.locking(session, issue.id)
                if is_due:
                    if not self._has_budget(session):
                        return
                    transaction.issue.rerun_pending = True
                    transaction.prompt()
                _remember(transaction.issue, conditions)

    def _has_budget(self, session: Session) -> bool:
        today = select(func.count()).where(Run.kind == "watch", Run.created_at > time.time() - DAY)
        started = today.where(Run.retry_of.is_(None)).scalar_subquery()
        chosen = select(func.count()).where(Issue.rerun_pending).scalar_subquery()
        spent: int = session.scalars(select(started + chosen)).one()
        return spent < self.context.settings.watch_runs_per_day

    def _conditions_under(self, config: RepositoryConfig) -> set[str]:
        defaults = Builds(ReproSpec(), config, self.context.builds).defaults()  # a report adds only its own version
        newest = [self.channels.newest(build.version) for build in defaults if build.version in CHANNELS]
        systems = map(self._system, config.machines(self.context.settings))
        return {f"torch {version}" for version in newest if version}.union(*systems)

    def _system(self, runner: str) -> set[str]:
        """A runner tells its macOS only in a Result."""
        if runner not in self._systems:
            latest = select(Execution.result).filter_by(runner=runner, state="done")
            with self.context.database.read() as session:
                result = session.scalar(latest.order_by(Execution.finished_at.desc()).limit(1))
            self._systems[runner] = _system_of(runner, result) if result else set()
        return self._systems[runner]


def _history(transaction: IssueTransaction) -> list[Run]:
    """Returns the recent runs of the code that the issue's verdict is about."""
    standing = transaction.standing_run()
    assert standing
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


def rerun_builds(transaction: IssueTransaction, builds: Builds, standing: Run) -> list[BuildRequest]:
    """Returns the defaults, after the build that failed last, for the first program and for the further cases.

    An improved leak also keeps the build that it improved on, or else it would pass for plainly reproducible.
    """
    history = _history(transaction)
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
