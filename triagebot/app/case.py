"""One issue's rows, changed inside one transaction that holds the issue's lock."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from repro_runner.contract import Job
from triagebot.app.config import RepositoryConfig
from triagebot.app.screen import code_hash
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.tables import SEARCHES, UNDER_WAY, Execution, Issue, IssueState, Post, Run

# People's commands come first, then new reports, then the watch's reruns.
COMMAND_PRIORITY = 10
REPORT_PRIORITY = 20
WATCH_PRIORITY = 30
HISTORY_RUNS = 50  # each holds its Results, and a watched issue gains one a day


@dataclass(frozen=True)
class Case:
    session: Session
    issue: Issue

    def runs(self, limit: int | None = None, **columns: object) -> Sequence[Run]:
        """Newest first."""
        matching = select(Run).filter_by(issue=self.issue, **columns)
        return self.session.scalars(matching.order_by(Run.id.desc()).limit(limit)).all()

    def runs_of(self, spec: ReproSpec) -> Sequence[Run]:
        """The recent runs of this code that may be relied on."""
        return self.runs(HISTORY_RUNS, code_hash=code_hash(spec), retracted_by=None)

    def is_approved(self, spec: ReproSpec) -> bool:
        same = select(Run.id).filter_by(issue=self.issue, code_hash=code_hash(spec))
        return self.session.scalar(same.where(Run.requested_by.is_not(None)).limit(1)) is not None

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
            priority=COMMAND_PRIORITY if requested_by else WATCH_PRIORITY if kind == "watch" else REPORT_PRIORITY,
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

    def cancel_runs(self, reason: str, *, asked: bool = True, held: bool = True) -> int:
        """The executor stops a started job at its next look, which this brings forward."""
        states = ["running", "held"] if held else ["running"]
        live = select(Run.id).where(Run.issue_id == self.issue.id, Run.state.in_(states))
        ids = self.session.scalars(live if asked else live.where(Run.requested_by.is_(None))).all()
        stopping = self._stop_searches(ids, reason)
        ended = {"state": "cancelled", "note": reason, "finished_at": time.time(), "lease": None}
        self.session.execute(update(Run).where(Run.id.in_(ids), Run.id.not_in(stopping)).values(**ended))
        theirs = update(Execution).where(Execution.run_id.in_(ids))
        self.session.execute(theirs.where(Execution.state == "queued").values(**ended))
        self.session.execute(theirs.values(due_at=time.time()))
        return len(ids)

    def _stop_searches(self, run_ids: Sequence[int], reason: str) -> Sequence[int]:
        """A search that has started stays `running` until what it has found is collected."""
        searches = select(Execution.run_id).join(Run).where(Run.id.in_(run_ids), Run.kind.in_(SEARCHES))
        ids = self.session.scalars(searches.where(Execution.state != "queued")).all()
        self.session.execute(update(Run).where(Run.id.in_(ids)).values(note=reason))
        theirs = update(Execution).where(Execution.run_id.in_(ids), Execution.state.in_(UNDER_WAY))
        self.session.execute(theirs.where(Execution.stopped_at.is_(None)).values(stopped_at=time.time(), note=reason))
        return ids

    def set_state(self, state: IssueState) -> None:
        self.issue.state = state
        if state in ("deleted", "transferred"):
            self.cancel_runs(f"the issue was {state}")

    def comment(self, body: str, *, asked: bool = True, run: Run | None = None, when_closed: bool = False) -> Post:
        marker = secrets.token_hex(12)
        return self._post(Post(kind="comment", body=body, asked=asked, when_closed=when_closed, marker=marker), run)

    def edit(self, comment: Post, body: str, *, asked: bool, run: Run) -> None:
        self._post(Post(kind="edit", body=body, asked=asked, marker=comment.marker), run)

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
