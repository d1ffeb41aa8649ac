"""One issue's rows, changed inside one transaction that holds the issue's lock."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from repro_runner.records.job import Job
from triagebot.app.issue.config import RepositoryConfig
from triagebot.app.issue.screen import code_hash
from triagebot.github import models
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.tables import (
    CI_KINDS,
    OUT_OF_SIGHT,
    SEARCHES,
    UNDECIDED,
    UNDER_WAY,
    VERDICT_KINDS,
    Execution,
    Issue,
    IssueState,
    Post,
    Run,
    Verification,
)

# People's commands come first, then new reports, then the watch's reruns.
COMMAND_PRIORITY = 10
REPORT_PRIORITY = 20
WATCH_PRIORITY = 30
HISTORY_RUNS = 50  # each holds its Results, and a watched issue gains one a day


@dataclass(frozen=True)
class IssueTransaction:
    session: Session
    issue: Issue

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

    def standing_comment(self) -> Post | None:
        """The verdict's comment, unless nobody got to see it."""
        post = self.session.get(Post, self.issue.verdict_post_id) if self.issue.verdict_post_id else None
        return post if post and post.state in ("pending", "sent") else None

    def add_run(
        self, thread: Thread, spec: ReproSpec, *, requested_by: str | None, forced: bool, kind: str = "repro"
    ) -> Run:
        """A run that is given no Job gets its verdict from the report alone."""
        run = Run(
            issue=self.issue,
            state="running",
            kind=kind,
            priority=_priority(kind, requested_by),
            requested_by=requested_by,
            forced=forced,
            thread=thread,
            spec=spec,
            code_hash=code_hash(spec),
        )
        self.session.add(run)
        return run

    def queue(self, run: Run, job: Job, runners: list[str], config: RepositoryConfig) -> None:
        for runner in runners:
            id = f"issue-{self.issue.number}-{secrets.token_hex(6)}"
            own = job.model_copy(update={"id": id})
            self.session.add(
                Execution(run=run, job_id=id, job=own, runner=runner, extra_packages=config.extra_packages)
            )

    def cancel_runs(self, reason: str, *, asked: bool = True, held: bool = True, before: int | None = None) -> int:
        """Cancels the issue's runs, and returns their number.

        With `before`, a comment's id, the runs of later commands go on.
        """
        states = ["running", "held"] if held else ["running"]
        live = select(Run.id).where(Run.issue_id == self.issue.id, Run.state.in_(states))
        if before:
            live = live.where(func.coalesce(Run.comment_id, 0) < before)
        if not asked:
            live = live.where(Run.requested_by.is_(None))
        ids = self.session.scalars(live).all()
        self.cancel(ids, reason)
        return len(ids)

    def cancel(self, ids: Sequence[int], reason: str) -> None:
        """Cancels these runs. Their jobs fall due at once, so that the executor stops those that have started."""
        stopping = self._stop_searches(ids, reason)
        ended = {"state": "cancelled", "note": reason, "finished_at": time.time(), "lease": None}
        self.session.execute(update(Run).where(Run.id.in_(ids), Run.id.not_in(stopping)).values(**ended))
        theirs = update(Execution).where(Execution.run_id.in_(ids))
        self.session.execute(theirs.where(Execution.state == "queued").values(**ended))
        self.session.execute(theirs.values(due_at=time.time()))

    def cancel_verifications(self, author: str, before: int) -> int:
        """Marks the checks of pull requests that were asked for here, or are answered here, for their worker to end.

        Returns the number of those that had no run under this issue, and so were not counted by `cancel_runs`.
        """
        ours = (Verification.issue_id == self.issue.id) | (Verification.asked_on_id == self.issue.id)
        live = update(Verification).where(ours, Verification.state.in_(UNDECIDED), Verification.comment_id < before)
        marked = live.where(Verification.cancelled_by.is_(None)).values(cancelled_by=author, due_at=0)
        states = self.session.scalars(marked.returning(Verification.state)).all()
        return sum(self.issue.is_pull or state != "running" for state in states)

    def cancel_retries(self, before: int) -> int:
        waiting = update(Run).where(Run.issue_id == self.issue.id, Run.repair_at.is_not(None))
        waiting = waiting.where(func.coalesce(Run.comment_id, 0) < before)
        return len(self.session.scalars(waiting.values(repair_at=None).returning(Run.id)).all())

    def _stop_searches(self, run_ids: Sequence[int], reason: str) -> Sequence[int]:
        """A search that has started stays `running` until what it has found is collected."""
        searches = select(Execution.run_id).join(Run).where(Run.id.in_(run_ids), Run.kind.in_(SEARCHES))
        ids = self.session.scalars(searches.where(Execution.state != "queued")).all()
        self.session.execute(update(Run).where(Run.id.in_(ids)).values(note=reason))
        theirs = update(Execution).where(Execution.run_id.in_(ids), Execution.state.in_(UNDER_WAY))
        self.session.execute(theirs.where(Execution.stopped_at.is_(None)).values(stopped_at=time.time(), note=reason))
        return ids

    def is_newer_than(self, issue: models.GitHubIssue) -> bool:
        """Another instance has seen a later copy of the issue."""
        return issue.updated_at < self.issue.updated_at

    def copy_from(self, issue: models.GitHubIssue) -> None:
        if not self.is_newer_than(issue):
            row = self.issue
            row.title, row.author, row.url = issue.title, issue.user.login, issue.html_url
            row.state, row.updated_at = state_of(issue), issue.updated_at
            row.is_pull = issue.pull_request is not None

    def set_state(self, state: IssueState) -> None:
        """An issue that goes out of sight has its runs cancelled. They start again if it comes back."""
        self.issue.state = state
        if state in OUT_OF_SIGHT:
            running = (Run.issue_id == self.issue.id, Run.state == "running", Run.kind.in_(VERDICT_KINDS))
            self.session.execute(update(Run).where(*running).values(repair_at=time.time()))
            self.cancel_runs(out_of_reach(state), held=state != "uninstalled")

    def comment(self, body: str, *, asked: bool = True, run: Run | None = None, when_closed: bool = False) -> Post:
        marker = secrets.token_hex(12)
        return self._post(Post(kind="comment", body=body, asked=asked, when_closed=when_closed, marker=marker), run)

    def edit(self, comment: Post, body: str, *, asked: bool, run: Run | None = None) -> None:
        self._post(Post(kind="edit", body=body, asked=asked, marker=comment.marker), run)

    def latest_text(self, comment: Post) -> str:
        """What the comment will say once its edits are sent."""
        versions = select(Post).filter_by(issue_id=self.issue.id, marker=comment.marker)
        return self.session.scalars(versions.order_by(Post.id.desc()).limit(1)).one().body

    def react(self, comment_id: int, content: str) -> None:
        self._post(Post(kind="reaction", body=content, asked=True, comment_id=comment_id))

    def label(self, verdict: str, *, asked: bool, when_closed: bool = False) -> None:
        """Sets the repository's label for the verdict, if it has one, and takes off those of other verdicts."""
        self._post(Post(kind="label", body=verdict, asked=asked, when_closed=when_closed))

    def _post(self, post: Post, run: Run | None = None) -> Post:
        post.issue, post.run_id = self.issue, run.id if run else None
        self.session.add(post)
        self.session.flush()
        return post


def _priority(kind: str, requested_by: str | None) -> int:
    if requested_by:
        return COMMAND_PRIORITY
    return WATCH_PRIORITY if kind == "watch" else REPORT_PRIORITY


def state_of(issue: models.GitHubIssue) -> IssueState:
    if issue.locked:
        return "locked"
    return "open" if issue.state == "open" else "closed"


def out_of_reach(state: IssueState) -> str:
    """Why nothing is done on an issue in this state."""
    return "the repository was taken out of the App" if state == "uninstalled" else f"the issue was {state}"
