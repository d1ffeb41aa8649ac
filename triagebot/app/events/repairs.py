"""The repair round: takes up again the deliveries, runs and posts that ended without having done their work.

A row that ends so is given a `repair_at`. It then waits here for as long as its issue cannot take it, and is
dropped if something newer has taken its place.
"""

import time
from collections.abc import Sequence
from functools import cache, partial

import structlog
from sqlalchemy import ColumnElement, Select, select, update
from sqlalchemy.orm import aliased

from triagebot.app.engine.budgets import DAY, RUN_PATIENCE_SECONDS
from triagebot.app.engine.context import Context
from triagebot.app.executors.base import Executor
from triagebot.app.issue.approval import open_objections, without_waiting_cases
from triagebot.app.issue.config import BrokenConfig, RepositoryConfig, load_config
from triagebot.app.issue.screen import code_hash
from triagebot.app.issue.threads import latest_report, with_latest_cases
from triagebot.app.issue.transaction import WATCH_PRIORITY, IssueTransaction
from triagebot.app.issue.whereabouts import Place, locate
from triagebot.github.errors import Refused
from triagebot.github.models import Event, Repository
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.store.database import lock_issue
from triagebot.store.tables import VERDICT_KINDS, Delivery, Issue, Post, Run
from triagebot.verdict import FIXED

log = structlog.get_logger()

ISSUES_PER_ROUND = 10  # 300 an hour by default, where GitHub allows 500 comments
DELIVERIES_PER_ROUND = 20  # new ones wait behind them
FRESH_SECONDS = 3 * DAY  # an older verdict may no longer be true, so it is measured again


def repair(executor: Executor, context: Context, _last: float | None) -> None:
    _repair_deliveries(context)
    repair_issues(executor, context)


def _repair_deliveries(context: Context) -> None:
    """Each repository's settings are read once, since thousands of deliveries may be waiting for them."""
    due = select(Delivery.id, Delivery.payload).where(Delivery.repair_at <= time.time()).order_by(Delivery.id)
    with context.database.read() as session:
        events = {id: Event.model_validate_json(payload) for id, payload in session.execute(due)}
    has_settings = cache(partial(_has_usable_settings, context))
    ready = [id for id, event in events.items() if not event.issue or has_settings(event.repository)]
    if ready:
        again = {"state": "pending", "repair_at": None, "repairs": Delivery.repairs + 1, "attempts": 0}
        with context.database.write() as session:
            session.execute(update(Delivery).where(Delivery.id.in_(ready[:DELIVERIES_PER_ROUND])).values(**again))


def _has_usable_settings(context: Context, repository: Repository) -> bool:
    place = locate(context, Place(repository.full_name, repository.id, 0, repository.private))
    return place is not None and not isinstance(load_config(place.api(context)), BrokenConfig)


def repair_issues(executor: Executor, context: Context, *which: ColumnElement[bool]) -> None:
    with_runs, with_posts = (Issue.id.in_(due) for due in _issue_ids_with_repairs())
    with context.database.read() as session:
        needy = session.execute(select(Issue, with_runs).where(with_runs | with_posts, *which).order_by(Issue.id)).all()
    configs: dict[str, RepositoryConfig] = {}
    repaired = 0
    for issue, has_runs in needy:
        if not context.settings.watches(issue.repository):
            continue
        if issue.repository not in configs:
            configs[issue.repository] = load_config(context.issues_of(issue))
        config = configs[issue.repository]
        may_post = not (config.shadow or context.settings.shadow)
        if isinstance(config, BrokenConfig) or not (has_runs or may_post):
            continue
        try:
            api = context.issues_of(issue)
            latest = latest_report(api, api.get(issue.number), config, issue)
        except Refused as refusal:  # the survey finds out what has become of it
            log.warning("issue_unreadable", issue=issue.url, error=str(refusal))
            continue
        with context.database.write() as session:
            transaction = IssueTransaction(session, lock_issue(session, issue.id))
            mender = _Mender(transaction, latest, config, executor.runners(config.runners))
            mender.mend_runs()
            if may_post:
                mender.mend_posts()
        repaired += 1
        if repaired == ISSUES_PER_ROUND:
            return


def _issue_ids_with_repairs() -> tuple[Select[int], Select[int]]:
    runs = _due_runs().with_only_columns(Run.issue_id).correlate(None)
    return runs, _due_posts().with_only_columns(Post.issue_id).correlate(None)


def _due_runs() -> Select[Run]:
    """A closed issue still takes a command's run, and a rerun that checks the commit which closed it."""
    asked = Run.requested_by.is_not(None)
    is_welcome = (Issue.state == "open") | ((Issue.state == "closed") & (asked | (Run.kind == "watch")))
    return select(Run).join(Issue).where(Run.repair_at <= time.time(), is_welcome, asked | ~Issue.muted)


def _due_posts() -> Select[Post]:
    """They wait for a run that is under way, since its verdict may overturn them."""
    is_welcome = (Issue.state == "open") | ((Issue.state == "closed") & Post.when_closed)
    newer = aliased(Run)
    busy = select(newer.issue_id).where(newer.state == "running", newer.kind == "repro")
    due = select(Post).join(Issue).where(Post.repair_at <= time.time(), Issue.id.not_in(busy))
    return due.where(is_welcome, Post.asked | ~Issue.muted)


class _Mender:
    def __init__(
        self, transaction: IssueTransaction, latest: ReproSpec, config: RepositoryConfig, runners: list[str]
    ) -> None:
        self._transaction, self._latest, self._config, self._runners = transaction, latest, config, runners

    def mend_runs(self) -> None:
        due: Sequence[Run] = self._transaction.session.scalars(
            _due_runs().where(Issue.id == self._transaction.issue.id)
        ).all()
        for run in due:
            run.repair_at = None
            is_recent = run.created_at > time.time() - RUN_PATIENCE_SECONDS
            is_latest = not self._has_run(Run.id > run.id)
            if is_recent and is_latest and (retry := self._run_again(run, run.kind, run.requested_by)):
                retry.retry_of, retry.repairs, retry.comment_id = (
                    run.retry_of or run.id,
                    run.repairs + 1,
                    run.comment_id,
                )

    def mend_posts(self) -> None:
        """A post goes out again under its own marker, so one that GitHub did take is found and not doubled."""
        due: Sequence[Post] = self._transaction.session.scalars(
            _due_posts().where(Issue.id == self._transaction.issue.id)
        ).all()
        is_overtaken = self._is_fixed_without_a_newer_case()
        for post in due:
            post.repair_at = None
            if self._is_outdated(post):
                continue
            is_fresh = post.kind == "edit" or post.created_at > time.time() - FRESH_SECONDS
            says_the_verdict = post.kind == "label" or post.id == self._transaction.issue.verdict_post_id
            if is_fresh and not (is_overtaken and says_the_verdict):
                log.info("post_repaired", issue=self._transaction.issue.url, kind=post.kind, after=post.note)
                post.state, post.note, post.sends, post.attempts = "pending", "", 0, 0
            elif post.id == self._transaction.issue.verdict_post_id and self._transaction.issue.state == "open":
                self._measure_again()

    def _is_fixed_without_a_newer_case(self) -> bool:
        standing = self._transaction.standing_run()
        if standing is None or standing.verdict_kind not in FIXED or standing.retracted_by:
            return False
        ran = {code_hash(program) for program in standing.spec.programs()}
        now = with_latest_cases(standing.spec, self._latest)
        return any(code_hash(program) not in ran for program in now.programs())

    def _is_outdated(self, post: Post) -> bool:
        later = select(Post.id).where(Post.issue_id == post.issue_id, Post.id > post.id, Post.kind == post.kind)
        if post.kind != "comment":
            return self._transaction.session.scalar(later.where(Post.marker == post.marker).limit(1)) is not None
        run = self._transaction.session.get(Run, post.run_id) if post.run_id else None
        if run is None or run.kind not in VERDICT_KINDS:
            return False
        standing = self._transaction.standing_run()
        if post.id == self._transaction.issue.verdict_post_id and standing:
            return standing.retracted_by is not None
        return run.retracted_by is not None or (standing is not None and standing.id > run.id)

    def _measure_again(self) -> None:
        standing = self._transaction.standing_run()
        if standing is None or (not standing.executions and self._latest.runnable):
            return  # what it asked for has come
        if run := self._run_again(standing, "repro", requested_by=None):
            run.priority = WATCH_PRIORITY

    def _has_run(self, condition: ColumnElement[bool]) -> bool:
        runs = select(Run.id).where(Run.issue_id == self._transaction.issue.id, Run.kind.in_(VERDICT_KINDS), condition)
        return self._transaction.session.scalar(runs.limit(1)) is not None

    def _run_again(self, earlier: Run, kind: str, requested_by: str | None) -> Run | None:
        """The same program and builds, with the thread's cases and the settings' machines as they are now.

        None if the screen no longer lets it through.
        """
        transaction, spec, packages, job = self._transaction, earlier.spec, self._config.extra_packages, None
        if earlier.executions:
            if open_objections(transaction, spec, packages):
                return None
            spec = without_waiting_cases(transaction, with_latest_cases(spec, self._latest), packages)
            before = earlier.executions[0].job
            job = make_job(spec, builds=before.builds, device=before.device, limits=before.limits)
        run = transaction.add_run(earlier.thread, spec, requested_by=requested_by, forced=earlier.forced, kind=kind)
        if job:
            transaction.queue(run, job, self._runners, self._config)
        log.info("run_repeated", issue=transaction.issue.url, after=earlier.note)
        return run
