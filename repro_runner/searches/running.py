"""Runs a job's search until it ends or its budget does."""

from collections.abc import Callable

from repro_runner.build_provider import BuildProvider
from repro_runner.contract import AnyFinding, Bisect, BuildResult, DraftTest, Minimize, Search, Sweep
from repro_runner.launcher import JobContext
from repro_runner.searches.bisect import bisect
from repro_runner.searches.draft import draft_test
from repro_runner.searches.minimize import minimize
from repro_runner.searches.session import Budget, OutOfTime, Session
from repro_runner.searches.sweep import sweep

MAX_ROWS = 200  # that a Result holds


def run_search(
    search: Search, context: JobContext, provider: BuildProvider, keep: Callable[[AnyFinding, list[BuildResult]], None]
) -> tuple[AnyFinding, list[BuildResult]]:
    """Each search publishes an empty finding first, and the last that it publishes is its answer."""
    latest: list[AnyFinding] = []

    def on_finding(finding: AnyFinding, rows: list[BuildResult]) -> None:
        latest[:] = [finding]
        keep(finding, rows[-MAX_ROWS:])

    session = Session(context, provider, Budget(search.seconds), on_finding)
    try:
        _start(search, session)
        ending = "finished"
    except OutOfTime:
        ending = "out_of_time"
    return latest[0].model_copy(update={"ending": ending}), list(session.rows.values())[-MAX_ROWS:]


def _start(search: Search, session: Session) -> None:
    match search:
        case Bisect():
            bisect(search, session)
        case Sweep():
            sweep(search, session)
        case Minimize():
            minimize(search, session)
        case DraftTest():
            draft_test(search, session)
