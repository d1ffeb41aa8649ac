"""`triagebot run`."""

from typing import Annotated

import typer

from repro_runner.contract import Limits
from repro_runner.errors import RunnerError
from repro_runner.terminal import say
from triagebot.cli import options
from triagebot.errors import TriageError

CANNOT_TELL = 125  # `git bisect run` skips the commit
DEFAULTS = Limits()
ALLOCATOR_LOG = {"PYTORCH_DEBUG_MPS_ALLOCATOR": "15"}  # totals, allocations, reuse and releases
PROFILER_LOG = {"PYTORCH_MPS_LOG_PROFILE_INFO": "15"}  # each operation, copy and CPU fallback, and their statistics


def run(
    report: options.ReportArgument,
    build: options.BuildsOption = None,
    device: options.DeviceOption = None,
    wheels: options.WheelsOption = None,
    out: options.OutOption = None,
    as_json: options.JsonOption = False,
    check: Annotated[
        bool, typer.Option("--check", help="For `git bisect run`: exit 1 if the newest build shows, 125 if unsure.")
    ] = False,
    symptom: options.SymptomOption = None,
    seconds: options.SecondsOption = DEFAULTS.seconds,
    iterations: options.IterationsOption = None,
    max_memory: options.MaxMemoryOption = None,
    stall_seconds: options.StallOption = DEFAULTS.stall_seconds,
    env: options.EnvironmentOption = None,
    debug_allocator: Annotated[bool, typer.Option("--debug-allocator", help="Log the MPS allocator's work.")] = False,
    debug_profiler: Annotated[bool, typer.Option("--debug-profiler", help="Log the MPS profiler's output.")] = False,
    sandbox: options.SandboxOption = True,
) -> None:
    """Run a report on several builds of torch, and give the verdict."""
    from repro_runner.runner import run_job
    from triagebot.cli import display, preparation, saving
    from triagebot.cli.reading import read_report
    from triagebot.jobs import make_job
    from triagebot.verdict import decide, newest_outcome, verdict_without_running

    try:
        spec = read_report(report, symptom)
        limits = preparation.limits_of(seconds, iterations, max_memory, stall_seconds)
        environment = {**(ALLOCATOR_LOG if debug_allocator else {}), **(PROFILER_LOG if debug_profiler else {})}
        environment |= options.variables(env or [])
        builds, runner = preparation.checked_builds(build, spec), preparation.runner_options(wheels, sandbox, out)
        # Typing this command is the request that a disabled MPS test waits for.
        forced = device is not None or (spec.in_scope and spec.test is not None)
        verdict, script = verdict_without_running(spec, forced=forced), None
        if verdict is None:
            job = make_job(spec, builds=builds, device=device or "mps", limits=limits, environment=environment)
            verdict, script = decide(spec, [run_job(job, runner, say)], forced=forced), job.script
        display.show_verdict(spec, verdict, as_json)
        if out:
            saving.save_run(out, spec, verdict, script)
    except (TriageError, RunnerError, OSError) as error:
        if not check:
            raise
        say(f"triagebot: {error}")  # any other status would mark the commit as bad
        raise typer.Exit(CANNOT_TELL) from error
    if check:
        outcome = newest_outcome(verdict.deciding.result) if verdict.deciding else "not_run"
        raise typer.Exit({"clear": 0, "shows": 1}.get(outcome, CANNOT_TELL))
