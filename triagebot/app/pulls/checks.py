"""Takes each Verification to its answer: pending -> waiting for a wheel -> running -> done, declined or failed.

Its runs are started, ended and tried again like any others. It only waits for them, and keeps its one comment true.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

import structlog
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, aliased

from triagebot.app.engine.context import Context
from triagebot.app.engine.reconciler import HOUR, Worker
from triagebot.app.executors.relay import ArtifactName, WheelRelay
from triagebot.app.issue.config import BrokenConfig, load_config
from triagebot.app.issue.location import read_issue
from triagebot.app.issue.replies import is_marked, render_reply
from triagebot.app.issue.transaction import IssueTransaction, checks_in, out_of_reach
from triagebot.app.pulls.outcome import outcome_of, was_head_refused
from triagebot.app.pulls.planning import CheckPlan, issue_numbers, of_the_same_pull, plan_runs, start_runs
from triagebot.app.runs.conclude import RUN_PATIENCE_SECONDS
from triagebot.app.runs.ending import failures_of
from triagebot.github.errors import Gone, Refused, Unavailable
from triagebot.github.models import PullRequest
from triagebot.github.pulls import Pulls
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import NoWheels, Wheels, find_wheels
from triagebot.store.leases import Lease
from triagebot.store.tables import OUT_OF_SIGHT, UNDECIDED, Issue, Run, Verification, VerificationState

log = structlog.get_logger()

BUILD_PATIENCE_SECONDS = 12 * HOUR  # the slowest workflow takes three or four hours, once a machine has taken it
FETCHING_SECONDS = 60  # after which a download is left to the runner, so that slow ones cannot take every thread
_GONE = ("deleted", "transferred")  # an issue that will not come back, so no retry is waited for
_CHECKS_BETWEEN_LOOKS = 4  # a wheel is looked for every two minutes, by default


class Checks(Worker[Verification]):
    table = Verification
    threads = 4  # a step can take a minute to download the wheels
    fault_attempts = 9  # over eight minutes, since GitHub's refusals about artifacts often pass

    def __init__(self, context: Context, relay: WheelRelay) -> None:
        super().__init__(context)
        self._relay = relay

    @cached_property
    def ready(self) -> Select[int]:
        runs = select(Run.id).where(Run.verification_id == Verification.id)
        is_running = runs.where(Run.state == "running").exists()
        is_owed = runs.join(Issue).where(Run.retry_at.is_not(None), Issue.state.not_in(_GONE)).exists()
        is_settled = (Verification.state == "running") & is_running
        is_settled |= (Verification.state == "waiting") & is_owed & ~is_running
        needs_a_step = ~is_settled | Verification.cancelled_by.is_not(None) | _is_replaced()
        return select(Verification.id).where(Verification.state.in_(UNDECIDED), needs_a_step).order_by(Verification.id)

    def step(self, lease: Lease[Verification]) -> float | None:
        row, issue = lease.row, lease.row.issue
        if self._was_replaced(row):
            return self._end(lease, "cancelled", "a later command replaced it", answer=render_reply("pull_replaced"))
        if row.cancelled_by:
            return self._cancel(lease)
        if issue.state == "uninstalled" and issue.visibility_at:  # its repository is listed again
            issue, _ = read_issue(self.context, issue)
        if issue.state == "uninstalled" and row.created_at > time.time() - RUN_PATIENCE_SECONDS:
            return self.context.settings.repair_seconds
        if issue.state in OUT_OF_SIGHT:
            return self._end(lease, "cancelled", out_of_reach(issue.state))
        if row.state == "pending":
            self._drop_an_unseen_comment(lease)
        if row.doubt:
            notice = render_reply(f"pull_{row.doubt}", check=row, label=self.context.settings.ci_label)
            return self._decline(lease, "the command may not have meant this commit", notice)
        if row.plan:
            return self._follow_runs(lease, CheckPlan.model_validate_json(row.plan))
        return self._begin(lease)

    def give_up(self, lease: Lease[Verification], reason: str) -> None:
        notice = render_reply("pull_failed", check=lease.row, reasons=[reason], will_retry=False)
        self._end(lease, "failed", reason, notice=notice, answer=notice)

    def _begin(self, lease: Lease[Verification]) -> float | None:
        row, context = lease.row, self.context
        pull = _pulls(context, row).get(row.number)
        numbers = issue_numbers(context, row, pull)
        with lease.commit() as (_, row):
            row.issue_numbers, row.newer_head = numbers, _newer_head(row, pull)
        if not numbers:
            return self._decline(lease, "it names no issue", render_reply("pull_names_no_issue", check=row))
        artifacts = context.ci_artifacts(row.repository, row.issue.installation_id)
        wheels = find_wheels(_pulls(context, row), artifacts, context.settings, pull, row.head)
        if isinstance(wheels, Wheels):
            return self._start_runs(lease, pull, wheels, numbers)
        if wheels.reason == "no_access" and row.faults + 1 < self.fault_attempts:
            raise Refused("CI's wheels cannot be looked up")
        if wheels.reason == "building" and time.time() - row.created_at < BUILD_PATIENCE_SECONDS:
            return self._wait_for(lease, wheels)
        if wheels.reason == "none_coming" and row.newer_head:  # the push has cancelled its build
            notice = render_reply("pull_overtaken", check=row, newer=row.newer_head)
            return self._decline(lease, "a push came before its wheel", notice)
        notice = render_reply("pull_no_wheels", check=row, why=wheels)
        return self._decline(lease, f"no wheels: {wheels.reason}", notice)

    def _wait_for(self, lease: Lease[Verification], wheels: NoWheels) -> float:
        with lease.commit() as (session, row):
            row.state, row.note = "waiting", "CI is building a wheel"
            _show(session, row, render_reply("pull_waiting", why=wheels))
        return _CHECKS_BETWEEN_LOOKS * self.context.settings.check_seconds

    def _start_runs(
        self, lease: Lease[Verification], pull: PullRequest, wheels: Wheels, numbers: list[int]
    ) -> float | None:
        row, context = lease.row, self.context
        config = load_config(context.issues_of(row.issue))
        if isinstance(config, BrokenConfig):
            raise Unavailable(config.reason)
        check = PullCheck.of(_pulls(context, row), row.repository, pull, wheels)
        plan, runs = plan_runs(context, row, check, numbers)
        if runs and (problem := self._fetch(row, check)):
            return self._decline(lease, problem, render_reply("pull_unusable", check=row, problem=problem))
        with lease.commit() as (session, row):
            if row.cancelled_by or session.scalar(_replaced(row)):  # during the download
                return None
            held = start_runs(context, session, row, config, runs)
            plan = plan.model_copy(update={"not_run": [*plan.not_run, *held]})
            row.state, row.note, row.base, row.plan = "running", "", wheels.base.commit, plan.model_dump_json()
            if len(held) < len(runs):
                # A first comment waits for the results, since an edit notifies nobody.
                _show(session, row, render_reply("pull_running", check=row), only_by_editing=True)
        return None

    def _fetch(self, row: Verification, check: PullCheck) -> str | None:
        """Brings both wheels into the cache before a machine is spent on them. Returns why one can never be had."""
        deadline = time.time() + FETCHING_SECONDS
        for name, wheel in check.builds.items():
            try:
                self._relay.fetch(ArtifactName.of(row.issue.installation_id, check.repository, wheel), deadline)
            except Gone:
                return f"the {name}'s artifact has expired"
            except Refused as refusal:
                if refusal.status is None:  # it is we who refuse the file
                    return f"the {name}'s wheel: {refusal}"
                advice = "Downloads need read access to Actions, for the App or in TRIAGEBOT_CI_TOKEN"
                raise Refused(f"{refusal}. {advice}") from None
        return None

    def _follow_runs(self, lease: Lease[Verification], plan: CheckPlan) -> float | None:
        """Brings the check's state in line with its runs, and gives the answer once none is left to wait for."""
        with self.context.database.read() as session:
            runs = latest_runs(session, lease.row)
        if any(run.state == "running" for run in runs):  # a retry has begun
            with lease.commit() as (_, row):
                row.state, row.note = "running", ""
            return None
        if was_head_refused(plan.check, runs):  # only a runner looks inside an artifact
            installation_id = lease.row.issue.installation_id
            self._relay.forget(ArtifactName.of(installation_id, plan.check.repository, plan.check.wheels.head))
        if owed := [run for run in runs if run.retry_at and run.issue.state not in _GONE]:
            return self._wait_for_retries(lease, owed)
        if runs and all(run.state == "failed" for run in runs):  # which says nothing about the pull request
            notice = render_reply("pull_failed", check=lease.row, reasons=_reasons(runs), will_retry=False)
            return self._end(lease, "failed", "; ".join(_reasons(runs)), notice=notice, answer=notice)
        return self._answer(lease, plan, runs)

    def _wait_for_retries(self, lease: Lease[Verification], owed: Sequence[Run]) -> float | None:
        with lease.commit() as (session, row):
            row.state, row.note = "waiting", "; ".join(_reasons(owed))
            if any(run.state != "cancelled" for run in owed):
                _show(session, row, render_reply("pull_failed", check=row, reasons=_reasons(owed), will_retry=True))
        return None

    def _answer(self, lease: Lease[Verification], plan: CheckPlan, runs: Sequence[Run]) -> float | None:
        outcome, newer = outcome_of(plan, runs), lease.row.newer_head
        with suppress(Refused):  # the results name their commit in any case
            newer = _newer_head(lease.row, _pulls(self.context, lease.row).get(lease.row.number))
        with lease.commit() as (session, row):
            for run in latest_runs(session, row):
                if run.kind == "pull" and run.state == "done":
                    run.pull_answer = outcome.answers[run.issue.number].result
            _finish(session, row, "done", "")
            row.answer, row.newer_head = outcome.markdown, newer
            _show(session, row, render_reply("pull_outdated", check=row, newer=newer) if newer else "")
            if asked := outcome.answers.get(row.asked_on.number):
                _answer_the_issue(session, row, render_reply("pull_result", check=row, answer=asked, newer=newer))
        log.info("pull_checked", pull=f"{row.repository}#{row.number}", commit=row.head)
        return None

    def _drop_an_unseen_comment(self, lease: Lease[Verification]) -> None:
        """Lets a new command have a new comment if the old one was deleted or kept back, since no edit would show."""
        issue, topic = lease.row.issue, _topic(lease.row)
        with self.context.database.read() as session:
            comment = IssueTransaction(session, issue).shown_comment(topic)
        if comment and comment.state == "pending":
            return
        if comment:
            listed = self.context.issues_of(issue).comments(issue.number, expected=True)
            if any(is_marked(each.body, comment.marker or "") for each in listed):
                return
        with lease.commit() as (session, row):
            IssueTransaction(session, row.issue).drop_topic(topic)

    def _cancel(self, lease: Lease[Verification]) -> float | None:
        """`/repro cancel` has had its own answer, so only a comment that still promises results is corrected."""
        with lease.commit() as (session, row):
            _finish(session, row, "cancelled", f"cancelled by {row.cancelled_by}")
            _show(session, row, render_reply("pull_cancelled", check=row), only_by_editing=True)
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
                _show(session, row, notice)
            if answer:
                _answer_the_issue(session, row, answer)
        log.info("pull_not_checked", pull=f"{row.repository}#{row.number}", commit=row.head, reason=note)
        return None

    def _was_replaced(self, row: Verification) -> bool:
        with self.context.database.read() as session:
            return session.scalar(_replaced(row)) is not None


def note_newer_heads(context: Context, issue: Issue) -> None:
    """Records, on each check that is answered on this issue or pull request, whether its commit is still the head."""
    with context.database.read() as session:
        checks = session.scalars(select(Verification).filter_by(issue_id=issue.id)).all()
    for check in {(check.repository, check.number): check for check in checks}.values():
        try:
            pull = _pulls(context, check).get(check.number)
        except Refused:
            continue
        with context.database.write() as session:
            IssueTransaction.locking(session, issue.id)
            for row in session.scalars(select(Verification).where(of_the_same_pull(check))):
                row.newer_head = _newer_head(row, pull)


def latest_runs(session: Session, verification: Verification) -> Sequence[Run]:
    """Returns the newest try of each of a check's runs, in the order in which their issues are locked."""
    newest = select(func.max(Run.id)).filter_by(verification_id=verification.id).group_by(Run.issue_id, Run.kind)
    return session.scalars(select(Run).where(Run.id.in_(newest.correlate(None))).order_by(Run.issue_id, Run.id)).all()


@cache  # an alias takes longer to build than the query takes to run
def _is_replaced() -> ColumnElement[bool]:
    """A later command has approved a commit of the same pull request. Comments' ids give their order."""
    later = aliased(Verification)
    same = [getattr(later, name) == getattr(Verification, name) for name in ("issue_id", "repository", "number")]
    return select(later.id).where(*same, later.comment_id > Verification.comment_id, later.doubt.is_(None)).exists()


def _replaced(row: Verification) -> Select[int]:
    return select(Verification.id).where(Verification.id == row.id, _is_replaced())


def _pulls(context: Context, row: Verification) -> Pulls:
    return context.github.pulls(row.repository, row.issue.installation_id)


def _newer_head(row: Verification, pull: PullRequest) -> str | None:
    return None if pull.head.sha == row.head else pull.head.sha


def _reasons(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(reason for run in runs for reason in failures_of(run) or [run.note]))[:5]


def _finish(session: Session, verification: Verification, state: VerificationState, note: str) -> None:
    """Ends the row, and stops whatever still runs for it or waits to."""
    verification.state, verification.note = state, note
    for run in latest_runs(session, verification):
        transaction = IssueTransaction.locking(session, run.issue_id)
        transaction.cancel_runs(note, Run.verification_id == verification.id)
        transaction.cancel_retries(Run.verification_id == verification.id)


def _topic(verification: Verification) -> str:
    return "check" if verification.issue.is_pull else f"{checks_in(verification.repository)}{verification.number}"


def _show(session: Session, verification: Verification, notice: str, *, only_by_editing: bool = False) -> None:
    """Makes the bot's one comment about the pull request say `notice`, above the latest results."""
    parts = [notice, _latest_answer(session, verification)]
    if verification.repository == verification.issue.repository and not verification.issue.is_pull:
        parts.append(render_reply("pull_not_writable"))
    body = "\n\n".join(part for part in parts if part)
    IssueTransaction(session, verification.issue).keep_comment(
        _topic(verification), body, only_by_editing=only_by_editing
    )


def _latest_answer(session: Session, verification: Verification) -> str:
    """An earlier check's results are introduced as such, so that nobody takes them for those of the newest commit."""
    answered = select(Verification).where(of_the_same_pull(verification), Verification.state == "done")
    latest = session.scalar(answered.order_by(Verification.comment_id.desc()).limit(1))
    if latest is None or latest.answer is None:
        return ""
    if latest.id == verification.id:
        return latest.answer
    return f"{render_reply('pull_earlier', check=latest)}\n\n{latest.answer}"


def _answer_the_issue(session: Session, verification: Verification, text: str) -> None:
    """A command on an issue is answered there too, once, if the comment about the check is elsewhere."""
    if verification.asked_on_id != verification.issue_id:
        transaction = IssueTransaction.locking(session, verification.asked_on_id)
        transaction.comment(render_reply("pull_answered", number=verification.number, text=text))
