"""The bug that a call has to show, and the call that is held to have it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import same_message, shares_a_line, telling_lines
from repro_runner.judge.symptoms.slow import LEAST_RATIO
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.records.base import Counter
from repro_runner.records.evidence import BuildResult, Failure, Timing

BugKind = Literal["leak", "wrong", "wrong_on_the_cpu", "exception", "crash", "hang", "slow"]
_FAILING_SYMPTOMS: dict[str, BugKind] = {
    "exception": "exception",
    "unsupported_op": "exception",
    "crash": "crash",
    "hang": "hang",
}
# A wild pointer gives either, depending on where it lands.
_WILD_POINTER = {"SIGBUS", "SIGSEGV"}


class NoSingleCall(Exception):
    """`reason` is a clause for a comment. `suspects` are the ops that were seen to have a part in the bug."""

    def __init__(self, reason: str, suspects: Sequence[str] = (), *, ran_out_of_time: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.suspects, self.ran_out_of_time = reason, list(dict.fromkeys(suspects)), ran_out_of_time


@dataclass(frozen=True)
class Bug:
    kind: BugKind
    failure: Failure | None = None
    wrong_op: str | None = None
    counter: Counter = "process"
    bytes_per_iteration: float = 0
    loop_line: int = 0
    timing: Timing | None = None

    def is_its_error(self, message: str) -> bool:
        return self.kind == "exception" and self.failure is not None and same_message(self.failure.message, message)

    def ended(self, trial: Trial) -> bool:
        """Whether the process died of this bug: a crash with the same last words or else signal, or a hang."""
        if self.kind == "hang":
            return trial.stall is not None
        if self.kind != "crash" or self.failure is None or trial.crash is None:
            return False
        if telling_lines(self.failure.message):
            return shares_a_line(self.failure.message, trial.exit.stderr)
        return self.failure.name == trial.crash.name or {self.failure.name, trial.crash.name} == _WILD_POINTER


def bug_in(shown: BuildResult, launcher: Launcher) -> Bug:
    """Raises NoSingleCall for a bug of a kind that no call can be shown to have."""
    symptom, memory = launcher.context.job.symptom, shown.memory
    if shown.explanation:
        raise NoSingleCall("the program's own doing explains it, not an op")
    if symptom == "leak":
        if not (memory and memory.counter and memory.curve and (memory.bytes_per_iteration or 0) > 0):
            raise NoSingleCall("the leak has no steady rate for a call to account for")
        rate, line = memory.bytes_per_iteration or 0, memory.curve.line
        return Bug("leak", counter=memory.counter, bytes_per_iteration=rate, loop_line=line)
    if symptom == "wrong_result":
        if not BACKENDS[launcher.device].is_gpu:
            return Bug("wrong_on_the_cpu")
        if shown.divergence is None:
            raise NoSingleCall("no op is wrong when it is checked by itself")
        return Bug("wrong", wrong_op=shown.divergence.op)
    if symptom in _FAILING_SYMPTOMS and shown.failure:
        return Bug(_FAILING_SYMPTOMS[symptom], shown.failure)
    if symptom == "slow" and shown.timing:
        return Bug("slow", timing=shown.timing)
    raise NoSingleCall("this kind of failure is not traced to a call")


@dataclass(frozen=True)
class Culprit:
    """A call, and what it did when it was replayed."""

    call: RecordedCall
    within: RecordedCall | None = None
    """The torch function that made this call of an op."""
    forward: RecordedCall | None = None
    """For an op of the backward pass, the function that it differentiates."""
    bytes_per_call: float = 0
    on_new_inputs: bool = False
    raises: bool = False
    """It leaks by way of an error, which the program catches."""
    relative_error: float | None = None
    is_accepted: bool = False
    """What is wrong is that the device answers a call which the CPU refuses."""
    is_random: bool = False
    expected: tuple[list[float], list[int]] | None = None
    """The right values and their shape, where the CPU is no reference since it has the bug."""
    seconds: float = 0
    slowdown: float = 0
    """How many times longer a slow call takes than its twin."""

    @property
    def least_slowdown(self) -> float:
        """Halfway on a log scale, so that the noise of a timing puts neither a slow call nor a mended one past it."""
        return max(math.sqrt(self.slowdown), LEAST_RATIO)
