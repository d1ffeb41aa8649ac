"""`triagebot run`."""

from dataclasses import replace
from typing import Annotated

import typer

from repro_runner.errors import RunnerError
from repro_runner.terminal import say
from triagebot.cli import options
from triagebot.cli.flags import RunFlags, print_json, with_run_flags
from triagebot.errors import TriageError

CANNOT_TELL = 125  # `git bisect run` skips the commit
ALLOCATOR_LOG = {"PYTORCH_DEBUG_MPS_ALLOCATOR": "15"}  # totals, allocations, reuse and releases
PROFILER_LOG = {"PYTORCH_MPS_LOG_PROFILE_INFO": "15"}  # each operation, copy and CPU fallback, and their statistics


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
    from triagebot.usecases.reading import read_report
    from triagebot.usecases.running import run_report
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
