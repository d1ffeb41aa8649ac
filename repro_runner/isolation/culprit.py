"""The call that is held to have a bug, or the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from repro_runner.isolation.variations import with_random_values
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.records.base import Counter, LeakCause, Relief


@dataclass(frozen=True)
class CallLeak:
    """How a call leaks in a loop of its own."""

    counter: Counter
    bytes_per_call: float
    calls_per_iteration: float = 1
    on_new_inputs: bool = False
    raises: bool = False
    """It leaks by way of an error, which the program catches."""
    wait: str | None = None
    """The function that waits for the GPU after each call, where the program waits too."""
    cause: LeakCause = "per_call"
    """For a cache, the calls that count are those with a new shape or scalar."""
    freed_by: Relief | None = None
    line: int | None = None

    @property
    def bytes_per_iteration(self) -> float:
        return self.bytes_per_call * self.calls_per_iteration


@dataclass(frozen=True)
class Culprit:
    """A call, and what it did when it was replayed."""

    call: RecordedCall
    within: RecordedCall | None = None
    """The torch function that made this call of an op."""
    forward: RecordedCall | None = None
    """For an op of the backward pass, the function that it differentiates."""
    leak: CallLeak | None = None
    relative_error: float | None = None
    is_accepted: bool = False
    """What is wrong is that the device answers a call which the CPU refuses."""
    is_random: bool = False
    expected: tuple[list[float], list[int]] | None = None
    """The right values and their shape, where the CPU is no reference since it has the bug."""
    seconds: float = 0
    slowdown: float = 0
    """How many times longer a slow call takes than its twin."""

    def on_random_values(self) -> "Culprit":
        return replace(self, call=with_random_values(self.call), within=self.within and with_random_values(self.within))


class NoSingleCall(Exception):
    """`reason` is a clause for a comment. `suspects` are the ops that were seen to have a part in the bug.

    `partial` are calls that showed the symptom alone, though they do not account for all of it.
    """

    def __init__(self, reason: str, suspects: Sequence[str] = (), partial: Sequence[Culprit] = ()) -> None:
        super().__init__(reason)
        self.reason, self.suspects, self.partial = reason, list(dict.fromkeys(suspects)), list(partial)


class SearchTimedOut(NoSingleCall):
    """There may well be a single call, so this is no reason to skip its neighbours."""

    def __init__(self) -> None:
        super().__init__("the time for finding the op ran out")
