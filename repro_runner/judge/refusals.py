"""When a new error is the fix: the reported call is now refused in plain words, and the CPU refuses it too."""

from __future__ import annotations

import re
from typing import Sequence

from repro_runner.judge.completion import OUR_ERRORS, is_out_of_memory, what_is_lacking
from repro_runner.judge.cpu_control import at_the_statement_of, on_the_cpu
from repro_runner.judge.events import RefusedAlone
from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import same_message
from repro_runner.judge.values import checked_trial
from repro_runner.records.evidence import Failure

_INTERNAL = re.compile(
    r"internal assert|report a bug|placeholder (storage|tensor)|failed to (create|compile)|command buffer"
    r"|not currently implemented|MPSGraph|MPSNDArray|MLIR",
    re.I,
)
# These say that the program does not fit this build, or that it has judged a result.
_NO_REFUSAL = {*OUR_ERRORS, "AttributeError", "SystemExit", "AssertionError"}


def is_ordinary(failure: Failure) -> bool:
    """An error that torch means its users to see. An op that is missing does not count."""
    if failure.kind != "exception" or failure.name in _NO_REFUSAL or is_out_of_memory(failure):
        return False
    return not _INTERNAL.search(failure.message) and not what_is_lacking(failure)


def cpu_refuses_too(failure: Failure, launcher: Launcher, baselines: Sequence[Launcher]) -> bool:
    """Whether the call is an invalid one. `baselines` are the builds that show the bug.

    A call that such a build's CPU answered was valid, so refusing it on every device mends nothing. On the CPU itself
    there is no second device to ask.
    """
    if launcher.device == "cpu":
        return False
    now, program = on_the_cpu(launcher), launcher.program
    if now.used_gpu or not any(map(is_ordinary, at_the_statement_of(failure, now.exceptions, program))):
        return False
    for before in map(on_the_cpu, baselines[-1:]):
        if before.finished and not at_the_statement_of(failure, [before.failure, *before.exceptions], program):
            return False
    # One line can make many calls, and the CPU may have refused another of them.
    alone = checked_trial(launcher).all(RefusedAlone)
    return not any(same_message(event.message, failure.message) for event in alone)
