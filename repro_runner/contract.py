"""Job and Result: all that crosses between the bot and a runner.

A Result holds text that a stranger's program printed, so every string and list in it has a size limit.
Both are stored, so a new field needs a default.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Device = Literal["mps", "cpu"]
Symptom = Literal["leak", "wrong_result", "exception", "crash", "unsupported_op", "hang", "slow", "disabled_test"]
Outcome = Literal["shows", "clear", "other_failure", "unsure", "not_run"]
Counter = Literal["allocated", "driver", "process"]
LeakPattern = Literal["live_tensors", "retained", "reclaimable", "keyed_by_shape"]

COUNTERS: tuple[Counter, ...] = ("allocated", "driver", "process")  # most specific first
MAX_CURVE_POINTS = 1024
MAX_RESULT_BYTES = 16 * 2**20


def _clipped_to(length: int) -> BeforeValidator:
    def clip(text: object) -> object:
        if not isinstance(text, str):
            return text
        clipped = text if len(text) <= length else text[: length - 1] + "…"
        return clipped.encode(errors="replace").decode()

    return BeforeValidator(clip)


Name = Annotated[str, _clipped_to(200)]
Text = Annotated[str, _clipped_to(2000)]
Series = Annotated[list[int], Field(max_length=MAX_CURVE_POINTS)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class DisabledTest(Record):
    """The test that a `DISABLED test_name (__main__.Suite)` issue is about."""

    name: str = Field(pattern=r"^\w+$")
    suite: str = Field(pattern=r"^\w+$")
    file: str | None = Field(default=None, pattern=r"^(\w+/)*\w+\.py$")
    """Below pytorch's `test/` folder."""
    platforms: list[str] = []
    """Empty means all."""

    @property
    def path(self) -> str:
        return f"test/{self.file or 'test_mps.py'}"


class Claim(Record):
    """What the report says happens, which is what a trial is compared with."""

    error_type: str | None = None
    """The exception's class, without its module."""
    error_message: str | None = None
    """The exception's message, or the lines that a crash printed (no stack frames, no shell notice)."""
    signal: str | None = None
    """Such as SIGSEGV."""
    failing_statement: str | None = None
    """The innermost line of the reporter's own code in their traceback."""
    wants_error: bool = False
    """The reporter would accept an ordinary exception as the fix."""
    output: str | None = None
    """What the program printed when it went wrong, as pasted."""
    expected: list[str] = []
    """Values or whole outputs that the reporter says a healthy run prints."""
    subjects: list[str] = []
    """The torch functions, modules and operators that the title and prose name, in lower case."""
    out_of_memory: bool = False
    counter: Counter | None = None
    bytes_per_iteration: float | None = None
    slowdown: float | None = None
    """The ratio that the title or prose states, as in "50 times slower"."""
    test: DisabledTest | None = None


class BuildRequest(Record):
    """A torch to run on: `version` is `stable`, `nightly` or a version, unless `python` brings its own."""

    name: str
    version: str | None = None
    python: str | None = None
    nearest: bool = False
    """Take the nearest version that can be had, if this one cannot."""


class Limits(Record):
    seconds: float = Field(default=60, gt=0)
    """The time budget of one loop in a leak trial, and of any other trial."""
    iterations: int | None = Field(default=None, gt=0)
    """Run each loop exactly this long, in place of the investigation's own choice."""
    memory_bytes: int | None = Field(default=None, gt=0)
    """A loop ends when a counter passes this. The default is half of the machine's RAM."""
    stall_seconds: float = Field(default=20, gt=0)
    """One statement that takes this long is a hang."""
    trials: int = Field(default=20, gt=0)
    """The most that one build gets."""


class Job(Record):
    format: Literal[1] = 1
    id: str = Field(pattern=r"^[\w-]{1,64}$")
    symptom: Symptom
    device: Device = "mps"
    program: str
    """The reporter's code, repaired."""
    script: str
    """The standalone script. It holds `program`, and can be given another in its place."""
    claim: Claim = Claim()
    builds: list[BuildRequest] = Field(min_length=1)
    packages: list[str] = []
    """Distributions that the program needs besides torch and numpy."""
    environment: dict[str, str] = {}
    """Variables that a maintainer asked for. The report's own are in the script."""
    limits: Limits = Limits()


class Machine(Record):
    system: Name
    """Such as `macOS 15.5` or `Linux 6.8`."""
    chip: Name
    ram_bytes: int
    macos: Name | None = None
    sandbox: Name = "none"


class Curve(Record):
    """Memory in bytes over one run of one of the reporter's loops."""

    line: int
    """Where the loop starts in the program; 0 when the whole program was repeated."""
    iterations: Series
    counters: dict[Counter, Series]
    repeated_from: int | None = None
    """The iteration at which the reporter's loop had ended and our repetition began."""


class Memory(Record):
    """The loop that grew, or else the one with the highest bound."""

    counter: Counter | None = None
    """The most specific counter that grew."""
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


class Failure(Record):
    """An exception, a fatal signal, a GPU fault or a stall."""

    kind: Literal["exception", "crash", "stall"]
    name: Name
    """The exception's class or the signal's name."""
    message: Text = ""
    lines: list[int] = Field(default=[], max_length=100)
    """The program's own lines on the stack, outermost first."""
    stack: Text = ""


class Divergence(Record):
    """The first op whose result on the device was not the CPU's."""

    op: Name
    caller: Name | None = None
    """The torch function or autograd node that ran the op."""
    line: int | None = None
    inputs: list[Name] = Field(default=[], max_length=16)
    """Each tensor's dtype, shape and strides."""
    error: Text


class Timing(Record):
    ratio: float
    """The slow side of the reporter's comparison over the fast side: the median of the trials."""
    interval: tuple[float, float]
    seconds: float
    """Synchronized time of the program's timed sections."""
    compared: Name
    reported_ratio: float | None = None


class BuildResult(Record):
    name: Name
    version: Name | None = None
    """What the imported torch called itself."""
    commit: Name | None = None
    note: Text = ""
    """How this build differs from the one asked for."""
    outcome: Outcome
    reason: Text = ""
    shown: int = Field(default=0, ge=0)
    trials: int = Field(default=0, ge=0)
    memory: Memory | None = None
    failure: Failure | None = None
    divergence: Divergence | None = None
    unchecked_ops: list[Name] = Field(default=[], max_length=100)
    timing: Timing | None = None


class Result(Record):
    format: Literal[1] = 1
    job_id: Name
    symptom: Symptom
    device: Device
    machine: Machine
    builds: list[BuildResult] = Field(max_length=200)
    control: BuildResult | None = None
    """The newest build that shows, run again on the CPU."""
    seconds: float = 0
    trial_seconds: float = 0
    """The part of `seconds` that was spent inside the builds' interpreters."""
