"""Runs as many trials as the examiner asks for, says what they show, and chooses the exit status."""

from __future__ import annotations

import os
import signal
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from repro_runner.builds import Build
from repro_runner.by_hand.launching import LocalContext, LocalLauncher
from repro_runner.by_hand.sentence import closing_sentence
from repro_runner.by_hand.watching import tell
from repro_runner.judge.examiner import Examination, Examiner, TrialOutcome, examiner_class
from repro_runner.judge.values import ValueProof
from repro_runner.probe.plan import CANNOT_TELL, LIMIT_FLAGS
from repro_runner.records.base import Symptom
from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.sandbox.command import Exit

CHECK_STATUSES = {"shows": 1, "clear": 0}


def judge_by_hand(program: str, symptom: Symptom, claim: Claim, flags: dict[str, Any]) -> int:
    """Returns the exit status: with `--check` that of the outcome, and otherwise that of the program's first run."""
    is_checking = "check" in flags
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the trial under way is ended too
    try:
        program = flags["program"].read_text("utf-8") if "program" in flags else program
    except (OSError, UnicodeError) as error:
        tell(f"The program cannot be read: {error}")
        return CANNOT_TELL
    job = local_job(program, symptom, claim, flags)
    context = LocalContext(job, Path(sys.argv[0]).absolute(), waits_for_the_first=not is_checking)
    build = Build("this torch", Path(sys.executable), version=None, read_paths=())
    examination: Examination[Any] = Examination(cast(Any, LocalLauncher(context, build, program, job.device)))
    try:
        result = examine(examiner_class(symptom)(job), examination)
    except KeyboardInterrupt:
        result = examination.result(TrialOutcome("unsure", "it was interrupted"))
    except Exception:  # Python's own status for this is 1, which would say that the bug shows
        traceback.print_exc()
        result = examination.result(TrialOutcome("unsure", "the script's own judge failed"))
    tell(closing_sentence(result, job))
    if is_checking or not context.trials:
        return CHECK_STATUSES.get(result.outcome, CANNOT_TELL)
    return end_as(context.trials[0].exit)


def local_job(program: str, symptom: Symptom, claim: Claim, flags: dict[str, Any]) -> Job:
    limits = Limits(**{name: flags[name] for name in LIMIT_FLAGS if name in flags})
    subject = {"symptom": symptom, "device": flags["device"], "program": program, "claim": claim, "limits": limits}
    return Job(id="by-hand", script="", builds=[BuildRequest(name="this torch")], **subject)


def examine(examiner: Examiner[Any], examination: Examination[Any]) -> BuildResult:
    """What the runner does with a job of one build, short of the experiments that explain a symptom."""
    alone = [examination]
    while examiner.advance(examination, alone):
        if missing := [library for library in examiner.libraries if find_spec(library) is None]:
            return examination.result(TrialOutcome("unsure", f"judging it takes {missing[0]}, which is not installed"))
    result = ValueProof(examiner.job).applied_to(examiner.conclude(examination, alone), examination, baseline=None)
    if result.outcome == "clear" and result.other_divergences:
        # A runner would ask an older build whether this is new.
        reason = "the reported symptom is gone, but a result is wrong"
        return examination.result(TrialOutcome("other_failure", reason, divergence=result.other_divergences[0]))
    return result


def end_as(ended: Exit) -> int:
    """A run that a signal ended takes this process with it, as it would have if it had run here."""
    if ended.signal:
        number = signal.Signals[ended.signal]
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return CANNOT_TELL if ended.code is None else ended.code
