"""`triagebot recheck`."""

from typing import Annotated

import typer

from triagebot.cli import options
from triagebot.cli.search_options import DEFAULTS, BudgetOption, Flags

BUDGET = 8 * 3600  # a night


def recheck(
    source: Annotated[str, typer.Argument(metavar="FOLDER|OWNER/REPO", help="A folder of reports, or a repository.")],
    label: Annotated[list[str] | None, typer.Option(help="Open issues with this label. Repeatable.")] = None,
    milestone: Annotated[str | None, typer.Option(help="Open issues in this milestone, by title or number.")] = None,
    build: options.BuildsOption = None,
    device: options.DeviceOption = None,
    wheels: options.WheelsOption = None,
    out: options.OutOption = None,
    as_json: options.JsonOption = False,
    budget: BudgetOption = BUDGET,
    fresh: Annotated[bool, typer.Option("--fresh", help="Run every report again, in place of resuming.")] = False,
    seconds: options.SecondsOption = DEFAULTS.seconds,
    iterations: options.IterationsOption = None,
    max_memory: options.MaxMemoryOption = None,
    stall_seconds: options.StallOption = DEFAULTS.stall_seconds,
    env: options.EnvironmentOption = None,
    sandbox: options.SandboxOption = True,
) -> None:
    """Run many reports and give one table. It posts nothing, and resumes where it stopped."""
    from triagebot.cli.rechecking import Recheck
    from triagebot.recheck.listing import reports_in

    limits = seconds, iterations, max_memory, stall_seconds
    flags = Flags(build, device, wheels, out, as_json, budget, None, *limits, env, sandbox)
    Recheck(reports_in(source, label or [], milestone), flags, fresh).run()
