"""The one pass that asks what an issue or a pull request should have, and starts or sends whatever it lacks.

An event only prompts it. So does `revisit`, for what no event tells of. Each issue is a row with a lease and a backoff
of its own, so one that GitHub keeps failing on holds up no other.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Select, SQLColumnExpression, delete, select, update
from sqlalchemy.orm import aliased

from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import DAY, HOUR, Worker
from triagebot.app.executors.relay import with_artifacts_in
from triagebot.app.issue.config import BrokenConfig
from triagebot.app.issue.location import read_issue, update_places
from triagebot.app.issue.screen import code_hash
from triagebot.app.issue.threads import UNREAD_LINK, LiveIssue, with_latest_cases
from triagebot.app.issue.transaction import VERDICT, IssueTransaction
from triagebot.app.posting import SHADOW_MODE
from triagebot.app.pulls.checks import note_newer_heads
from triagebot.app.runs.conclude import RUN_PATIENCE_SECONDS
from triagebot.app.runs.searches import bisections_to_narrow, commits_to_try, start_narrowing
from triagebot.app.runs.start import (
    WATCH_PRIORITY,
    Held,
    HeldForNow,
    Question,
    add_run,
    on_builds,
    start_run,
    without_waiting_cases,
)
from triagebot.app.watch.rounds import candidates, rerun_builds
from triagebot.errors import BadInput
from triagebot.github.errors import Unavailable
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, VERDICT_KINDS, Delivery, Execution, Issue, Post, Run
from triagebot.verdict import FIXED

log = structlog.get_logger()

ISSUES_PER_ROUND = 10  # for each reason to revisit one: 300 an hour by default, where GitHub allows 500 comments
READS_PER_HOUR = 600  # of issues that are owed nothing, out of an installation's 5,000 requests
FRESH_SECONDS = 3 * DAY  # an older verdict may no longer be true, so it is measured again
DELIVERY_LIFETIME = 8 * DAY  # longer than Enterprise Server can redeliver, which is seven days
_ROUNDS_BETWEEN_READS = 10  # so that a few issues do not use the whole allowance
_NOT_FOUND_SECONDS = 300  # for which a 404 may be GitHub's fault, or mean that the issue is too new to be served


class Upkeep(Worker[Issue]):
    table = Issue
    threads = 2  # a narrowing takes hundreds of requests to begin

    @cached_property
    def ready(self) -> Select[int]:
        return select(Issue.id).where(Issue.prompted_at.is_not(None)).order_by(Issue.prompted_at, Issue.id)

    def step(self, lease: Lease[Issue]) -> None:
        row, issue = read_issue(self.context, lease.row)
        if issue:
            _Pass(lease, LiveIssue(self.context, row, issue)).run()
        elif row.state not in OUT_OF_SIGHT and (row.prompted_at or 0) > time.time() - _NOT_FOUND_SECONDS:
            raise Unavailable("GitHub does not find the issue")
        with lease.commit() as (session, row):
            if issue is None and row.state not in OUT_OF_SIGHT:
                IssueTransaction(session, row).lose_sight("transferred")  # if not, a later read finds it again
            row.prompted_at, row.note = None, ""

    def give_up(self, lease: Lease[Issue], reason: str) -> None:
        """Leaves the issue for its next turn in `revisit`, with all that it is owed."""
        with lease.commit() as (_, row):
            row.prompted_at, row.checked_at, row.note = None, time.time(), reason


def revisit(context: Context, last: float | None) -> float | None:
    """Lists the repositories, and prompts the issues that are owed something or have gone longest unread.

    Reading them is the only way to learn that one was deleted. Each reason has an allowance of its own, in which the
    issues take turns. An installation that fails leaves the round incomplete, but does not put off the next.
    """
    settings = context.settings
    places, failure = update_places(context)
    if failure and not places:
        raise failure
    served = [place.repository_id for place in places if settings.watches(place.repository)]
    in_turn = select(Issue.id).where(Issue.repository_id.in_(served), Issue.prompted_at.is_(None))
    in_turn = in_turn.where(Issue.state != "deleted").order_by(Issue.checked_at, Issue.id)
    is_unread = Issue.checked_at < time.time() - _ROUNDS_BETWEEN_READS * settings.repair_seconds
    reasons: list[ColumnElement[bool]] = [
        (Issue.report_pending & _takes_unasked()) | Issue.rerun_pending,
        _has(_owed_runs(), Run.issue_id) | _has(bisections_to_narrow(), Run.issue_id),
        Issue.is_pull & (Issue.state == "open") & is_unread,
    ]
    if not settings.shadow:
        reasons.append(_has(_owed_posts(), Post.issue_id) & ((Issue.state != "locked") | is_unread))
    wanted = [in_turn.where(reason, Issue.state != "transferred").limit(ISSUES_PER_ROUND) for reason in reasons]
    is_of_interest = Issue.is_pull | Issue.report_pending | select(Run.id).where(Run.issue_id == Issue.id).exists()
    reads = max(ISSUES_PER_ROUND, round(READS_PER_HOUR * settings.repair_seconds / HOUR))
    wanted.append(in_turn.where(is_of_interest, is_unread).limit(reads))
    with context.database.read() as session:
        ids = {id for query in wanted for id in session.scalars(query)}
    with context.database.write() as session:
        for id in sorted(ids):
            IssueTransaction.locking(session, id).prompt()
    if failure:
        log.warning("installation_unreadable", error=str(failure))
        return last
    return None


def prune(context: Context, _last: float | None) -> None:
    with context.database.write() as session:
        old = Delivery.created_at < time.time() - DELIVERY_LIFETIME
        session.execute(delete(Delivery).where(old, Delivery.state != "pending"))
        if days := context.settings.log_days:
            expired = Execution.logs.is_not(None) & (Execution.finished_at < time.time() - days * DAY)
            session.execute(update(Execution).where(expired).values(logs=None, logs_expired=True))


def _has(rows: Select[Any], issue_id: Any) -> ColumnElement[bool]:
    return Issue.id.in_(rows.with_only_columns(issue_id).correlate(None))


def _takes_unasked(when_closed: SQLColumnExpression[bool] | bool = False) -> ColumnElement[bool]:
    """Whether the bot may act unasked on the issue. One that was `uninstalled` has to be read to find that out."""
    return ~Issue.muted & (Issue.state.in_(("open", "uninstalled")) | ((Issue.state == "closed") & when_closed))


def _owed_runs() -> Select[Run]:
    """A closed issue still takes a command's run, and a rerun that checks the commit which closed it."""
    is_welcome = Run.requested_by.is_not(None) | _takes_unasked(Run.kind == "watch")
    return select(Run).join(Issue).where(Run.retry_at <= time.time(), is_welcome)


def _owed_posts() -> Select[Post]:
    """They wait for a run that is under way, since its verdict may overturn them."""
    newer = aliased(Run)
    busy = select(newer.issue_id).where(newer.state == "running", newer.kind == "repro")
    due = select(Post).join(Issue).where(Post.retry_at <= time.time(), Issue.id.not_in(busy))
    # A verdict that shadow mode kept back is no longer an answer to its command.
    is_awaited = Post.asked & ((Post.note != SHADOW_MODE) | (Post.kind == "edit"))
    return due.where(is_awaited | _takes_unasked(Post.when_closed))


@dataclass
class _Pass:
    """One issue's upkeep. Each part reads what it needs from GitHub, and then commits."""

    lease: Lease[Issue]
    live: LiveIssue

    def run(self) -> None:
        row = self.live.row
        if row.report_pending and row.state == "open" and not row.muted:
            self._answer_report()
        if self._ids(_owed_runs(), Run) and self._has_settings():
            self._retry_runs()
        if row.rerun_pending and self._has_settings():
            self._rerun()
        if self._ids(_owed_posts(), Post) and self._may_post():
            self._send_again()
        if self._ids(bisections_to_narrow(), Run) and self._has_settings():
            self._narrow()
        note_newer_heads(self.live.context, row)

    def _answer_report(self) -> None:
        """Runs a report that is in scope and whose answer may have changed. One that is held for now stays pending."""
        live, config = self.live, self.live.config
        fetched = spec = None
        if not config.require_label or config.is_triggered_by(live.issue.labels):
            try:
                fetched = live.require_links(live.fetch_thread())
                spec = live.report_in(fetched)
            except BadInput as error:
                log.warning("report_unreadable", issue=live.row.url, error=str(error))
        with self._commit() as transaction:
            transaction.issue.report_pending = isinstance(config, BrokenConfig)  # its trigger labels are unknown
            if fetched is None or spec is None:
                return
            spec = without_waiting_cases(transaction, spec, config)
            # Who serves with --device cpu wants reports about the CPU run, though not questions and wishes.
            forced = live.context.device == "cpu" and spec.runnable
            if spec.in_scope or forced:
                job_for = on_builds(live.context, partial(self._report_builds, transaction, spec))
                question = Question("repro", fetched.thread, spec, job_for, forced=forced, is_new_report=True)
                self._start_report(transaction, question)

    def _report_builds(self, transaction: IssueTransaction, spec: ReproSpec) -> list[BuildRequest]:
        same_report = [run for run in transaction.runs_of(spec) if run.spec.reported.torch == spec.reported.torch]
        return self.live.builds(spec).with_baseline([], same_report)

    def _start_report(self, transaction: IssueTransaction, question: Question) -> None:
        spec, last = question.spec, next(iter(transaction.runs(1, kind="repro")), None)
        if last and last.state != "held" and _what_is_asked(last.spec) == _what_is_asked(spec):
            return
        try:
            run = self._start(transaction, question)
            if spec.is_drafted or not run.executions:
                # It may end by asking for code, so the repository's own triage is given the time to ask first.
                run.due_at = time.time() + self.live.context.settings.ask_after_seconds
        except Held as held:
            transaction.issue.report_pending = isinstance(held, HeldForNow)
            if last and (last.state, last.note, last.spec) == ("held", str(held), spec):
                return
            run = _hold(transaction, question, str(held))
        transaction.session.flush()
        transaction.cancel_runs("a newer run took its place", Run.requested_by.is_(None), Run.id != run.id)

    def _retry_runs(self) -> None:
        """Starts again each run that was suspended or failed on our side, unless a newer one has taken its place."""
        latest = self.live.latest_report
        with self._commit() as transaction:
            for run in transaction.session.scalars(_owed_runs().where(Run.issue_id == self.live.row.id)).all():
                run.retry_at = None
                is_given_up = run.state != "cancelled" and run.created_at < time.time() - RUN_PATIENCE_SECONDS
                if is_given_up or _is_replaced(transaction, run):
                    continue
                with suppress(Held):  # the screen has become stricter
                    retry = self._start(transaction, self._same_question(run, latest))
                    retry.retry_of, retry.retries = run.retry_of or run.id, run.retries + 1
                    retry.verification_id = run.verification_id
                    log.info("run_repeated", issue=self.live.row.url, after=run.note)

    def _same_question(self, earlier: Run, latest: ReproSpec) -> Question:
        """Asks about the same program and builds, with the thread's cases as they are now."""
        is_tests = earlier.kind == "pull_tests"  # which are a pull request's own, and approved with its commit

        def job_for(spec: ReproSpec) -> Job:
            before = earlier.executions[0].job
            if earlier.verification:
                before = with_artifacts_in(before, earlier.issue.installation_id, earlier.verification.repository)
            if is_tests:
                return before
            return make_job(spec, builds=before.builds, device=before.device, limits=before.limits)

        spec = earlier.spec
        if earlier.executions and not is_tests:
            spec = with_latest_cases(spec, latest)
        return Question(
            earlier.kind,
            earlier.thread,
            spec,
            job_for,
            requested_by=earlier.requested_by,
            comment_id=earlier.comment_id,
            forced=earlier.forced,
            is_approved=is_tests,
        )

    def _rerun(self) -> None:
        """Starts the rerun that the watch has chosen, with any program that the thread has gained."""
        latest = self.live.latest_report
        with self._commit() as transaction:
            transaction.issue.rerun_pending, standing = False, transaction.standing_run()
            if standing and transaction.session.scalar(candidates().where(Issue.id == self.live.row.id)):
                choose = partial(rerun_builds, transaction, self.live.builds(standing.spec), standing)
                spec, job_for = with_latest_cases(standing.spec, latest), on_builds(self.live.context, choose)
                with suppress(Held):
                    self._start(transaction, Question("watch", standing.thread, spec, job_for, forced=standing.forced))
                    log.info("rerun_queued", issue=self.live.row.url)

    def _send_again(self) -> None:
        """Sends each post that was refused or withheld and is still true. A verdict that may not be is measured again.

        A post goes out under its own marker, so one that GitHub did take is found and not doubled.
        """
        latest = self.live.latest_report
        with self._commit() as transaction:
            is_overtaken = _is_fixed_without_a_newer_case(transaction, latest)
            for post in transaction.session.scalars(_owed_posts().where(Post.issue_id == self.live.row.id)).all():
                post.retry_at = None
                if _is_outdated(transaction, post):
                    continue
                is_verdict = post.kind == "comment" and post.topic == VERDICT
                is_of_its_moment = is_verdict or (post.topic is None and post.kind != "edit")
                is_stale = is_of_its_moment and post.created_at < time.time() - FRESH_SECONDS
                if not is_stale and not (is_overtaken and (is_verdict or post.kind == "label")):
                    log.info("post_repeated", issue=self.live.row.url, kind=post.kind, after=post.note)
                    post.state, post.note, post.sends, post.attempts = "pending", "", 0, 0
                elif is_verdict and transaction.issue.state == "open":
                    self._measure_again(transaction, latest)

    def _measure_again(self, transaction: IssueTransaction, latest: ReproSpec) -> None:
        standing = transaction.standing_run()
        if standing is None or (not standing.executions and latest.runnable):
            return  # what it asked for has come
        question = replace(self._same_question(standing, latest), kind="repro", requested_by=None, comment_id=None)
        with suppress(Held):
            self._start(transaction, question).priority = WATCH_PRIORITY

    def _narrow(self) -> None:
        context = self.live.context
        for id in self._ids(bisections_to_narrow(), Run):
            with context.database.read() as session:
                bisection = session.get_one(Run, id)
            span = commits_to_try(context, bisection)
            with self._commit() as transaction:
                start_narrowing(context, transaction, self.live.config, transaction.session.get_one(Run, id), span)

    def _has_settings(self) -> bool:
        return not isinstance(self.live.config, BrokenConfig)

    def _may_post(self) -> bool:
        if self.live.context.settings.shadow or self.live.row.state == "locked":
            return False
        return self._has_settings() and not self.live.config.shadow

    def _ids(self, rows: Select[Any], table: type[Run | Post]) -> list[int]:
        with self.live.context.database.read() as session:
            return list(session.scalars(rows.with_only_columns(table.id).where(table.issue_id == self.live.row.id)))

    def _start(self, transaction: IssueTransaction, question: Question) -> Run:
        return start_run(self.live.context, transaction, self.live.config, question)

    @contextmanager
    def _commit(self) -> Iterator[IssueTransaction]:
        with self.lease.commit() as (session, row):
            yield IssueTransaction(session, row)


def _what_is_asked(spec: ReproSpec) -> object:
    """An edit that changes none of this would get the same answer."""
    programs = [(code_hash(program), program.symptom, program.error_type) for program in spec.programs()]
    omitted = [case for case in spec.omitted_cases if case != UNREAD_LINK]  # which comes and goes with rate limits
    return programs, len(omitted), spec.reported.torch, spec.missing, spec.obstacle


def _hold(transaction: IssueTransaction, question: Question, reason: str) -> Run:
    run = add_run(transaction, question, question.spec, "held")
    run.note = reason
    log.warning("run_held", issue=transaction.issue.url, reason=reason)
    standing = transaction.standing_run()
    if standing is None or standing.verdict_kind == "needs_info":
        transaction.label("held", asked=False)
    return run


def _is_replaced(transaction: IssueTransaction, run: Run) -> bool:
    """Whether a later run was to give the verdict. A check withdraws the retries of its own runs when it ends."""
    later = select(Run.id).where(Run.issue_id == run.issue_id, Run.kind.in_(VERDICT_KINDS), Run.id > run.id)
    if run.requested_by:  # a command was promised an answer, which a run that nobody asked for may never post
        later = later.where(Run.requested_by.is_not(None))
    return run.kind in VERDICT_KINDS and transaction.session.scalar(later.limit(1)) is not None


def _is_fixed_without_a_newer_case(transaction: IssueTransaction, latest: ReproSpec) -> bool:
    standing = transaction.standing_run()
    if standing is None or standing.verdict_kind not in FIXED or standing.retracted_by:
        return False
    ran = {code_hash(program) for program in standing.spec.programs()}
    return any(code_hash(program) not in ran for program in with_latest_cases(standing.spec, latest).programs())


def _is_outdated(transaction: IssueTransaction, post: Post) -> bool:
    """Whether a later post takes its place, or the verdict that it tells of was retracted or replaced."""
    session, standing = transaction.session, transaction.standing_run()
    later = select(Post.id).where(Post.issue_id == post.issue_id, Post.id > post.id, Post.kind == post.kind).limit(1)
    if post.kind != "comment":
        return session.scalar(later.where(Post.marker == post.marker)) is not None
    if post.topic and session.scalar(later.where(Post.topic == post.topic)):
        return True
    if post.topic == VERDICT and standing:
        return standing.retracted_by is not None
    run = session.get(Run, post.run_id) if post.run_id else None
    if run is None or run.kind not in VERDICT_KINDS:
        return False
    return run.retracted_by is not None or (standing is not None and standing.id > run.id)
