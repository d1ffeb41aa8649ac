"""Whether a trial without the symptom really ran the reported code. Every symptom asks before it says `clear`."""

from __future__ import annotations

import re
from typing import Callable, Sequence

from repro_runner.judge.events import Raised
from repro_runner.judge.examiner import TrialOutcome
from repro_runner.judge.memory_errors import is_memory_error
from repro_runner.judge.output.messages import same_message
from repro_runner.judge.statements import catches_by_design, is_at_the_end
from repro_runner.judge.trial import Trial
from repro_runner.records.evidence import Failure

# These come from an incomplete program or from the sandbox, and say nothing about torch.
OUR_ERRORS = {
    *("NameError", "UnboundLocalError", "SyntaxError", "IndentationError", "ImportError", "ModuleNotFoundError"),
    *("FileNotFoundError", "PermissionError", "OSError", "URLError", "gaierror", "ConnectionError", "EOFError"),
}
# torch.compile and the model libraries wrap these in errors of their own, which quote them.
_LACKING = re.compile(
    r"No module named '?[\w.]+|cannot import name '?\w+|\bImportError\b(?!: cannot import)|No working C\+\+ compiler"
    r"|Torch not compiled with \w+ enabled|Found no NVIDIA driver"
)


def what_is_lacking(failure: Failure) -> str | None:
    """Returns the words in which an error of any class says that the build lacks a module, a compiler or a device."""
    found = _LACKING.search(failure.message)
    return found[0] if found else None


def is_out_of_memory(failure: Failure | None) -> bool:
    return failure is not None and is_memory_error(failure.name, failure.message)


def never_started(trial: Trial) -> TrialOutcome | None:
    if trial.torch is None:
        return TrialOutcome("not_run", f"torch could not be imported: {trial.last_words.rpartition(chr(10))[2]}")
    if trial.backend.is_gpu and not trial.torch.gpu:
        return TrialOutcome("not_run", f"this build sees no {trial.backend.title} device")
    return None


def on_another_device(trial: Trial) -> TrialOutcome | None:
    if trial.backend.is_gpu and not trial.used_gpu:
        return TrialOutcome("not_run", f"the code never used the {trial.backend.title} device")
    if not trial.backend.is_gpu and trial.used_gpu:
        return TrialOutcome("not_run", "the code could not be moved to the CPU")
    return None


def is_its_own_end(ending: Raised, program: str) -> bool:
    """Whether the program itself exited, with nothing left to run. An exit inside torch skips the rest of a call."""
    return ending.is_own and is_at_the_end(program, ending.lines)


def cut_short(trial: Trial, program: str) -> TrialOutcome | None:
    failure, limit = trial.failure, trial.exit.stopped_by
    if limit == "time":
        return TrialOutcome("unsure", "the time budget ended first")
    if limit or is_out_of_memory(failure):
        return TrialOutcome("not_run", f"it passed the runner's {limit or 'memory'} limit", failure)
    if failure and (failure.name in OUR_ERRORS or what_is_lacking(failure)):
        return TrialOutcome("not_run", "the script is incomplete, or needs what the sandbox denies", failure)
    if failure:
        return TrialOutcome("other_failure", "it failed in another way", failure)
    if not trial.finished or not all(is_its_own_end(event, program) for event in trial.raised("exit")):
        return on_another_device(trial) or TrialOutcome("unsure", "the program exited before its end")
    return None


def is_part_of_the_repro(caught: Raised, showing: Sequence[Trial]) -> bool:
    """Some repros catch an error on purpose. Then the builds that show the bug catch it too."""
    others = [other for trial in showing for other in trial.raised("caught") if other.lines == caught.lines]
    # What follows the first sentence is often a list of what is supported, which grows from release to release.
    return any(same_message(other.message.partition(". ")[0], caught.message) for other in others)


def sidestepped(
    trial: Trial, program: str, showing: Sequence[Trial], is_meant: Callable[[Raised], bool]
) -> TrialOutcome | None:
    for caught in trial.raised("caught"):
        if not (is_part_of_the_repro(caught, showing) or is_meant(caught)):
            return TrialOutcome("other_failure", "the script caught an error and went on", caught.failure)
    fallen = trial.fallback_ops(program).difference(*(other.fallback_ops(program) for other in showing))
    if showing:  # the program's own words count too, where it fell back on this build alone
        fallen |= trial.fallback_ops("").difference(*(other.fallback_ops("") for other in showing))
    if fallen:
        return TrialOutcome("not_run", f"{', '.join(sorted(fallen))} fell back to the CPU")
    return None


def doubt(
    trial: Trial,
    program: str,
    showing: Sequence[Trial],
    may_catch_by_design: bool = False,
    is_the_fix: Callable[[Failure], bool] = lambda failure: False,
) -> TrialOutcome | None:
    """Why this trial cannot clear its build, if it cannot.

    `showing` are trials that did show the symptom. An error for which `is_the_fix` holds is no doubt.
    """

    def is_meant(caught: Raised) -> bool:
        return (may_catch_by_design and catches_by_design(program, caught.lines)) or is_the_fix(caught.failure)

    ends_as_it_should = trial.failure is not None and is_the_fix(trial.failure)
    return (
        never_started(trial)
        or (None if ends_as_it_should else cut_short(trial, program))
        or sidestepped(trial, program, showing, is_meant)
        or on_another_device(trial)
    )
