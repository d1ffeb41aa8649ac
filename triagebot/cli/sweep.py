"""`triagebot sweep`."""

from typing import Annotated

import typer

from repro_runner.contract import Sweep
from triagebot.cli import options
from triagebot.cli.search_options import DEFAULTS, BudgetOption, Flags

BUDGET = Sweep().seconds


def sweep(
    report: options.ReportArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUES", help="Such as C=1..8 or dtype=float16,float32. Several make a grid."),
    ] = None,
    build: options.BuildsOption = None,
    device: options.DeviceOption = None,
    wheels: options.WheelsOption = None,
    out: options.OutOption = None,
    as_json: options.JsonOption = False,
    budget: BudgetOption = BUDGET,
    symptom: options.SymptomOption = None,
    seconds: options.SecondsOption = DEFAULTS.seconds,
    iterations: options.IterationsOption = None,
    max_memory: options.MaxMemoryOption = None,
    stall_seconds: options.StallOption = DEFAULTS.stall_seconds,
    env: options.EnvironmentOption = None,
    sandbox: options.SandboxOption = True,
) -> None:
    """Rerun the repro over values of its own variables, and find where the bug starts."""
    from triagebot.cli.searching import search

    limits = seconds, iterations, max_memory, stall_seconds
    search(
        "sweep", report, Flags(build, device, wheels, out, as_json, budget, symptom, *limits, env, sandbox), vary or []
    )
