"""What the pages read. Lists name their columns, since a whole Run or Execution brings every curve with it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.orm import Session, aliased, defer, selectinload

from repro_runner.contract import Machine
from triagebot.store.tables import UNDER_WAY, UNFINISHED, Execution, Issue, Run
from triagebot.verdict import FIXED

PAGE_SIZE = 50
RECENT_DAYS = 7
RECENT_FAILURES = 5

# In the order of what a maintainer can do about them.
GROUPS = {
    "fixed": "Fixed but still open",
    "regressed": "Regressed",
    "reproducible": "Reproducible",
    "improved": "Improved, not fixed",
    "changed": "Changed, not fixed",
    "not_reproduced": "Not reproduced",
    "inconclusive": "Inconclusive",
    "needs_info": "Needs information",
    "cannot_run": "Cannot run",
    "retracted": "Retracted",
    "pending": "No verdict yet",
    "out_of_scope": "Out of scope",
    "closed": "Closed or locked",
}

_other, _standing = aliased(Run), aliased(Run)
_own_runs = select(func.count()).where(_other.issue_id == Issue.id).correlate(Issue)
# Runs are numbered within their issue: gaps between ids would count the private ones.
_RUN_NUMBER = _own_runs.where(_other.id <= Run.id).correlate(Run).scalar_subquery().label("run_number")
_ISSUE = (Issue.repository, Issue.number, Issue.title, Issue.private)
# An answer such as `inconclusive` never stands, but it is all there is to say of an issue that has no other.
_last_answer = _own_runs.with_only_columns(func.max(_other.id)).where(
    _other.verdict_kind.in_(("inconclusive", "cannot_run", "out_of_scope"))
)
_IS_STANDING = _standing.id == func.coalesce(Issue.verdict_run_id, _last_answer.scalar_subquery())
_GROUP = case(
    (Issue.state != "open", "closed"),
    (_standing.retracted_by.is_not(None), "retracted"),
    (_standing.verdict_kind.in_(FIXED), "fixed"),
    else_=func.coalesce(_standing.verdict_kind, "pending"),
)


@dataclass(frozen=True)
class Page:
    rows: Sequence[Any]
    number: int
    has_next: bool


@dataclass(frozen=True)
class Health:
    machine: Machine | None
    is_failing: bool
    """Its last job to end gave no result."""
    failures: Sequence[Any]


@dataclass(frozen=True)
class Reader:
    session: Session
    visible: ColumnElement[bool]

    def group_sizes(self) -> dict[str, int]:
        listed = self._listed(_GROUP.label("name")).subquery()
        counted = select(listed.c.name, func.count()).group_by(listed.c.name)
        sizes: dict[str, int] = dict(self.session.execute(counted).all())
        return {name: sizes[name] for name in GROUPS if name in sizes}

    def issues(self, group: str | None, page: int) -> Page:
        its_group = _GROUP.label("group")
        query = self._listed(
            *_ISSUE,
            its_group,
            _standing.verdict_kind,
            _standing.retracted_by,
            _standing.finished_at,
            _own_runs.scalar_subquery().label("runs"),
        )
        rank = case({name: place for place, name in enumerate(GROUPS)}, value=_GROUP, else_=len(GROUPS))
        query = query.order_by(rank, func.coalesce(_standing.finished_at, Issue.updated_at).desc(), Issue.id.desc())
        return self._page(query.where(its_group == group) if group else query, page)

    def issue(self, repository: str, number: int) -> Issue | None:
        return self.session.scalar(select(Issue).filter_by(repository=repository, number=number).where(self.visible))

    def runs(self, issue: Issue, page: int) -> Page:
        columns = (Run.kind, Run.state, Run.verdict_kind, Run.retracted_by, Run.requested_by, Run.created_at, Run.note)
        query = select(Run.id, _RUN_NUMBER, *columns).join_from(Run, Issue).where(Issue.id == issue.id)
        return self._page(query.order_by(Run.id.desc()), page)

    def run(self, issue: Issue, number: int) -> Run | None:
        query = select(Run).filter_by(issue_id=issue.id).order_by(Run.id).offset(number - 1).limit(1)
        return self.session.scalar(query.options(defer(Run.thread), selectinload(Run.executions)))

    def standing_run(self, issue: Issue) -> tuple[Run, int] | None:
        query = select(Run, _RUN_NUMBER).join_from(Run, Issue).where(Run.id == issue.verdict_run_id)
        row = self.session.execute(query.options(defer(Run.thread))).first()
        return (row[0], row[1]) if row else None

    def queue(self, page: int) -> Page:
        """Jobs under way, then those that wait in the order of their start, then the runs that are held."""
        job = (Execution.runner, Execution.state, Execution.running_at)
        query = select(*_ISSUE, _RUN_NUMBER, Run.kind, Run.note, Run.created_at, *job).join_from(Run, Issue)
        query = query.outerjoin(Execution, (Execution.run_id == Run.id) & Execution.state.in_(UNFINISHED))
        query = query.where(self.visible, Execution.id.is_not(None) | (Run.state == "held"))
        stage = case((Execution.state.in_(UNDER_WAY), 0), (Execution.state == "queued", 1), else_=2)
        return self._page(query.order_by(stage, Run.priority, Execution.id, Run.id), page)

    def runners(self, page: int) -> Page:
        def count(condition: ColumnElement[bool]) -> ColumnElement[int]:
            return func.count(case((condition, 1)))

        is_done, is_recent = Execution.state == "done", Execution.finished_at > _recently()
        query = self._jobs(
            Execution.runner,
            # A job that failed may have ended because no runner came, so its end is no sign of life.
            func.max(case((is_done, Execution.finished_at), else_=Execution.running_at)).label("last_seen"),
            count(Execution.state.in_(UNDER_WAY) & Execution.running_at.is_not(None)).label("running"),
            count(Execution.state.in_(UNFINISHED) & Execution.running_at.is_(None)).label("waiting"),
            count(is_done & is_recent).label("done"),
            count((Execution.state == "failed") & is_recent).label("failed"),
        )
        return self._page(query.group_by(Execution.runner).order_by(Execution.runner), page)

    def health(self, runner: str) -> Health:
        def newest(*columns: Any) -> Any:
            return self._jobs(*columns).where(Execution.runner == runner).order_by(Execution.finished_at.desc())

        last_done = self.session.scalar(newest(Execution.id).where(Execution.state == "done").limit(1))
        result = self.session.scalar(select(Execution.result).where(Execution.id == last_done))
        ending = self.session.scalar(newest(Execution.state).where(Execution.state.in_(("done", "failed"))).limit(1))
        failures = newest(*_ISSUE, _RUN_NUMBER, Execution.note, Execution.finished_at)
        failures = failures.where(Execution.state == "failed", Execution.finished_at > _recently())
        recent = self.session.execute(failures.limit(RECENT_FAILURES)).all()
        return Health(result.machine if result else None, ending == "failed", recent)

    def _listed(self, *columns: Any) -> Any:
        has_runs = _own_runs.with_only_columns(_other.id).exists()
        return select(*columns).select_from(Issue).outerjoin(_standing, _IS_STANDING).where(self.visible, has_runs)

    def _jobs(self, *columns: Any) -> Any:
        return select(*columns).select_from(Execution).join(Execution.run).join(Run.issue).where(self.visible)

    def _page(self, query: Any, number: int) -> Page:
        rows = self.session.execute(query.limit(PAGE_SIZE + 1).offset((number - 1) * PAGE_SIZE)).all()
        return Page(rows[:PAGE_SIZE], number, len(rows) > PAGE_SIZE)


def _recently() -> float:
    return time.time() - RECENT_DAYS * 24 * 3600
