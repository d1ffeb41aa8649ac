"""When a new error is the fix: the reported call is now refused in plain words, and the CPU has never answered it."""

from __future__ import annotations

import re
from typing import Sequence

from repro_runner.judge.completion import OUR_ERRORS, is_out_of_memory, what_is_lacking
from repro_runner.judge.cpu_control import at_the_statement_of, on_the_cpu
from repro_runner.judge.events import RefusedAlone
from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import same_message
from repro_runner.judge.trial import Trial
from repro_runner.judge.values import checked_trial
from repro_runner.records.claims import Claim
from repro_runner.records.evidence import Failure

_ASSERTION = re.compile(r"internal assert|report a bug", re.I)
_INTERNAL = re.compile(
    rf"{_ASSERTION.pattern}|placeholder (storage|tensor)|failed to (create|compile)|command buffer"
    r"|not currently implemented|MPSGraph|MPSNDArray|MLIR|\b(std|vector|basic_string)::|could not (create|execute) a",
    re.I,
)
# The op has no kernel there, or another signature. Such an error says nothing about the call's inputs.
LACKS_THE_CALL = re.compile(r"Could not run|(keyword|positional|combination of) argument|\(\): argument")
# These blame torch, and not the call.
_UNSUPPORTED = re.compile(r"(\bnot|n't) (\w+ )?(support|implement)|unsupported|unimplemented|\bNYI\b", re.I)
# These say that the program does not fit this build, or that it has judged a result.
_NO_REFUSAL = {*OUR_ERRORS, "AttributeError", "SystemExit", "SystemError", "AssertionError"}


def is_ordinary(failure: Failure) -> bool:
    """An error that torch means its users to see. An op that is missing does not count."""
    if failure.kind != "exception" or failure.name in _NO_REFUSAL or is_out_of_memory(failure):
        return False
    return not _INTERNAL.search(failure.message) and not what_is_lacking(failure)


def cpu_refuses_too(failure: Failure, launcher: Launcher, baselines: Sequence[Launcher]) -> bool:
    """Whether the call is an invalid one. `baselines` are the builds that show the bug.

    A call that such a build's CPU answered was valid, so refusing it on every device mends nothing.
    """
    now, program = on_the_cpu(launcher), launcher.program
    if now.used_gpu or not any(map(is_ordinary, at_the_statement_of(failure, now.exceptions, program))):
        return False
    for before in map(on_the_cpu, baselines[-1:]):
        if before.finished and not at_the_statement_of(failure, [before.failure, *before.exceptions], program):
            return False
    # One line can make many calls, and the CPU may have refused another of them.
    alone = checked_trial(launcher).all(RefusedAlone)
    return not any(same_message(event.message, failure.message) for event in alone)


def takes_the_place_of_a_crash(
    failure: Failure, claim: Claim, showing: Sequence[Trial], older: Sequence[Trial]
) -> bool:
    """Whether the call is an invalid one, where the bug is the CPU's own and there is no second device to ask.

    The report has to call the input bad or ask for an error, since nobody says that an ordinary input is valid. The
    builds that show the bug have to crash or fail an internal assertion, and no `older` trial without the bug may
    have got through the call. A report that wants a result holds the verdict back, and so does an error that only says
    what torch lacks, unless the report asks for an error.
    """
    if not (claim.blames_input or claim.wants_error):
        return False
    if claim.wants_result or claim.expected or LACKS_THE_CALL.search(failure.message):
        return False
    if _UNSUPPORTED.search(failure.message) and not claim.wants_error:
        return False
    if any(trial.finished and not trial.exceptions for trial in older):
        return False
    return bool(showing) and all(
        trial.crash or any(_ASSERTION.search(error.message) for error in trial.exceptions) for trial in showing
    )
