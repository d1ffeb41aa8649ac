"""What the jobs of a run came to, in the form that every kind of run shares."""

from collections.abc import Callable
from dataclasses import dataclass

from repro_runner.records.result import Result
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.store.tables import Run, RunState


@dataclass(frozen=True)
class Ending:
    state: RunState
    note: str = ""
    record: Callable[[IssueTransaction, Run], None] | None = None
    """Stores and says what was found. It is called in the transaction that has just ended the run."""
    is_our_failure: bool = False
    """It says nothing about the bug, so the run is tried again while it has tries left."""


def results_of(run: Run) -> list[Result]:
    """Returns one for each machine that answered. A cancelled run has none."""
    if run.state == "cancelled":
        return []
    return [execution.result for execution in run.executions if execution.result]


def failures_of(run: Run) -> list[str]:
    """Returns the reason for each machine that did not answer."""
    if run.state == "cancelled":
        return [run.note]
    failed = [execution for execution in run.executions if execution.result is None]
    if len(run.executions) == 1:
        return [execution.note[:400] for execution in failed]
    return [f"{execution.runner}: {execution.note}"[:400] for execution in failed]
