"""Takes each Verification to its answer: pending -> waiting for a wheel -> running -> done, declined or failed."""

import time
from collections.abc import Sequence
from functools import cache

import structlog
from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session, aliased

from triagebot.app.engine.budgets import RUN_TRIES, next_try
from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import Worker
from triagebot.app.executors.base import Executor
from triagebot.app.executors.relay import ArtifactName, WheelRelay
from triagebot.app.issue.config import CONFIG_PATH, BrokenConfig, load_config
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import IssueTransaction, out_of_reach
from triagebot.app.issue.whereabouts import Place
from triagebot.app.pulls.outcome import failures_of, outcome_of, results_of, was_head_refused
from triagebot.app.pulls.planning import CheckPlan, issue_numbers, plan_runs, queue_runs
from triagebot.app.pulls.speaking import answer_the_issue, forget_a_deleted_comment, show
from triagebot.github.errors import Gone, Refused, Unavailable
from triagebot.github.models import PullRequest
from triagebot.github.pulls import Pulls
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import NoWheels, Wheels, find_wheels
from triagebot.store.database import lock_issue
from triagebot.store.leases import Lease
from triagebot.store.tables import (
    OUT_OF_SIGHT,
    UNDECIDED,
    UNFINISHED,
    Execution,
    Run,
    Verification,
    VerificationState,
)

log = structlog.get_logger()

BUILD_PATIENCE_SECONDS = 12 * 3600  # the slowest workflow takes three or four hours, once a machine has taken it
_CHECKS_BETWEEN_LOOKS = 4  # a wheel is looked for every two minutes, by default


class Verifications(Worker[Verification]):
    table = Verification

    def __init__(self, context: Context, executor: Executor, relay: WheelRelay) -> None:
        super().__init__(context)
        self._executor, self._relay = executor, relay

    def ready(self) -> Select[int]:
        jobs = select(Execution.id).join(Run).where(Run.verification_id == Verification.id, Run.state == "running")
        has_jobs = jobs.where(Execution.state.in_(UNFINISHED)).exists()
        needs_a_step = ~has_jobs | Verification.cancelled_by.is_not(None) | _is_replaced()
        return select(Verification.id).where(Verification.state.in_(UNDECIDED), needs_a_step).order_by(Verification.id)

    def step(self, lease: Lease[Verification]) -> float | None:
        row = lease.row
        if row.issue.state in OUT_OF_SIGHT:
            return self._end(lease, "cancelled", out_of_reach(row.issue.state))
        if self._was_replaced(row):
            return self._end(lease, "cancelled", "a later command replaced it", answer=render_reply("pull_replaced"))
        if row.cancelled_by:
            return self._cancel(lease)
        if row.state == "pending":
            forget_a_deleted_comment(self.context, row)
        if row.doubt:
            notice = render_reply(f"pull_{row.doubt}", check=row, label=self.context.settings.ci_label)
            return self._decline(lease, "the command may not have meant this commit", notice)
        if row.state == "running":
            return self._conclude(lease)
        return self._begin(lease)

    def give_up(self, lease: Lease[Verification], reason: str) -> None:
        notice = render_reply("pull_failed", check=lease.row, reasons=[reason], will_retry=False)
        self._end(lease, "failed", reason, notice=notice, answer=notice)

    def _begin(self, lease: Lease[Verification]) -> float | None:
        row, context = lease.row, self.context
        pull = self._pulls(row).get(row.number)
        numbers = issue_numbers(context, row, pull)
        if not numbers:
            return self._decline(lease, "it names no issue", render_reply("pull_names_no_issue", check=row))
        artifacts = context.ci_artifacts(row.repository, row.issue.installation_id)
        wheels = find_wheels(self._pulls(row), artifacts, context.settings, pull, row.head)
        if isinstance(wheels, Wheels):
            return self._start_runs(lease, pull, wheels, numbers)
        if wheels.reason == "building" and time.time() - row.created_at < BUILD_PATIENCE_SECONDS:
            return self._wait_for(lease, wheels)
        if wheels.reason == "none_coming" and pull.head.sha != row.head:  # the push has cancelled its build
            notice = render_reply("pull_overtaken", check=row, newer=pull.head.sha)
            return self._decline(lease, "a push came before its wheel", notice)
        return self._decline(
            lease, f"no wheels: {wheels.reason}", render_reply("pull_no_wheels", check=row, why=wheels)
        )

    def _wait_for(self, lease: Lease[Verification], wheels: NoWheels) -> float:
        with lease.commit() as (session, row):
            row.state, row.note = "waiting", "CI is building a wheel"
            show(session, row, render_reply("pull_waiting", why=wheels))
        return _CHECKS_BETWEEN_LOOKS * self.context.settings.check_seconds

    def _start_runs(
        self, lease: Lease[Verification], pull: PullRequest, wheels: Wheels, numbers: list[int]
    ) -> float | None:
        row, place = lease.row, Place.of(lease.row.issue)
        config = load_config(place.api(self.context))
        if isinstance(config, BrokenConfig):
            raise Unavailable(f"{CONFIG_PATH} cannot be used: {config.problem}")
        check = PullCheck.of(self._pulls(row), row.repository, pull, wheels)
        plan, runs = plan_runs(self.context, place, config, check, numbers)
        if runs and (problem := self._fetch(place, check)):
            return self._decline(lease, problem, render_reply("pull_unusable", check=row, problem=problem))
        with lease.commit() as (session, row):
            row.state, row.note, row.base, row.plan = "running", "", wheels.base.commit, plan.model_dump_json()
            if row.cancelled_by is None:  # it may have been cancelled during the download
                queue_runs(session, row, runs, self._executor.runners(config.runners), config)
            if runs and not row.retries:
                # A first comment waits for the results, since an edit notifies nobody.
                show(session, row, render_reply("pull_running", check=row), only_by_editing=True)
        return None

    def _fetch(self, place: Place, check: PullCheck) -> str | None:
        """Brings both wheels into the cache before a machine is spent on them. Returns why one cannot be had."""
        for name, wheel in check.builds.items():
            try:
                self._relay.fetch(ArtifactName.of(place.installation_id, check.repository, wheel))
            except Gone:
                return f"the {name}'s artifact has expired"
            except Refused as refusal:
                if refusal.status in (401, 403, 404):
                    return f"{refusal}. Downloads need read access to Actions, for the App or in TRIAGEBOT_CI_TOKEN"
                return f"the {name}'s wheel: {refusal}"
        return None

    def _conclude(self, lease: Lease[Verification]) -> float | None:
        with self.context.database.read() as session:
            runs = _present_runs(session, lease.row)
        if runs and all(run.state == "running" and not results_of(run) for run in runs):
            return self._fail_or_try_again(lease, runs)
        plan = CheckPlan.model_validate_json(lease.row.plan or "")
        if was_head_refused(plan.check, runs):  # only a runner looks inside an artifact
            installation_id = lease.row.issue.installation_id
            self._relay.forget(ArtifactName.of(installation_id, plan.check.repository, plan.check.wheels.head))
        outcome = outcome_of(plan, runs)
        newer = self._newer_head(lease.row)
        with lease.commit() as (session, row):
            for run in _close_runs(session, row):
                if run.kind == "pull" and run.state == "done":
                    run.pull_answer = outcome.answers[run.issue.number].result
            row.state, row.plan, row.answer = "done", None, outcome.markdown
            show(session, row, render_reply("pull_outdated", check=row, newer=newer) if newer else "")
            if asked := outcome.answers.get(row.asked_on.number):
                answer_the_issue(session, row, render_reply("pull_result", check=row, answer=asked, newer=newer))
        log.info("pull_checked", pull=f"{row.repository}#{row.number}", commit=row.head)
        return None

    def _fail_or_try_again(self, lease: Lease[Verification], runs: Sequence[Run]) -> float | None:
        """No machine answered, which says nothing about the pull request."""
        reasons = list(dict.fromkeys(reason for run in runs for reason in failures_of(run)))[:5]
        will_retry = lease.row.retries + 1 < RUN_TRIES
        notice = render_reply("pull_failed", check=lease.row, reasons=reasons, will_retry=will_retry)
        with lease.commit() as (session, row):
            _close_runs(session, row)
            row.note, row.plan = "; ".join(reasons), None
            show(session, row, notice)
            if will_retry:
                row.state, row.retries = "waiting", row.retries + 1
            else:
                row.state = "failed"
                answer_the_issue(session, row, notice)
        log.error("run_failed", issue=row.issue.url, reason=row.note)
        return next_try(self.context.settings, lease.row.retries) - time.time() if will_retry else None

    def _cancel(self, lease: Lease[Verification]) -> float | None:
        """`/repro cancel` has had its own answer, so only a comment that still promises results is corrected."""
        with lease.commit() as (session, row):
            _finish(session, row, "cancelled", f"cancelled by {row.cancelled_by}")
            show(session, row, render_reply("pull_cancelled", check=row), only_by_editing=True)
        return None

    def _decline(self, lease: Lease[Verification], note: str, notice: str) -> float | None:
        return self._end(lease, "declined", note, notice=notice, answer=notice)

    def _end(
        self, lease: Lease[Verification], state: VerificationState, note: str, *, notice: str = "", answer: str = ""
    ) -> float | None:
        """`notice` is for the comment about the pull request, and `answer` for an issue that asked."""
        with lease.commit() as (session, row):
            _finish(session, row, state, note)
            if notice:
                show(session, row, notice)
            if answer:
                answer_the_issue(session, row, answer)
        log.info("pull_not_checked", pull=f"{row.repository}#{row.number}", commit=row.head, reason=note)
        return None

    def _was_replaced(self, row: Verification) -> bool:
        with self.context.database.read() as session:
            return session.scalar(select(Verification.id).where(Verification.id == row.id, _is_replaced())) is not None

    def _newer_head(self, row: Verification) -> str | None:
        try:
            head = self._pulls(row).get(row.number).head.sha
        except Refused:
            return None  # the results name their commit in any case
        return None if head == row.head else head

    def _pulls(self, row: Verification) -> Pulls:
        return self.context.github.pulls(row.repository, row.issue.installation_id)


@cache  # an alias takes longer to build than the query takes to run
def _is_replaced() -> ColumnElement[bool]:
    """A later command has given the word for the same pull request. Comments' ids give their order."""
    later = aliased(Verification)
    same = [getattr(later, name) == getattr(Verification, name) for name in ("issue_id", "repository", "number")]
    return select(later.id).where(*same, later.comment_id > Verification.comment_id, later.doubt.is_(None)).exists()


def _present_runs(session: Session, verification: Verification) -> Sequence[Run]:
    """Those of the present try, in the order in which their issues are locked."""
    ours = select(Run).filter_by(verification_id=verification.id, repairs=verification.retries)
    return session.scalars(ours.order_by(Run.issue_id, Run.id)).all()


def _close_runs(session: Session, verification: Verification) -> Sequence[Run]:
    runs = _present_runs(session, verification)
    for run in runs:
        if run.state == "running":
            run.state = "done" if results_of(run) else "failed"
            run.finished_at, run.note = time.time(), "; ".join(failures_of(run))
    return runs


def _finish(session: Session, verification: Verification, state: VerificationState, note: str) -> None:
    """Ends the row without results, and stops whatever still runs for it."""
    verification.state, verification.note, verification.plan = state, note, None
    for run in _present_runs(session, verification):
        if run.state == "running":
            IssueTransaction(session, lock_issue(session, run.issue_id)).cancel([run.id], note)
