"""What was measured on one build."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from repro_runner.records.base import (
    Counter,
    ExplanationKind,
    Facts,
    LeakCause,
    LeakPattern,
    Mistake,
    Name,
    Need,
    Outcome,
    Relief,
    SavedInputs,
    Series,
    Source,
    Text,
)

IMPROVED_FACTOR = 2  # by which a leak has to fall; two runs of one build differ by far less


@dataclass(frozen=True)
class Curve(Facts):
    """Memory in bytes over one run of one of the reporter's loops."""

    line: int
    """Where the loop starts in the program; 0 when the whole program was repeated."""
    iterations: Series
    counters: dict[Counter, Series]
    repeated_from: int | None = None
    """The iteration at which the reporter's loop had ended and our repetition began."""


@dataclass(frozen=True)
class Memory(Facts):
    """The loop that grew, or else the one with the highest bound."""

    counter: Counter | None = None
    """The one that grew fastest. Of counters that grew alike, it is the most specific."""
    bytes_per_iteration: float | None = None
    interval: tuple[float, float] | None = None
    noise_floor: float | None = None
    """Bytes per iteration under which this trial could not have seen growth."""
    iterations: int = 0
    seconds_per_iteration: float | None = None
    grown_bytes: int | None = None
    returned_bytes: int | None = None
    """How much of the growth came back after clean-up."""
    pattern: LeakPattern | None = None
    out_of_memory: bool = False
    curve: Curve | None = None
    rates: dict[Counter, float] = field(default_factory=dict)
    """Bytes per iteration on each counter that grew in this loop."""
    leaking_lines: list[int] = field(default_factory=list, metadata={"max_length": 64})
    """Of every loop that grew, this one first."""
    total_bytes: float | None = None
    """A sum over all counters and loops, at the loops' full lengths. Counters overlap, so it only compares builds."""
    unit: Literal["step", "epoch", "iteration"] = "iteration"
    """What an iteration is. It stays `iteration` where the whole program was repeated."""
    may_be_more: bool = False
    """The trial did not reach all of the program's work."""

    @property
    def highest_rate(self) -> float:
        """The most that it may have gained per iteration. A clear CPU control may grow by more than its noise."""
        return max(self.noise_floor or 0, self.interval[1] if self.interval else 0)


@dataclass(frozen=True)
class Failure(Facts):
    """An exception, a fatal signal, a GPU fault or a stall."""

    kind: Literal["exception", "crash", "stall"]
    name: Name
    """The exception's class or the signal's name."""
    message: Text = ""
    lines: list[int] = field(default_factory=list, metadata={"max_length": 100})
    """The program's own lines on the stack, outermost first."""
    stack: Text = ""


@dataclass(frozen=True)
class Divergence(Facts):
    """An op whose result on the device was not right."""

    op: Name
    error: Text
    caller: Name | None = None
    """The torch function or autograd node that ran the op."""
    line: int | None = None
    inputs: list[Name] = field(default_factory=list, metadata={"max_length": 16})
    """Each tensor's dtype, shape and strides."""
    kind: Literal["value", "accepted", "random"] = "value"
    """`accepted` is a call that the CPU refuses and the device answers. `random` covers seeds and generators too."""
    relative_error: float | None = None
    """The largest distance from the float64 result, over the size of that result."""
    times_noise: float | None = None
    """That distance, in multiples of the op's own rounding noise on these inputs."""
    certain: bool = True
    """False for an error that is above the allowance, but not by enough to be called a bug by itself."""


@dataclass(frozen=True)
class Timing(Facts):
    ratio: float
    """The slow side of the reporter's comparison over the fast side: the median of the trials."""
    interval: tuple[float, float]
    seconds: float
    """Synchronized time of the program's timed sections."""
    compared: Name
    reported_ratio: float | None = None


@dataclass(frozen=True)
class Explanation(Facts):
    """What a second experiment changed in the program, with no change to torch, that removed the symptom."""

    kind: ExplanationKind
    line: int | None = None
    subject: Name | None = None
    """The variable that was emptied or detached, the call that was mended, or the op that drew the numbers."""
    mistake: Mistake | None = None
    """Which of torch's rules a `usage` broke."""
    is_enlarged: bool = False
    """The variable gains no entries, but its tensors become larger."""
    graph_behind: Literal["total", "state"] | None = None
    """What is kept is the autograd graph behind a running total or a recurrent state, and not a container's entries."""


@dataclass(frozen=True)
class Conditions(Facts):
    """What a call needs to show its bug, from varying one thing at a time."""

    needs: list[Need] = field(default_factory=list, metadata={"max_length": 5})
    """Sorted. Without any one of these, the bug goes away."""
    untried: list[Need] = field(default_factory=list, metadata={"max_length": 5})
    """The call could not be varied in these, or the variation proved nothing."""
    dtypes: list[Name] = field(default_factory=list, metadata={"max_length": 8})
    """Those in which it showed."""
    ranks: list[int] = field(default_factory=list, metadata={"max_length": 8})
    """Those at which it showed."""
    least_elements: int | None = None
    """Where it needs `size`: the smallest input that showed it."""


@dataclass(frozen=True)
class IsolatedCall(Facts):
    """One call that shows the bug alone. The runner writes its source from checked names and numbers."""

    op: Name
    """Such as `aten::gelu`, or the torch function's full name where no op has that name."""
    expression: Source
    """The call. Its value is the result: a tensor, or a sequence of tensors and Nones."""
    program: Source
    """The text of `isolated.py`."""
    overload: Name | None = None
    """Such as `default` or `Tensor`. None if it takes the whole torch function to show the bug."""
    inputs: list[Name] = field(default_factory=list, metadata={"max_length": 16})
    """Each tensor's dtype, shape and strides."""
    set_up: list[Source] = field(default_factory=list, metadata={"max_length": 10})
    """One-line statements that make the inputs, alike each time. They read only the names `torch` and `device`."""
    files: SavedInputs = field(default_factory=dict)
    """Real inputs, where random ones do not show it: raw values in base64, which `set_up` reads from its folder."""
    tolerance: float | None = None
    """The rtol and atol at which `program` compares a wrong result."""
    bytes_per_call: float | None = None
    leak_cause: LeakCause | None = None
    """With `per_shape` and `per_scalar`, the source reads its loop's `step`, and the bytes are for each new one."""
    leaks_its_inputs: bool = False
    """The leak shows only with `set_up` inside the loop."""
    raises: bool = False
    """It leaks by way of an error, which its loop has to catch."""
    wait: Name | None = None
    """The statement that ends each iteration of a leak's loop, where the program waited for the GPU too."""
    conditions: Conditions | None = None


@dataclass(frozen=True)
class LeakingOp(Facts):
    """An op whose calls leak, each in a loop of its own."""

    op: Name
    counter: Counter
    bytes_per_iteration: float
    """What its calls lose in one iteration of the program."""
    share: float
    """Its part, from 0 to 1, of what all the leaking ops lose."""
    cause: LeakCause | None = None
    bytes_each: float | None = None
    """For each call, or for each new shape or scalar."""
    line: int | None = None
    """Where the program calls it. For a backward op, that is the forward call."""


@dataclass(frozen=True)
class Neighbour(Facts):
    """The bug's call with one thing changed, on a build that is clear."""

    change: Name
    """Such as `in float16`, `with non-contiguous inputs` or `at 1,048,576 elements`."""
    outcome: Outcome
    """`other_failure` is a wrong value, crash or stall that is not the symptom. `not_run` is a call that is refused."""
    baseline: Outcome | None = None
    """On the nearest build that shows. It is asked only about a neighbour that fails."""
    detail: Text = ""
    op: Name | None = None
    """The op whose call was varied. None stands for the build's `neighbours_of`."""

    @property
    def still_shows(self) -> bool:
        return self.outcome == self.baseline == "shows"


@dataclass(frozen=True)
class Kernel(Facts):
    """What a build's own dispatch table says about an op on the job's device."""

    op: Name
    kind: Literal["own", "shared", "composite", "missing"]
    """`shared` is the CPU's function too, and `composite` one that calls other ops."""
    function: str | None = field(default=None, metadata={"pattern": r"^[A-Za-z0-9_]{1,100}$"})


@dataclass(frozen=True)
class BuildResult(Facts):
    name: Name
    outcome: Outcome
    version: Name | None = None
    """What the imported torch called itself."""
    commit: Name | None = None
    position: int | None = field(default=None, metadata={"ge": 0})
    """As in its request."""
    note: Text = ""
    """How this build differs from the one asked for."""
    reason: Text = ""
    shown: int = field(default=0, metadata={"ge": 0})
    trials: int = field(default=0, metadata={"ge": 0})
    memory: Memory | None = None
    failure: Failure | None = None
    divergence: Divergence | None = None
    unchecked_ops: list[Name] = field(default_factory=list, metadata={"max_length": 100})
    timing: Timing | None = None
    output: Text = ""
    """The end of what the program printed in its last trial."""
    other_divergences: list[Divergence] = field(default_factory=list, metadata={"max_length": 20})
    """Wrong ops that do not decide the outcome: those after the first, those that the baseline has too, or any
    where no build shows."""
    explanation: Explanation | None = None
    leaking_op: Name | None = None
    """The first of `leaking_ops`."""
    leaking_ops: list[LeakingOp] = field(default_factory=list, metadata={"max_length": 20})
    """The ops that together account for this build's growth, the largest first."""
    leak_cause: LeakCause | None = None
    """That of the largest leak."""
    relief: Relief | None = None
    """The first wait that kept the program level when it followed each iteration."""
    allocated_in: Name | None = None
    """The native function that allocated most of the leaked bytes, where malloc sees them."""
    piling_up: list[Name] = field(default_factory=list, metadata={"max_length": 8})
    """The types of the Python objects that pile up."""
    conditions: Conditions | None = None
    """On the newest build that shows: what the call of its first wrong or leaking op needs."""
    isolated: IsolatedCall | None = None
    """On a build that shows: a call that showed the bug alone here, and passed on a clear build."""
    neighbours_of: Name | None = None
    """On a clear build: the first of the ops whose calls were varied."""
    neighbours: list[Neighbour] = field(default_factory=list, metadata={"max_length": 1000})
    isolation_note: Text = ""
    """A clause on why no leaking op is named (a build that shows), or neighbours were not tried (a clear one)."""
    isolation_skipped: bool = False
    """The reason is that the time for it ran out."""
    kernel: Kernel | None = None
    """Of the op that has the bug, where that is known."""
