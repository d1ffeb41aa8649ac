"""One issue's rows, changed inside one transaction that holds the issue's lock."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.screen import code_hash
from triagebot.github import models
from triagebot.report.spec import ReproSpec
from triagebot.store.database import lock_issue
from triagebot.store.tables import (
    CI_KINDS,
    OUT_OF_SIGHT,
    RETRIED_KINDS,
    SEARCHES,
    UNDECIDED,
    UNDER_WAY,
    VERDICT_KINDS,
    Execution,
    Issue,
    IssueState,
    Post,
    Run,
    RunState,
    Verification,
)

VERDICT = "verdict"  # the topic of the comment that shows it
HISTORY_RUNS = 50  # each holds its Results, and a watched issue gains one a day


@dataclass(frozen=True)
class IssueTransaction:
    session: Session
    issue: Issue

    @classmethod
    def locking(cls, session: Session, issue_id: int) -> "IssueTransaction":
        return cls(session, lock_issue(session, issue_id))

    def prompt(self) -> None:
        """Has the issue's upkeep done. One that is under way began too early, and loses its lease."""
        issue = self.issue
        issue.prompted_at = issue.prompted_at or time.time()
        issue.due_at, issue.lease, issue.lease_until, issue.attempts, issue.faults = 0, None, 0, 0, 0

    def runs(self, limit: int | None = None, **columns: object) -> Sequence[Run]:
        """Newest first. Runs of CI's wheels are left out, so that none becomes a baseline."""
        matching = select(Run).filter_by(issue=self.issue, **columns).where(Run.kind.not_in(CI_KINDS))
        return self.session.scalars(matching.order_by(Run.id.desc()).limit(limit)).all()

    def runs_of(self, spec: ReproSpec) -> Sequence[Run]:
        """The recent runs of this code that may be relied on."""
        return self.runs(HISTORY_RUNS, code_hash=code_hash(spec), retracted_by=None)

    def is_approved(self, spec: ReproSpec) -> bool:
        """Whether a maintainer's command has run this program, as the first or as a further case.

        A search runs only the first, so it approves no other. The check of a pull request approves none.
        """
        commanded = select(Run).filter_by(issue=self.issue)
        commanded = commanded.where(Run.requested_by.is_not(None), Run.kind.not_in(CI_KINDS))
        wanted = code_hash(spec)
        if self.session.scalar(commanded.with_only_columns(Run.id).where(Run.code_hash == wanted).limit(1)):
            return True
        with_cases = commanded.with_only_columns(Run.spec).where(Run.kind.in_(VERDICT_KINDS))
        recent = with_cases.order_by(Run.id.desc()).limit(HISTORY_RUNS)
        return any(code_hash(program) == wanted for ran in self.session.scalars(recent) for program in ran.programs())

    def standing_run(self) -> Run | None:
        return self.session.get(Run, self.issue.verdict_run_id) if self.issue.verdict_run_id else None

    def end_run(self, run: Run, state: RunState, note: str) -> None:
        """Ends a run, for whatever reason. Its jobs fall due at once, so that any that have started are stopped."""
        run.state, run.note, run.finished_at, run.lease = state, note, time.time(), None
        jobs = update(Execution).where(Execution.run_id == run.id)
        ended = {"state": "cancelled", "note": note, "finished_at": time.time(), "lease": None}
        self.session.execute(jobs.where(Execution.state == "queued").values(**ended))
        self.session.execute(jobs.where(Execution.state.in_(UNDER_WAY)).values(due_at=time.time()))
        if run.kind in SEARCHES:
            body = render_reply("search_ended", kind=run.kind, cancelled=state == "cancelled")
            self.keep_comment(progress_of(run), body, run=run, only_by_editing=True)

    def cancel_runs(self, reason: str, *which: ColumnElement[bool]) -> Sequence[Run]:
        """Cancels and returns the running and held runs that meet the conditions.

        A search that has started is only told to stop, and stays `running` until what it has found is collected.
        """
        live = select(Run).where(Run.issue_id == self.issue.id, Run.state.in_(("running", "held")), *which)
        runs = self.session.scalars(live).all()
        for run in runs:
            if run.kind in SEARCHES and run.executions[0].state != "queued":
                run.note, job = reason, run.executions[0]
                if job.finished_at is None and job.stopped_at is None:
                    job.stopped_at, job.note, job.due_at = time.time(), reason, time.time()
            else:
                self.end_run(run, "cancelled", reason)
        return runs

    def suspend_runs(self, reason: str, *which: ColumnElement[bool]) -> None:
        """Cancels the running runs that meet the conditions. The upkeep starts them again once the issue takes them."""
        for run in self.cancel_runs(reason, Run.state == "running", *which):
            if run.kind in RETRIED_KINDS:
                run.retry_at = time.time()

    def cancel_retries(self, *which: ColumnElement[bool]) -> int:
        waiting = update(Run).where(Run.issue_id == self.issue.id, Run.retry_at.is_not(None), *which)
        return len(self.session.scalars(waiting.values(retry_at=None).returning(Run.id)).all())

    def cancel_verifications(self, author: str, before: int) -> int:
        """Marks the checks of pull requests that were asked for here, or are answered here, for their worker to end.

        Returns the number of those that had no run under this issue, and so were not counted by `cancel_runs`.
        """
        ours = (Verification.issue_id == self.issue.id) | (Verification.asked_on_id == self.issue.id)
        live = update(Verification).where(ours, Verification.state.in_(UNDECIDED), Verification.comment_id < before)
        marked = live.where(Verification.cancelled_by.is_(None)).values(cancelled_by=author, due_at=0)
        states = self.session.scalars(marked.returning(Verification.state)).all()
        return sum(self.issue.is_pull or state != "running" for state in states)

    def copy_from(self, issue: models.GitHubIssue) -> None:
        """Takes over what GitHub says of the issue, unless another instance has seen a later copy."""
        row = self.issue
        if issue.updated_at >= row.updated_at or row.state in OUT_OF_SIGHT:
            row.title, row.author, row.url = issue.title, issue.user.login, issue.html_url
            row.state, row.updated_at = state_of(issue), issue.updated_at
            row.is_pull = issue.pull_request is not None or isinstance(issue, models.PullRequest)

    def lose_sight(self, state: IssueState) -> None:
        """Cancels the runs of an issue that has gone out of sight. They start again if it comes back."""
        self.issue.state = state
        self.issue.rerun_pending = False
        self.suspend_runs(out_of_reach(state))
        if state != "uninstalled":
            self.cancel_runs(out_of_reach(state), Run.state == "held")

    def comment(
        self,
        body: str,
        *,
        asked: bool = True,
        run: Run | None = None,
        when_closed: bool = False,
        topic: str | None = None,
    ) -> None:
        """Posts a new comment, which notifies people. With a topic, it is the one that `keep_comment` then edits."""
        marker = secrets.token_hex(12)
        post = Post(kind="comment", body=body, asked=asked, when_closed=when_closed, marker=marker, topic=topic)
        self._post(post, run)
        if topic == VERDICT:
            self.issue.verdict_post_id = post.id

    def keep_comment(
        self, topic: str, body: str, *, asked: bool = True, run: Run | None = None, only_by_editing: bool = False
    ) -> None:
        """Makes the bot's comment on the topic say `body`: by an edit if people can see one, and else by a new one."""
        if body == self.latest_text(topic):
            return
        if comment := self.shown_comment(topic):
            self._post(Post(kind="edit", body=body, asked=asked, marker=comment.marker, topic=topic), run)
            return
        self.session.execute(update(Post).filter_by(issue_id=self.issue.id, topic=topic).values(retry_at=None))
        if not only_by_editing:
            self.comment(body, asked=asked, run=run, topic=topic)

    def shown_comment(self, topic: str) -> Post | None:
        """Returns the newest comment on the topic, if it was sent, is about to be, or may have been."""
        comment = self._newest_post(topic=topic, kind="comment")
        if comment is None:
            return None
        is_in_doubt = comment.sent_at is not None and comment.retry_at is not None  # its next try looks for it
        return comment if comment.state in ("pending", "sent") or is_in_doubt else None

    def latest_text(self, topic: str) -> str | None:
        """Returns what the comment on the topic will say once it and its edits are sent."""
        post = self._newest_post(topic=topic)
        return post.body if post else None

    def drop_topic(self, topic: str) -> None:
        """Leaves the comment on the topic as it is for good, so that the next words on it are a new comment."""
        posts = update(Post).filter_by(issue_id=self.issue.id, topic=topic)
        self.session.execute(posts.values(topic=None, retry_at=None))

    def react(self, comment_id: int, content: str) -> None:
        self._post(Post(kind="reaction", body=content, asked=True, comment_id=comment_id))

    def label(self, verdict: str, *, asked: bool, when_closed: bool = False) -> None:
        """Sets the repository's label for the verdict, if it has one, and takes off those of other verdicts."""
        self._post(Post(kind="label", body=verdict, asked=asked, when_closed=when_closed))

    def _newest_post(self, **columns: object) -> Post | None:
        posts = select(Post).filter_by(issue_id=self.issue.id, **columns)
        return self.session.scalar(posts.order_by(Post.id.desc()).limit(1))

    def _post(self, post: Post, run: Run | None = None) -> None:
        post.issue, post.run_id = self.issue, run.id if run else None
        self.session.add(post)
        self.session.flush()


def progress_of(search: Run) -> str:
    """Returns the topic of the comment on a search's progress."""
    return f"progress of run {search.id}"


def checks_in(repository: str) -> str:
    """Returns how the topic begins of an issue's comment on the check of one of that repository's pull requests."""
    return f"check of {repository}#"


def state_of(issue: models.GitHubIssue) -> IssueState:
    if issue.locked:
        return "locked"
    return "open" if issue.state == "open" else "closed"


def out_of_reach(state: IssueState) -> str:
    """Why nothing is done on an issue in this state."""
    return "the repository was taken out of the App" if state == "uninstalled" else f"the issue was {state}"
