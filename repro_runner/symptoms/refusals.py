"""When a new error is the fix: the reported call is now refused in plain words, and the CPU refuses it too."""

import re
from collections.abc import Sequence
from dataclasses import replace

from repro_runner.bench import Bench
from repro_runner.contract import Failure
from repro_runner.events import RefusedAlone
from repro_runner.program.statements import statement_lines
from repro_runner.symptoms.completion import OUR_ERRORS, is_out_of_memory
from repro_runner.symptoms.messages import same_message
from repro_runner.symptoms.values import checked_trial
from repro_runner.trial import Trial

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
    return not _INTERNAL.search(failure.message)


def _on_the_cpu(bench: Bench) -> Trial:
    on_cpu, seconds = replace(bench, device="cpu"), bench.workshop.job.limits.seconds
    purpose = "asking whether the CPU refuses it"
    return on_cpu.once(purpose, lambda: on_cpu.run(purpose, "--untouched", "--seconds", seconds, seconds=seconds))


def _at(statement: set[int], failures: Sequence[Failure | None]) -> list[Failure]:
    return [failure for failure in failures if failure and statement & set(failure.lines[-1:])]


def cpu_refuses_too(failure: Failure, bench: Bench, baselines: Sequence[Bench]) -> bool:
    """Whether the call is an invalid one. `baselines` are the builds that show the bug.

    A call that such a build's CPU answered was valid, so refusing it on every device mends nothing. On the CPU itself
    there is no second device to ask.
    """
    statement = statement_lines(bench.program, failure.lines[-1:])
    if bench.device == "cpu" or not any(map(is_ordinary, _at(statement, _on_the_cpu(bench).exceptions))):
        return False
    if _on_the_cpu(bench).used_gpu:
        return False
    for before in map(_on_the_cpu, baselines[-1:]):
        if before.finished and not _at(statement, [before.failure, *before.exceptions]):
            return False
    # One line can make many calls, and the CPU may have refused another of them.
    alone = checked_trial(bench).all(RefusedAlone)
    return not any(same_message(event.message, failure.message) for event in alone)
