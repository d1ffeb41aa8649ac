"""The checks of pull requests, whether they ran or not, and what each says of an issue."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, case, func, select
from sqlalchemy.orm import aliased, contains_eager

from triagebot.app.dashboard.queries import PAGE_SIZE, RUN_NUMBER, ListPage, Reader
from triagebot.app.dashboard.search import is_named, matching_pulls
from triagebot.store.tables import Issue, Run, Verification

# A pull request's own row follows its repository through a renaming.
_REPOSITORY = case((Issue.is_pull, Issue.repository), else_=Verification.repository)
# The bot's comment has one such line for each issue. Reading it there shows what was said, whatever the rules are now.
_ANSWER_LINE = re.compile(r"^\*\*(#(?P<number>[0-9]+) .*)\*\*$", re.MULTILINE)
_IN_WORDS = {
    "changed": "The pull request changed after the command was written, so nothing was run.",
    "no_ci": "CI had not started on this commit, so nothing was run.",
    "no wheels: building": "CI did not finish its wheel in time.",
    "no wheels: too_large": "Its wheel is too large.",
    "no wheels: expired": "Its wheel has expired.",
    "no wheels: none_coming": "CI has no wheel of this commit, and is not building one.",
    "no wheels: no_base": "CI has no wheel of its base.",
    "no wheels: no_access": "The App may not read CI's wheels.",
}


@dataclass(frozen=True)
class IssueResult:
    """What a check says of one issue."""

    number: int
    status: str
    sentence: str
    run: Any
    """The newest run for it, if there was one."""


@dataclass(frozen=True)
class Check:
    row: Verification
    newest_head: str
    """The pull request's head, as far as the App has seen."""
    results: list[IssueResult]

    @property
    def repository(self) -> str:
        return self.row.issue.repository if self.row.issue.is_pull else self.row.repository

    @property
    def number(self) -> int:
        return self.row.number

    @property
    def title(self) -> str:
        return self.row.issue.title if self.row.issue.is_pull else ""

    @property
    def url(self) -> str | None:
        """Its address on GitHub. One in another repository is on the same server as the issue that asked."""
        server, found, _ = (self.row.issue.url or "").partition(f"/{self.row.issue.repository}/")
        return f"{server}/{self.repository}/pull/{self.number}" if found else None

    @property
    def is_outdated(self) -> bool:
        return self.row.head != self.newest_head

    @property
    def note(self) -> str:
        return _IN_WORDS.get(self.row.doubt or self.row.note, self.row.note)

    def result_for(self, number: int) -> IssueResult | None:
        return next((result for result in self.results if result.number == number), None)


def newest_checks(reader: Reader, page: int = 1, query: str = "", *, only_waiting: bool = False) -> ListPage:
    """Lists the newest check of each pull request that matches the query."""
    checks = _visible_checks(reader).where(~_later_checks().exists(), matching_pulls(query, _REPOSITORY))
    if only_waiting:
        checks = checks.where(Verification.state.in_(("pending", "waiting")))
    listed = reader.page(checks, page)
    return ListPage(_with_results(reader, [row for (row,) in listed.rows]), page, listed.has_next)


def checks_of_pull(reader: Reader, repository: str, number: int) -> list[Check]:
    """Lists them newest first."""
    return _checks(reader, is_named(_REPOSITORY, repository), Verification.number == number)


def checks_of_issue(reader: Reader, issue: Issue) -> list[list[Check]]:
    """Lists the checks of each pull request that was ever held against the issue, newest first."""
    has_a_run = Verification.id.in_(select(Run.verification_id).where(Run.issue_id == issue.id, Run.kind == "pull"))
    is_linked = (Verification.asked_on_id == issue.id) | has_a_run
    # A check by an earlier release names the issues that it did not run in its answer alone.
    answer = case((Verification.issue_numbers == [], Verification.answer))
    columns = select(Verification.issue_id, Verification.number, Verification.issue_numbers, answer, is_linked)
    in_repository = columns.join(Verification.issue).where(Issue.repository == issue.repository)
    pulls = set()
    for answered_on, number, claimed, said, linked in reader.session.execute(in_repository):
        if linked or issue.number in claimed or issue.number in _sentences(said):
            pulls.add((answered_on, number))
    found = []
    for answered_on, number in sorted(pulls, reverse=True):
        if checks := _checks(reader, Verification.issue_id == answered_on, Verification.number == number):
            found.append(checks)
    return found


def check_of_run(reader: Reader, run: Run) -> Check | None:
    checks = _checks(reader, Verification.id == run.verification_id)
    return checks[0] if checks else None


def outdated_runs(pulls: list[list[Check]], issue: Issue) -> set[int]:
    """Gives the ids of the issue's runs on commits that their pull requests have left behind."""
    results = [check.result_for(issue.number) for checks in pulls for check in checks if check.is_outdated]
    return {result.run.id for result in results if result and result.run}


def _visible_checks(reader: Reader) -> Select[Verification]:
    query = select(Verification).join(Verification.issue).options(contains_eager(Verification.issue))
    return query.where(reader.visible).order_by(Verification.comment_id.desc(), Verification.id.desc())


def _later_checks() -> Any:
    """Selects the head of the same pull request as its later checks knew it, newest first."""
    later = aliased(Verification)
    is_same_pull = (later.issue_id == Verification.issue_id) & (later.number == Verification.number)
    is_same_pull &= Issue.is_pull | (later.repository == Verification.repository)
    # Comments' ids give the commands' order, whatever the order of their delivery.
    is_later = later.comment_id > Verification.comment_id
    query = select(func.coalesce(later.newer_head, later.head)).where(is_same_pull, is_later)
    return query.order_by(later.comment_id.desc()).correlate(Verification, Issue)


def _checks(reader: Reader, *conditions: ColumnElement[bool]) -> list[Check]:
    rows = reader.session.scalars(_visible_checks(reader).where(*conditions).limit(PAGE_SIZE)).all()
    return _with_results(reader, rows)


def _with_results(reader: Reader, rows: Sequence[Verification]) -> list[Check]:
    ids = [row.id for row in rows]
    head = func.coalesce(_later_checks().limit(1).scalar_subquery(), Verification.newer_head, Verification.head)
    heads = select(Verification.id, head).join(Verification.issue).where(Verification.id.in_(ids))
    newest_heads: dict[int, str] = dict(reader.session.execute(heads).all())
    columns = (Run.id, RUN_NUMBER, Run.verification_id, Run.pull_answer, Run.note, Issue.repository, Issue.number)
    query = select(*columns, reader.run_stage().label("stage")).join_from(Run, Issue).order_by(Run.id)
    runs = reader.session.execute(query.where(Run.verification_id.in_(ids), Run.kind == "pull", reader.visible)).all()
    checks = []
    for row in rows:
        newest_runs = {run.number: run for run in runs if run.verification_id == row.id}
        checks.append(Check(row, newest_heads[row.id], _results(reader, row, newest_runs)))
    return checks


def _results(reader: Reader, row: Verification, runs: dict[int, Any]) -> list[IssueResult]:
    sentences = _sentences(row.answer)
    results = []
    for number in sorted({*runs, *sentences} - _hidden_numbers(reader, row, sentences.keys() - runs.keys())):
        run = runs.get(number)
        if row.state == "done":
            status = (run and run.pull_answer) or "cannot_tell"
        elif row.state == "running" and run:
            status = run.stage
        else:
            status = row.state
        results.append(IssueResult(number, status, sentences.get(number, ""), run))
    return results


def _sentences(answer: str | None) -> dict[int, str]:
    return {int(line["number"]): line[1] for line in _ANSWER_LINE.finditer(answer or "")}


def _hidden_numbers(reader: Reader, row: Verification, numbers: set[int]) -> set[int]:
    """Picks the issues that the visitor may not see, such as one that was transferred after the check."""
    if not numbers:
        return set()
    named = select(Issue.number).where(Issue.repository == row.issue.repository, Issue.number.in_(numbers))
    return set(reader.session.scalars(named.where(~reader.visible)))
