"""The entry point of a standalone script: runs its trials, says what they show, and chooses the exit status."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from repro_runner.by_hand.launching import LocalContext
from repro_runner.by_hand.sentence import closing_sentence
from repro_runner.by_hand.watching import tell
from repro_runner.judge.conclusion import objection_to_any_wrong_op
from repro_runner.judge.examiner import Examination, TrialOutcome, probe_of
from repro_runner.judge.investigation import Investigation, read_by_running
from repro_runner.judge.launching import Launcher
from repro_runner.probe.journal import Journal
from repro_runner.probe.main import run_once
from repro_runner.probe.plan import CANNOT_TELL, LIMIT_FLAGS, Plan, read_flags
from repro_runner.probe.watcher import Probe
from repro_runner.records.base import Device, Symptom
from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult
from repro_runner.records.repro import Build, Exit, Limits, StandaloneJob

CHECK_STATUSES = {"shows": 1, "clear": 0}


def run_script(
    program: str,
    symptom: Symptom,
    watcher: Probe,
    claim: Claim,
    device: Device,
    arguments: list[str],
    environment: dict[str, str],
) -> int:
    """Returns the exit status: with `--check` that of the outcome, and otherwise that of the program's first run."""
    flags = read_flags(device, sys.argv[1:])
    is_checking, other_program = flags.pop("check", False), flags.pop("program", None)
    try:
        program = other_program.read_text("utf-8") if other_program else program
    except (OSError, UnicodeError) as error:
        tell(f"The program cannot be read: {error}")
        return CANNOT_TELL
    if flags.keys() - {"device", *LIMIT_FLAGS}:  # any flag that says how a single trial goes asks for just that
        if is_checking:
            tell("--check judges several runs, so it takes no flag of a single run.")
            return CANNOT_TELL
        flags.pop("once", None)
        journal = Journal(flags.pop("journal", None))
        return run_once(program, watcher, Plan(**flags, arguments=arguments, environment=environment), journal)
    limits = Limits(**{name: flags[name] for name in LIMIT_FLAGS if name in flags})
    job = StandaloneJob(symptom, flags["device"], program, claim, limits, arguments, environment)
    context = LocalContext(job, watcher, waits_for_the_first=not is_checking)
    result = _judge(context)
    tell(closing_sentence(result, job.read_as(context.job.symptom, context.job.claim)))
    if is_checking or not context.trials:
        return CHECK_STATUSES.get(result.outcome, CANNOT_TELL)
    return _end_as(context.trials[0].exit)


def _judge(context: LocalContext) -> BuildResult:
    """Does what the runner does with a job of one build, short of the experiments that explain a symptom."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the trial under way is ended too
    build = Build("this torch", Path(sys.executable), version=None, read_paths=())
    launcher = Launcher(context, build, context.job.program, context.job.device, build.name)
    examination: Examination[Any] = Examination(launcher)
    try:
        return _result_of(examination)
    except KeyboardInterrupt:
        return examination.result(TrialOutcome("unsure", "it was interrupted"))
    except Exception:  # Python's own status for this is 1, which would say that the bug shows
        traceback.print_exc()
        return examination.result(TrialOutcome("unsure", "the script's own judge failed"))


def _result_of(examination: Examination[Any]) -> BuildResult:
    launcher = examination.launcher
    try:
        read_by_running(launcher.context, [examination])
        investigation = Investigation(launcher.context)
    except ModuleNotFoundError as error:
        examination.identify(launcher.run("one run, unjudged", Plan(), seconds=launcher.context.job.limits.seconds))
        return examination.result(TrialOutcome("unsure", f"judging it takes {error.name}, which is not installed"))
    examination.launcher = replace(launcher, probe=probe_of(launcher.context.job.symptom))
    (conclusion,) = investigation.judge([examination])
    conclusion.further_objection = objection_to_any_wrong_op(conclusion)
    return conclusion.result()


def _end_as(ended: Exit) -> int:
    """Passes on how a run ended. A signal takes this process too, once the script has removed its modules."""
    if ended.signal:
        number = signal.Signals[ended.signal]
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        atexit.register(os.kill, os.getpid(), number)
    return CANNOT_TELL if ended.code is None else ended.code
