"""Runs a job's search until it ends or its budget does."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from repro_runner.build_provider import BuildProvider
from repro_runner.launcher import JobContext, OutOfTime
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import AnyFinding
from repro_runner.records.requests import Search
from repro_runner.searches.session import Session

MAX_ROWS = 200  # that a Result holds


def entry_point_of(kind: str) -> Callable[[Any, Session], None]:
    """The function `run(search, session)` of the module that is named after the kind."""
    run: Callable[[Any, Session], None] = import_module(f"{__package__}.{kind}").run
    return run


def run_search(
    search: Search, context: JobContext, provider: BuildProvider, keep: Callable[[AnyFinding, list[BuildResult]], None]
) -> tuple[AnyFinding, list[BuildResult]]:
    """Each search publishes an empty finding first, and the last that it publishes is its answer."""
    latest: list[AnyFinding] = []

    def on_finding(finding: AnyFinding, rows: list[BuildResult]) -> None:
        latest[:] = [finding]
        keep(finding, rows[-MAX_ROWS:])

    session = Session(context, provider, on_finding)
    try:
        entry_point_of(search.kind)(search, session)
        ending = "finished"
    except OutOfTime:
        ending = "out_of_time"
    return latest[0].model_copy(update={"ending": ending}), list(session.rows.values())[-MAX_ROWS:]
