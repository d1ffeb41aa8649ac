"""What the pages read. Lists name their columns, since a whole Run or Execution brings every curve with it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.orm import Session, aliased, defer, selectinload

from repro_runner.records.result import Machine
from triagebot.answer.words.duplicates import Duplicate
from triagebot.app.dashboard.access import in_public_repository
from triagebot.app.dashboard.search import is_issue, matching
from triagebot.store.signatures import duplicates_of, stored_signatures
from triagebot.store.tables import (
    OUT_OF_SIGHT,
    SEARCHES,
    UNDER_WAY,
    UNFINISHED,
    Execution,
    Issue,
    Post,
    Run,
    Verification,
)
from triagebot.verdict import FIXED

PAGE_SIZE = 50
RECENT_DAYS = 7
RECENT_FAILURES = 5
# A runner that is on takes a job within seconds, and GitHub takes a comment at once.
PATIENCE_SECONDS = 15 * 60

# In the order of what a maintainer can do about them.
GROUPS = {
    "fixed": "Fixed but still open",
    "regressed": "Regressed",
    "reproducible": "Reproducible",
    "partly_fixed": "Partly fixed",
    "improved": "Improved, not fixed",
    "changed": "Changed, not fixed",
    "explained": "Explained",
    "not_reproduced": "Not reproduced",
    "inconclusive": "Inconclusive",
    "needs_info": "Needs information",
    "cannot_run": "Cannot run",
    "retracted": "Retracted",
    "pending": "No verdict yet",
    "out_of_scope": "Out of scope",
    "closed": "Closed or locked",
    "out_of_sight": "Deleted, moved or uninstalled",
}
ORDERS = {
    "verdict": "By verdict",
    "recent": "Newest verdict first",
    "stale": "Oldest verdict first",
    "newest": "Highest number first",
    "oldest": "Lowest number first",
}
_NON_ANSWERS = ("inconclusive", "cannot_run", "out_of_scope")

_other, _standing = aliased(Run), aliased(Run)
_own_runs = select(func.count()).where(_other.issue_id == Issue.id).correlate(Issue)
# Runs are numbered within their issue: gaps between ids would count the private ones.
_RUN_NUMBER = _own_runs.where(_other.id <= Run.id).correlate(Run).scalar_subquery().label("run_number")
_ISSUE = (Issue.repository, Issue.number, Issue.title, Issue.private)
_PULL_CHECK = (
    Run.pull_answer,
    Verification.repository.label("pull_repository"),
    Verification.number.label("pull_number"),
    Verification.head,
)
# An answer such as `inconclusive` never stands, but it is all there is to say of an issue that has no other.
_last_answer = _own_runs.with_only_columns(func.max(_other.id)).where(_other.verdict_kind.in_(_NON_ANSWERS))
_IS_STANDING = _standing.id == func.coalesce(Issue.verdict_run_id, _last_answer.scalar_subquery())
_GROUP = case(
    (Issue.state.in_(OUT_OF_SIGHT), "out_of_sight"),
    (Issue.state != "open", "closed"),
    (_standing.retracted_by.is_not(None), "retracted"),
    (_standing.verdict_kind.in_(FIXED), "fixed"),
    else_=func.coalesce(_standing.verdict_kind, "pending"),
)
_RANK = case({name: place for place, name in enumerate(GROUPS)}, value=_GROUP, else_=len(GROUPS))
_JUDGED_AT = func.coalesce(_standing.finished_at, Issue.updated_at)
_SORT_KEYS: dict[str, tuple[Any, ...]] = {
    "verdict": (_RANK, _JUDGED_AT.desc()),
    "recent": (_standing.finished_at.is_(None), _JUDGED_AT.desc()),
    "stale": (_standing.finished_at.is_(None), _JUDGED_AT),
    "newest": (Issue.number.desc(),),
    "oldest": (Issue.number,),
}
_HAS_RUNS = _own_runs.with_only_columns(_other.id).exists()
_own_posts = select(Post).where(
    Post.issue_id == Run.issue_id, Post.run_id == Run.id, Post.kind.in_(("comment", "edit"))
)
_LAST_POST = _own_posts.order_by(Post.id.desc()).limit(1).correlate(Run)


def _lacks_a_machine(run: type[Run]) -> ColumnElement[bool]:
    return select(Execution.id).where(Execution.run_id == run.id, Execution.state != "done").correlate(run).exists()


LACKS_A_MACHINE = _lacks_a_machine(Run)


@dataclass(frozen=True)
class IssueFilter:
    """Which issues a visitor asked for, by the names of the address's parameters."""

    verdict: str | None = None
    q: str = ""
    sort: str = "verdict"

    def parameters(self) -> dict[str, str]:
        """Those that differ from their defaults."""
        defaults = vars(IssueFilter())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def path(self, verdict: str | None) -> str:
        return f"/?{urlencode(replace(self, verdict=verdict).parameters())}".removesuffix("?")


@dataclass(frozen=True)
class ShownVerdict:
    run: Run
    number: int
    post: Any
    """The state and note of the last attempt to tell it on GitHub, if there was one."""


@dataclass(frozen=True)
class IssueListPage:
    rows: Sequence[Any]
    number: int
    has_next: bool


@dataclass(frozen=True)
class Health:
    machine: Machine | None
    failures: Sequence[Any]


@dataclass(frozen=True)
class Reader:
    session: Session
    visible: ColumnElement[bool]
    job_seconds: float = math.inf
    """How long a job may run. The App ends it then, so an older one is not known to be running."""

    def has_hidden_issues(self) -> bool:
        hidden = select(Issue.id).where(~self.visible, ~in_public_repository(), _HAS_RUNS)
        return self.session.scalar(hidden.limit(1)) is not None

    def group_sizes(self, query: str = "") -> dict[str, int]:
        listed = self._listed(_GROUP.label("name")).where(matching(query)).subquery()
        counted = select(listed.c.name, func.count()).group_by(listed.c.name)
        sizes: dict[str, int] = dict(self.session.execute(counted).all())
        return {name: sizes[name] for name in GROUPS if name in sizes}

    def issues(self, group: str | None, page: int, words: str = "", order: str = "verdict") -> IssueListPage:
        its_group = _GROUP.label("group")
        query = self._listed(
            *_ISSUE,
            its_group,
            _standing.verdict_kind,
            _standing.retracted_by,
            _standing.finished_at,
            _own_runs.scalar_subquery().label("runs"),
            _lacks_a_machine(_standing).label("lacks_a_machine"),
        )
        query = query.where(matching(words)).order_by(*_SORT_KEYS[order], Issue.id.desc())
        return self._page(query.where(its_group == group) if group else query, page)

    def issue(self, repository: str, number: int) -> Issue | None:
        query = select(Issue).where(is_issue(repository, number), self.visible, ~Issue.is_pull)
        return self.session.scalar(query.order_by(Issue.repository != repository).limit(1))

    def issues_numbered(self, number: int) -> Sequence[Issue]:
        """Two at most, which is enough to tell that the number is ambiguous."""
        numbered = select(Issue).where(Issue.number == number, self.visible, ~Issue.is_pull)
        return self.session.scalars(numbered.limit(2)).all()

    def runs(self, issue: Issue, page: int) -> IssueListPage:
        columns = (Run.kind, Run.state, Run.verdict_kind, Run.retracted_by, Run.requested_by, Run.created_at, Run.note)
        post_state = _LAST_POST.with_only_columns(Post.state).scalar_subquery().label("post_state")
        query = select(Run.id, _RUN_NUMBER, *columns, *_PULL_CHECK, post_state, self._run_stage().label("stage"))
        query = query.join_from(Run, Issue).outerjoin(Run.verification)
        return self._page(query.where(Issue.id == issue.id).order_by(Run.id.desc()), page)

    def run(self, issue: Issue, number: int) -> Run | None:
        query = select(Run).filter_by(issue_id=issue.id).order_by(Run.id).offset(number - 1).limit(1)
        return self.session.scalar(query.options(defer(Run.thread), selectinload(Run.executions)))

    def standing_run(self, issue: Issue) -> tuple[Run, int] | None:
        """The run whose verdict stands, and its number."""
        standing = [answer for answer in self.answers(issue) if answer.run.id == issue.verdict_run_id]
        return (standing[0].run, standing[0].number) if standing else None

    def duplicates(self, run: Run) -> list[Duplicate]:
        """As they are now, so an issue also names those that were opened after its verdict."""
        if run.retracted_by:
            return []
        return duplicates_of(self.session, run.issue, stored_signatures(self.session, run), among=self.visible)

    def pull_checks(self, issue: Issue) -> Sequence[Any]:
        """The newest check of each pull request that was run against the issue, newest first."""
        of_the_issue = (
            select(func.max(Run.id)).join(Run.verification).where(Run.issue_id == issue.id, Run.kind == "pull")
        )
        newest = of_the_issue.group_by(Verification.repository, Verification.number).correlate(None)
        columns = (_RUN_NUMBER, Run.note, Run.created_at, self._run_stage().label("stage"), *_PULL_CHECK)
        query = select(*columns).join_from(Run, Issue).join(Run.verification).where(Run.id.in_(newest))
        return self.session.execute(query.order_by(Run.id.desc()).limit(PAGE_SIZE)).all()

    def stage(self, run: Run) -> str | None:
        return self.session.scalar(select(self._run_stage()).where(Run.id == run.id))

    def last_post(self, run: Run) -> Any:
        posts = select(Post.state, Post.note).filter_by(issue_id=run.issue_id, run_id=run.id)
        return self.session.execute(posts.where(Post.kind.in_(("comment", "edit"))).order_by(Post.id.desc())).first()

    def answers(self, issue: Issue) -> list[ShownVerdict]:
        """The verdict that stands, a later one that settled nothing, and the newest finding of each search."""
        newest = select(func.max(Run.id)).where(Run.issue_id == issue.id)
        last_verdict = newest.where(Run.verdict_kind.is_not(None)).correlate(None).scalar_subquery()
        has_finding = Run.kind.in_(SEARCHES) & Run.executions.any(Execution.result.is_not(None))
        searches = newest.where(has_finding).group_by(Run.kind).correlate(None)
        is_standing = Run.id == (issue.verdict_run_id or 0)
        settled_nothing = (Run.id == last_verdict) & Run.verdict_kind.in_(_NON_ANSWERS)
        query = select(Run, _RUN_NUMBER).join_from(Run, Issue).where(Issue.id == issue.id)
        query = query.where(is_standing | settled_nothing | Run.id.in_(searches)).order_by(~is_standing, Run.id.desc())
        rows = self.session.execute(query.options(defer(Run.thread))).all()
        return [ShownVerdict(run, number, self.last_post(run)) for run, number in rows]

    def queue(self, page: int) -> IssueListPage:
        """Jobs under way, then those that wait in the order of their start, then the runs that are held."""
        job = (Execution.runner, Execution.state, Execution.running_at, self._is_overdue().label("is_overdue"))
        query = select(*_ISSUE, _RUN_NUMBER, Run.kind, Run.note, Run.created_at, *job).join_from(Run, Issue)
        query = query.outerjoin(Execution, (Execution.run_id == Run.id) & Execution.state.in_(UNFINISHED))
        query = query.where(self.visible, Execution.id.is_not(None) | (Run.state == "held"))
        stage = case((Execution.state.in_(UNDER_WAY), 0), (Execution.state == "queued", 1), else_=2)
        return self._page(query.order_by(stage, Run.priority, Execution.id, Run.id), page)

    def runners(self, page: int) -> IssueListPage:
        def count(condition: ColumnElement[bool]) -> ColumnElement[int]:
            return func.count(case((condition, 1)))

        def last(condition: ColumnElement[bool]) -> ColumnElement[float]:
            return func.coalesce(func.max(case((condition, Execution.finished_at))), 0)

        is_done, is_recent = Execution.state == "done", Execution.finished_at > recently()
        has_failed = (Execution.state == "failed") & is_recent
        is_waiting = Execution.state.in_(UNFINISHED) & Execution.running_at.is_(None)
        query = self._jobs(
            Execution.runner,
            # A job that failed may have ended because no runner came, so its end is no sign of life.
            func.max(case((is_done, Execution.finished_at), else_=Execution.running_at)).label("last_seen"),
            count(Execution.state.in_(UNDER_WAY) & Execution.running_at.is_not(None)).label("running"),
            count(self._is_overdue()).label("overdue"),
            count(is_waiting).label("waiting"),
            func.min(case((is_waiting, Run.created_at))).label("waiting_since"),
            (last(has_failed) > last(is_done)).label("is_failing"),
            count(is_done & is_recent).label("done"),
            count(has_failed).label("failed"),
        )
        return self._page(query.group_by(Execution.runner).order_by(Execution.runner), page)

    def health(self, runner: str) -> Health:
        def newest(*columns: Any) -> Any:
            return self._jobs(*columns).where(Execution.runner == runner).order_by(Execution.finished_at.desc())

        last_done = self.session.scalar(newest(Execution.id).where(Execution.state == "done").limit(1))
        result = self.session.scalar(select(Execution.result).where(Execution.id == last_done))
        failures = newest(*_ISSUE, _RUN_NUMBER, Execution.note, Execution.finished_at)
        failures = failures.where(Execution.state == "failed", Execution.finished_at > recently())
        recent = self.session.execute(failures.limit(RECENT_FAILURES)).all()
        return Health(result.machine if result else None, recent)

    def _is_overdue(self) -> ColumnElement[bool]:
        began_before = max(0, time.time() - self.job_seconds)
        return Execution.state.in_(UNDER_WAY) & (func.coalesce(Execution.running_at, began_before) < began_before)

    def _run_stage(self) -> ColumnElement[str]:
        """A Run's state is `running` from the moment it is asked for, so its jobs say what is really happening."""
        has_begun = Execution.state.in_(UNDER_WAY) & Execution.running_at.is_not(None)
        return case(
            (Run.state != "running", Run.state),
            (Run.executions.any(self._is_overdue()), "overdue"),
            (Run.executions.any(has_begun), "running"),
            else_="waiting",
        )

    def _listed(self, *columns: Any) -> Any:
        return select(*columns).select_from(Issue).outerjoin(_standing, _IS_STANDING).where(self.visible, _HAS_RUNS)

    def _jobs(self, *columns: Any) -> Any:
        return select(*columns).select_from(Execution).join(Execution.run).join(Run.issue).where(self.visible)

    def _page(self, query: Any, number: int) -> IssueListPage:
        rows = self.session.execute(query.limit(PAGE_SIZE + 1).offset((number - 1) * PAGE_SIZE)).all()
        return IssueListPage(rows[:PAGE_SIZE], number, len(rows) > PAGE_SIZE)


def runner_state(runner: Any) -> str:
    """For a row of `Reader.runners`. docs/dashboard.md gives each state's meaning."""
    if runner.overdue:
        return "overdue"
    if runner.waiting and not runner.running:
        quiet_since = max(runner.waiting_since, runner.last_seen or 0)
        if time.time() - quiet_since > PATIENCE_SECONDS:
            return "offline"
    if runner.is_failing:
        return "failing"
    if runner.running:
        return "running"
    return "awaited" if runner.waiting else "idle"


def recently() -> float:
    return time.time() - RECENT_DAYS * 24 * 3600
