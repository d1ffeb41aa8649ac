"""What an operator has to mend, as far as the database shows it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import aliased

from triagebot.app.dashboard.queries import PATIENCE_SECONDS, Reader, recently
from triagebot.app.dashboard.runners import list_runners
from triagebot.app.issue.config import CONFIG_PATH
from triagebot.store.tables import CI_KINDS, Issue, Post, Run
from triagebot.verdict import FIXED

EXAMPLES = 5

_RUNNER_ADVICE = {
    "offline": (
        "takes none of the jobs that come for it",
        "Check that the Mac is on and logged in, that its runner service is running, and that it has these labels.",
    ),
    "unreachable": (
        "could not be sent its last job",
        "Read the reason under Runners, and check the runner repository, its workflow and the App's access to it.",
    ),
    "no_builds": (
        "could install no build for its last job",
        "Read the reason under Runners. Check the Mac's disk, and that it reaches the indexes of torch.",
    ),
    "overdue": (
        "has a job that should have ended by now",
        "Check that the Mac is on, and that the App can reach it.",
    ),
    "failing": (
        "gave no result for its last job",
        "Read the reason under Runners, and run repro-runner doctor on the Mac.",
    ),
}


@dataclass(frozen=True)
class Problem:
    text: str
    remedy: str
    runner: str | None = None
    """The runner that `text` is said of."""
    issues: Sequence[Any] = ()
    """The newest of the issues that have it, each with its `note`."""
    count: int = 0


def problems_of(reader: Reader) -> list[Problem]:
    return [*_runner_problems(reader), *_issue_problems(reader)]


def _runner_problems(reader: Reader) -> Iterator[Problem]:
    for runner in list_runners(reader, 1).rows:
        if advice := _RUNNER_ADVICE.get(runner.state):
            yield Problem(*advice, runner=runner.name)


def _issue_problems(reader: Reader) -> Iterator[Problem]:
    is_stuck = (Post.state == "pending") & (Post.created_at < time.time() - PATIENCE_SECONDS)
    kinds = [
        (
            "GitHub refused a comment, so nobody has seen it",
            "Check that the App is installed on the repository and may write issues. It tries again for a while; "
            "after that, comment /repro.",
            _undelivered(Post.state == "failed"),
        ),
        (
            "A comment was kept back, since the repository's settings cannot be used",
            f"Mend {CONFIG_PATH} on the default branch, or let the App read it. The comment is then sent.",
            _undelivered((Post.state == "withheld") & Post.note.startswith(CONFIG_PATH)),
        ),
        (
            "A comment has been waiting to be sent",
            "The App keeps trying. Its log has GitHub's answers, as step_failed or rate_limited.",
            _undelivered(is_stuck),
        ),
        (
            "The newest run gave no verdict",
            "Mend the cause, and comment /repro to run it again at once.",
            _failed_runs(),
        ),
        (
            "Called fixed, but not every machine ran it",
            "Do not close it yet. Bring the missing machine back, and comment /repro.",
            _incomplete_fixes(reader),
        ),
    ]
    for text, remedy, query in kinds:
        query = query.add_columns(func.count().over().label("total")).where(reader.visible, Issue.state == "open")
        if rows := reader.session.execute(query.limit(EXAMPLES)).all():
            yield Problem(text, remedy, issues=rows, count=rows[0].total)


def _undelivered(state: ColumnElement[bool]) -> Any:
    """The last attempt to say each thing, if it is recent or about the verdict that stands."""
    later = aliased(Post)
    said_again = select(later.id).where(
        later.issue_id == Post.issue_id,
        later.run_id.is_not_distinct_from(Post.run_id),
        later.kind.in_(("comment", "edit")),
        later.id > Post.id,
    )
    is_current = (Post.run_id == Issue.verdict_run_id) | (Post.id == Issue.verdict_post_id)
    is_recent_answer = Post.asked & (Post.created_at > recently()) & _is_after_the_verdict()
    query = select(Issue.repository, Issue.number, Post.note).join_from(Post, Issue)
    query = query.where(state, Post.kind.in_(("comment", "edit")), is_current | is_recent_answer, ~said_again.exists())
    return query.order_by(Post.id.desc())


def _is_after_the_verdict() -> ColumnElement[bool]:
    return Post.id > func.coalesce(Issue.verdict_post_id, 0)


def _failed_runs() -> Any:
    later = aliased(Run)
    # A run on CI's wheels answers for itself, and says nothing about the issue's own runs.
    is_later = (later.issue_id == Run.issue_id) & (later.id > Run.id) & later.kind.not_in(CI_KINDS)
    has_later = select(later.id).where(is_later).exists()
    query = select(Issue.repository, Issue.number, Run.note).join_from(Run, Issue)
    is_current = Issue.verdict_run_id.is_(None) | (Run.created_at > recently())
    has_failed = (Run.state == "failed") & Run.kind.not_in(CI_KINDS)
    return query.where(has_failed, is_current, ~has_later).order_by(Run.id.desc())


def _incomplete_fixes(reader: Reader) -> Any:
    is_fixed = Run.verdict_kind.in_(FIXED) & Run.retracted_by.is_(None)
    lacking = reader.lacking_a_machine(is_fixed & (Run.id == Issue.verdict_run_id) & (Issue.state == "open"))
    query = select(Issue.repository, Issue.number, Run.note).join_from(Run, Issue)
    return query.where(Run.id.in_(lacking)).order_by(Run.id.desc())
