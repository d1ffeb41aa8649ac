"""What the pages read. Lists name their columns, since a whole Run or Execution brings every curve with it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.orm import Session, aliased, defer, selectinload

from triagebot.answer.words.duplicates import Duplicate
from triagebot.app.dashboard.access import in_public_repository, was_public
from triagebot.app.dashboard.search import is_named, matching_issues
from triagebot.pulls.narrowing import CannotNarrow, CommitRange, Narrowed, narrowed
from triagebot.store.signatures import StoredSignature, duplicates_of, stored_signatures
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
RUN_NUMBER = _own_runs.where(_other.id <= Run.id).correlate(Run).scalar_subquery().label("run_number")
ISSUE_COLUMNS = (Issue.repository, Issue.number, Issue.title, Issue.private, Issue.state.label("issue_state"))
_PULL_CHECK = (
    Run.pull_answer,
    Verification.repository.label("pull_repository"),
    Verification.number.label("pull_number"),
    Verification.head,
)
_last_id = _own_runs.with_only_columns(func.max(_other.id))
_asks_for_more = _last_id.where(_other.id == Issue.verdict_run_id, _other.verdict_kind == "needs_info")
_with_more = _last_id.where(_other.kind == "repro", _other.verdict_kind.is_distinct_from("needs_info"))
# A request for information is over once a later run has something to go on, whatever becomes of that run.
_VERDICT_ID = case((_with_more.scalar_subquery() > _asks_for_more.scalar_subquery(), None), else_=Issue.verdict_run_id)
# An answer such as `inconclusive` never stands, but it is all there is to say of an issue that has no other.
_LAST_NON_ANSWER = _last_id.where(
    _other.verdict_kind.in_(_NON_ANSWERS), _other.id > func.coalesce(Issue.verdict_run_id, 0)
).scalar_subquery()
_IS_STANDING = _standing.id == func.coalesce(_VERDICT_ID, _LAST_NON_ANSWER)
_newest_repro = _own_runs.where(_other.kind == "repro").order_by(_other.id.desc()).limit(1)
_note_if_held = _newest_repro.with_only_columns(case((_other.state == "held", _other.note))).scalar_subquery()
_WHY_HELD = case((Issue.state == "open", _note_if_held))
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
_OP = select(func.max(StoredSignature.op)).where(StoredSignature.run_id == _standing.id).scalar_subquery()
_HAS_RUNS = _own_runs.with_only_columns(_other.id).exists()
_own_posts = select(Post).where(
    Post.issue_id == Run.issue_id, Post.run_id == Run.id, Post.kind.in_(("comment", "edit"))
)
_LAST_POST = _own_posts.order_by(Post.id.desc()).limit(1).correlate(Run)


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
class ShownNarrowing:
    run_number: int
    found: Narrowed | None
    """None while it runs."""


@dataclass(frozen=True)
class ShownVerdict:
    run: Run
    number: int
    post: Any
    """The state and note of the last attempt to tell it on GitHub, if there was one."""
    narrowing: ShownNarrowing | None


@dataclass(frozen=True)
class ListPage:
    rows: Sequence[Any]
    number: int
    has_next: bool


@dataclass(frozen=True)
class Reader:
    session: Session
    visible: ColumnElement[bool]
    job_seconds: float = math.inf
    """How long a job may run. The App ends it then, so an older one is not known to be running."""

    def why_hidden(self) -> set[str]:
        """Says of the issues that the visitor may not see whether they are unconfirmed, uninstalled or private."""
        reason = case(
            (Issue.state == "uninstalled", "uninstalled"),  # these are stored as private
            (~in_public_repository(), "private"),
            (was_public(), "unconfirmed"),
            else_="gone",
        )
        return set(self.session.scalars(select(reason).where(~self.visible, _HAS_RUNS).distinct()))

    def group_sizes(self, query: str = "") -> dict[str, int]:
        listed = self._listed(_GROUP.label("name")).where(matching_issues(query)).subquery()
        counted = select(listed.c.name, func.count()).group_by(listed.c.name)
        sizes: dict[str, int] = dict(self.session.execute(counted).all())
        return {name: sizes[name] for name in GROUPS if name in sizes}

    def issues(self, group: str | None, page: int, words: str = "", order: str = "verdict") -> ListPage:
        its_group = _GROUP.label("group")
        query = self._listed(
            *ISSUE_COLUMNS,
            its_group,
            _standing.verdict_kind,
            _standing.retracted_by,
            _standing.finished_at,
            _own_runs.scalar_subquery().label("runs"),
            _standing.id.label("run_id"),
            _WHY_HELD.label("why_held"),
            _OP.label("op"),
        )
        query = query.where(matching_issues(words)).order_by(*_SORT_KEYS[order], Issue.id.desc())
        return self.page(query.where(its_group == group) if group else query, page)

    def issue(self, repository: str, number: int) -> Issue | None:
        query = select(Issue).where(
            is_named(Issue.repository, repository), Issue.number == number, self.visible, ~Issue.is_pull
        )
        return self.session.scalar(query.order_by(Issue.repository != repository).limit(1))

    def issues_numbered(self, number: int) -> Sequence[Issue]:
        """Two at most, which is enough to tell that the number is ambiguous."""
        numbered = select(Issue).where(Issue.number == number, self.visible, ~Issue.is_pull)
        return self.session.scalars(numbered.limit(2)).all()

    def runs(self, issue: Issue, page: int) -> ListPage:
        columns = (Run.kind, Run.state, Run.verdict_kind, Run.retracted_by, Run.requested_by, Run.created_at, Run.note)
        post_state = _LAST_POST.with_only_columns(Post.state).scalar_subquery().label("post_state")
        query = select(Run.id, RUN_NUMBER, *columns, *_PULL_CHECK, post_state, self.run_stage().label("stage"))
        query = query.join_from(Run, Issue).outerjoin(Run.verification)
        return self.page(query.where(Issue.id == issue.id).order_by(Run.id.desc()), page)

    def run(self, issue: Issue, number: int) -> Run | None:
        query = select(Run).filter_by(issue_id=issue.id).order_by(Run.id).offset(number - 1).limit(1)
        return self.session.scalar(query.options(defer(Run.thread), selectinload(Run.executions)))

    def standing_id(self, issue: Issue) -> int | None:
        run_id: int | None = self.session.scalar(select(_VERDICT_ID).where(Issue.id == issue.id))
        return run_id

    def why_held(self, issue: Issue) -> str | None:
        reason: str | None = self.session.scalar(select(_WHY_HELD).where(Issue.id == issue.id))
        return reason

    def ops(self, run: Run) -> list[str]:
        return sorted({signature.op for signature in stored_signatures(self.session, run) if signature.op})

    def narrowing(self, bisection: Run) -> ShownNarrowing | None:
        """Gives the newest search among the commits between the bisection's two nightlies."""
        if not bisection.commit_range:
            return None
        query = select(Run, RUN_NUMBER).join_from(Run, Issue).options(defer(Run.thread)).order_by(Run.id.desc())
        of_it = query.where(Run.issue_id == bisection.issue_id, Run.kind == "narrowing", Run.retry_of == bisection.id)
        row = self.session.execute(of_it.limit(1)).first()
        if row is None:
            return None
        run, number = row
        if run.state == "running":
            return ShownNarrowing(number, None)
        among_nightlies, among_commits = bisection.executions[0].result, run.executions[0].result
        if not (among_nightlies and among_commits):
            return ShownNarrowing(number, Narrowed(why_not=run.note or f"its run was {run.state}"))
        try:
            span = CommitRange.model_validate_json(bisection.commit_range)
            return ShownNarrowing(number, narrowed(among_nightlies, span, among_commits))
        except CannotNarrow as obstacle:
            return ShownNarrowing(number, Narrowed(why_not=str(obstacle)))

    def lacking_a_machine(self, runs: ColumnElement[bool]) -> set[int]:
        """Picks those of the runs in which one of several machines gave no Result, or one in which nothing ran."""
        jobs = select(func.count()).where(Execution.run_id == Run.id).correlate(Run).scalar_subquery()
        # The stored verdict holds each machine's kind but not its Result, so it is small.
        query = select(Run.id, jobs, Run.__table__.c.verdict).join_from(Run, Issue)
        lacking = set()
        for id, sent, verdict in self.session.execute(query.where(runs, jobs > 1, Run.verdict_kind.is_not(None))):
            answered = [machine for machine in verdict["machines"] if machine["kind"] != "cannot_run"]
            if 0 < len(answered) < sent:
                lacking.add(id)
        return lacking

    def duplicates(self, run: Run) -> list[Duplicate]:
        """As they are now, so an issue also names those that were opened after its verdict."""
        if run.retracted_by:
            return []
        signatures = stored_signatures(self.session, run)
        return duplicates_of(self.session, run.issue, signatures, among=self.visible, limit=None)

    def stage(self, run: Run) -> str | None:
        return self.session.scalar(select(self.run_stage()).where(Run.id == run.id))

    def last_post(self, run: Run) -> Any:
        posts = select(Post.state, Post.note).filter_by(issue_id=run.issue_id, run_id=run.id)
        return self.session.execute(posts.where(Post.kind.in_(("comment", "edit"))).order_by(Post.id.desc())).first()

    def answers(self, issue: Issue) -> list[ShownVerdict]:
        """The verdict that stands, a later one that settled nothing, and the newest finding of each search."""
        newest = select(func.max(Run.id)).where(Run.issue_id == issue.id)
        last_verdict = newest.where(Run.verdict_kind.is_not(None)).correlate(None).scalar_subquery()
        has_finding = Run.kind.in_(SEARCHES) & Run.executions.any(Execution.result.is_not(None))
        searches = newest.where(has_finding).group_by(Run.kind).correlate(None)
        is_standing = Run.id == (self.standing_id(issue) or 0)
        settled_nothing = (Run.id == last_verdict) & Run.verdict_kind.in_(_NON_ANSWERS)
        query = select(Run, RUN_NUMBER).join_from(Run, Issue).where(Issue.id == issue.id)
        query = query.where(is_standing | settled_nothing | Run.id.in_(searches)).order_by(~is_standing, Run.id.desc())
        rows = self.session.execute(query.options(defer(Run.thread))).all()
        return [ShownVerdict(run, number, self.last_post(run), self.narrowing(run)) for run, number in rows]

    def queue(self, page: int) -> ListPage:
        """Jobs under way, then those that wait in the order of their start, then the runs that are held."""
        job = (Execution.runner, Execution.state, Execution.running_at, self.is_overdue().label("is_overdue"))
        query = select(*ISSUE_COLUMNS, RUN_NUMBER, Run.kind, Run.note, Run.created_at, *job).join_from(Run, Issue)
        query = query.outerjoin(Execution, (Execution.run_id == Run.id) & Execution.state.in_(UNFINISHED))
        query = query.where(self.visible, Execution.id.is_not(None) | (Run.state == "held"))
        stage = case((Execution.state.in_(UNDER_WAY), 0), (Execution.state == "queued", 1), else_=2)
        return self.page(query.order_by(stage, Run.priority, Execution.id, Run.id), page)

    def is_overdue(self) -> ColumnElement[bool]:
        began_before = max(0, time.time() - self.job_seconds)
        return Execution.state.in_(UNDER_WAY) & (func.coalesce(Execution.running_at, began_before) < began_before)

    def run_stage(self) -> ColumnElement[str]:
        """A Run's state is `running` from the moment it is asked for, so its jobs say what is really happening."""
        has_begun = Execution.state.in_(UNDER_WAY) & Execution.running_at.is_not(None)
        return case(
            (Run.state != "running", Run.state),
            (Run.executions.any(self.is_overdue()), "overdue"),
            (Run.executions.any(has_begun), "running"),
            else_="waiting",
        )

    def _listed(self, *columns: Any) -> Any:
        return select(*columns).select_from(Issue).outerjoin(_standing, _IS_STANDING).where(self.visible, _HAS_RUNS)

    def page(self, query: Any, number: int) -> ListPage:
        rows = self.session.execute(query.limit(PAGE_SIZE + 1).offset((number - 1) * PAGE_SIZE)).all()
        return ListPage(rows[:PAGE_SIZE], number, len(rows) > PAGE_SIZE)


def recently() -> float:
    return time.time() - RECENT_DAYS * 24 * 3600
