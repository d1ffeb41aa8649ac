"""One command for each search. Its name, help and default budget come from the search's record in the contract."""

import inspect
from collections.abc import Callable
from typing import Annotated

import typer

from repro_runner.records.requests import SEARCH_REQUESTS
from triagebot.cli import options
from triagebot.cli.flags import RunFlags, with_run_flags

VaryOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUES", help="Such as C=1..8 or dtype=float16,float32. Several make a grid."),
]
CommitsOption = Annotated[
    bool, typer.Option("--commits", help="Go on from two nightlies to one commit, with CI's wheels. Needs a token.")
]
OWN_OPTIONS = {"vary": "sweep", "commits": "bisect"}
"""The options that only one search has."""


def search_commands() -> list[Callable[..., None]]:
    return [with_run_flags(_command(kind)) for kind in SEARCH_REQUESTS]


def _command(kind: str) -> Callable[..., None]:
    record = SEARCH_REQUESTS[kind]
    default_budget: float = record.model_fields["seconds"].default

    def command(
        report: options.ReportArgument,
        flags: RunFlags,
        vary: VaryOption = None,
        budget: options.BudgetOption = default_budget,
        symptom: options.SymptomOption = None,
        commits: CommitsOption = False,
    ) -> None:
        from triagebot.cli.searching import search
        from triagebot.usecases.reading import read_report

        search(kind, read_report(report, symptom), flags, vary or [], budget, commits=commits)

    parameters = inspect.signature(command).parameters.values()
    offered = [parameter for parameter in parameters if OWN_OPTIONS.get(parameter.name, kind) == kind]
    vars(command)["__signature__"] = inspect.Signature(offered)
    command.__name__, command.__doc__ = kind, record.__doc__
    return command
