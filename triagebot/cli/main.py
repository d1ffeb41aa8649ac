"""The `triagebot` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import inspect
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro_runner.errors import RunnerError
from repro_runner.records.base import DEFAULT_DEVICE
from repro_runner.records.requests import SEARCH_REQUESTS
from repro_runner.terminal import run_command, say, version_option
from triagebot.cli import options
from triagebot.cli.diagnose import diagnose
from triagebot.cli.options import RunFlags, print_json, with_run_flags
from triagebot.cli.parse import parse
from triagebot.cli.setup import setup
from triagebot.errors import TriageError

if TYPE_CHECKING:
    from repro_runner.judge.trend import Trend

CANNOT_TELL = 125  # `git bisect run` skips the commit
ALLOCATOR_LOG = {"PYTORCH_DEBUG_MPS_ALLOCATOR": "15"}  # totals, allocations, reuse and releases
PROFILER_LOG = {"PYTORCH_MPS_LOG_PROFILE_INFO": "15"}  # each operation, copy and CPU fallback, and their statistics
VaryOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUES", help="Such as C=1..8 or dtype=float16,float32. Several make a grid."),
]
CommitsOption = Annotated[
    bool, typer.Option("--commits", help="Go on from two nightlies to one commit, with CI's wheels. Needs a token.")
]
OWN_OPTIONS = {"vary": "sweep", "commits": "bisect"}
"""The options that only one search has."""
RECHECK_BUDGET = 8 * 3600  # a night


@with_run_flags
def run(
    report: options.ReportArgument,
    flags: RunFlags,
    check: Annotated[
        bool, typer.Option("--check", help="For `git bisect run`: exit 1 if the newest build shows, 125 if unsure.")
    ] = False,
    symptom: options.SymptomOption = None,
    cut_down: Annotated[
        bool, typer.Option("--cut-down", help="Run a model that is too large with few layers and random weights.")
    ] = False,
    debug_allocator: Annotated[bool, typer.Option("--debug-allocator", help="Log the MPS allocator's work.")] = False,
    debug_profiler: Annotated[bool, typer.Option("--debug-profiler", help="Log the MPS profiler's output.")] = False,
) -> None:
    """Run a report on several builds of torch, and give the verdict."""
    from triagebot.answer.terminal import show
    from triagebot.answer.verdict import verdict_answer
    from triagebot.api import read_report, run_report
    from triagebot.verdict import newest_outcome

    logging = {**(ALLOCATOR_LOG if debug_allocator else {}), **(PROFILER_LOG if debug_profiler else {})}
    try:
        spec, chosen = read_report(report, symptom), flags.run_options()
        if cut_down:
            spec = spec.model_copy(update={"cut_down_models": True})
        answer = run_report(spec, replace(chosen, environment={**logging, **chosen.environment}))
        if flags.as_json:
            print_json(answer.summary())
        else:
            show(verdict_answer(answer.spec, answer.verdict))
        if flags.out:
            answer.save(flags.out)
    except (TriageError, RunnerError, OSError) as error:
        if not check:
            raise
        say(f"triagebot: {error}")  # any other status would mark the commit as bad
        raise typer.Exit(CANNOT_TELL) from error
    if check:
        deciding = answer.verdict.deciding
        outcome = newest_outcome(deciding.result) if deciding else "not_run"
        raise typer.Exit({"clear": 0, "shows": 1}.get(outcome, CANNOT_TELL))


@with_run_flags
def verify(
    pull: Annotated[str, typer.Argument(metavar="PULL", help="A pull request's URL, or owner/repo#N.")],
    flags: options.FlagsWithoutBuilds,
    issue: Annotated[
        list[int] | None, typer.Option("--issue", min=1, help="Check this issue, not those that it names. Repeatable.")
    ] = None,
    commit: Annotated[
        str | None, typer.Option("--commit", metavar="SHA", help="Run nothing unless this commit is still its head.")
    ] = None,
) -> None:
    """Say whether a pull request fixes the issues that it names.

    It runs them on CI's wheels of its base and its head, and so takes no --build.
    """
    from triagebot.cli.verifying import verify_pull

    verification = verify_pull(pull, flags.run_options(), issues=issue or (), commit=commit)
    if flags.as_json:
        print_json(verification.summary())
    else:
        verification.show()
    if flags.out:
        verification.save(flags.out)


def _search_command(kind: str) -> Callable[..., None]:
    """Make a search's command, whose name, help and default budget come from its request's record."""
    record = SEARCH_REQUESTS[kind]
    default_budget: float = record.model_fields["seconds"].default

    def command(
        report: options.ReportArgument,
        flags: RunFlags,
        vary: VaryOption = None,
        budget: options.BudgetOption = default_budget,
        symptom: options.SymptomOption = None,
        commits: CommitsOption = False,
        start: options.FromOption = None,
    ) -> None:
        from triagebot.api import read_report
        from triagebot.cli.searching import search

        search(kind, read_report(report, symptom), flags, vary or [], budget, commits=commits, start=start)

    parameters = inspect.signature(command).parameters.values()
    offered = [parameter for parameter in parameters if OWN_OPTIONS.get(parameter.name, kind) == kind]
    vars(command)["__signature__"] = inspect.Signature(offered)
    command.__name__, command.__doc__ = kind, record.__doc__
    return command


@with_run_flags
def recheck(
    source: Annotated[str, typer.Argument(metavar="FOLDER|OWNER/REPO", help="A folder of reports, or a repository.")],
    flags: RunFlags,
    label: Annotated[list[str] | None, typer.Option(help="Open issues with this label. Repeatable.")] = None,
    milestone: Annotated[str | None, typer.Option(help="Open issues in this milestone, by title or number.")] = None,
    budget: options.BudgetOption = RECHECK_BUDGET,
    fresh: Annotated[bool, typer.Option("--fresh", help="Run every report again, in place of resuming.")] = False,
) -> None:
    """Run many reports and give one table. It posts nothing, and resumes where it stopped."""
    from triagebot.cli.rechecking import Recheck, reports_in

    work = Recheck(reports_in(source, label or [], milestone), flags.run_options(), fresh, budget)

    def print_table() -> None:
        if flags.as_json:
            print_json(work.table.summary())
        else:
            print(work.table.markdown(), end="", flush=True)

    try:
        work.run()
    except KeyboardInterrupt:
        print_table()
        raise
    print_table()


def render(
    report: options.ReportArgument,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: stdout.")] = None,
    device: options.DeviceOption = None,
    symptom: options.SymptomOption = None,
) -> None:
    """Write the report's standalone script."""
    from triagebot.api import read_report
    from triagebot.script import render_script

    script = render_script(read_report(report, symptom), device or DEFAULT_DEVICE).encode()
    if output:
        output.write_bytes(script)
    else:
        sys.stdout.buffer.write(script)
        sys.stdout.flush()


def judge(
    curves: Annotated[list[Path], typer.Argument(metavar="CURVE.csv...", help="Curves, as `run --out` writes them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")] = False,
) -> None:
    """Say of each memory curve whether it is a leak, flat or unsure, and at what rate it grows."""
    from triagebot.curve_csv import judge_curve  # numpy would slow the start of every other command

    # Every file is judged first, so that a bad one cannot leave a list of answers that looks whole.
    for path, found in [(path, judge_curve(path)) for path in curves]:
        typer.echo(_trend_as_json(path, found) if as_json else _trend_as_text(path, found))


def _trend_as_json(path: Path, trend: "Trend") -> str:
    return json.dumps(
        {
            "file": str(path),
            "trend": trend.kind,
            "counter": trend.counter,
            "bytes_per_iteration": trend.bytes_per_iteration,
            "interval": trend.interval,
            "noise_floor": trend.noise_floor,
        }
    )


def _trend_as_text(path: Path, trend: "Trend") -> str:
    from triagebot.answer.units import size

    if trend.kind == "flat":
        return f"{path}: flat, any growth in {trend.counter} is under {size(trend.noise_floor)} per iteration"
    rate, low, high = map(size, (trend.bytes_per_iteration, *trend.interval))
    return f"{path}: {trend.kind}, {trend.counter} changes by {rate} per iteration ({low} to {high})"


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    poll: Annotated[bool, typer.Option("--poll", help="Ask GitHub for news, so that no public URL is needed.")] = False,
    device: options.DeviceOption = None,
    builds: options.BuildsOption = None,
    wheels: options.WheelsOption = None,
) -> None:
    """Run the GitHub App."""
    from triagebot.app import service
    from triagebot.settings import Settings

    chosen = service.Options(poll, device or DEFAULT_DEVICE, tuple(builds or ()), wheels)
    service.serve(Settings.load_for_serving(), chosen, host=host, port=port)


app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_SEARCHES = [with_run_flags(_search_command(kind)) for kind in SEARCH_REQUESTS]
_COMMANDS: list[Callable[..., None]] = [run, diagnose, verify, *_SEARCHES, recheck, parse, render, judge, serve, setup]
for command in _COMMANDS:
    # What follows the interpreter is the application's, also where the `--` is left out.
    app.command(context_settings={"allow_interspersed_args": command is not diagnose})(command)


@app.callback()
def _about(_: Annotated[bool, version_option("triagebot")] = False) -> None:
    """Reproduce a PyTorch MPS bug report on several builds, and say whether it is fixed."""


def main() -> None:
    run_command("triagebot", app, TriageError)
