"""Job and Result: all that crosses between the bot and a runner.

A Result holds text that a stranger's program printed, so every string and list in it has a size limit.
Both are stored, so a new field needs a default.
"""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Device = Literal["mps", "cuda", "cpu"]  # each has a record in probe/backends.py
Symptom = Literal["leak", "wrong_result", "exception", "crash", "unsupported_op", "hang", "slow", "disabled_test"]
Outcome = Literal["shows", "clear", "other_failure", "unsure", "not_run"]
Counter = Literal["allocated", "driver", "process"]
LeakPattern = Literal["live_tensors", "retained", "reclaimable", "keyed_by_shape"]
ExplanationKind = Literal["rounding", "random_numbers", "kept_by_program", "usage"]
Mistake = Literal["numpy_of_device_tensor", "numpy_of_graph_tensor", "float64", "mixed_devices", "cpu_generator"]
Need = Literal["dtype", "non_contiguous", "rank", "size", "storage_offset"]

DEFAULT_DEVICE: Device = "mps"
COUNTERS: tuple[Counter, ...] = ("allocated", "driver", "process")  # most specific first
MAX_CURVE_POINTS = 1024
MAX_RESULT_BYTES = 16 * 2**20
MAX_POINTS = 256  # of a sweep; each is a trial or more
MAX_VARIABLES = 8
MAX_FURTHER_CASES = 3  # each costs as much of a Mac as the first program
MAX_ALTERNATIVES = 2  # each costs a run on one build
MAX_SOURCE_CHARACTERS = 200_000
MAX_MODEL_LOADS = 8  # of one program
_HUB_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
MODEL_ID = rf"^({_HUB_NAME}/)?{_HUB_NAME}$"
PATH_ON_THE_HUB = rf"^({_HUB_NAME}/){{0,3}}{_HUB_NAME}$"
MAX_SAVED_BYTES = 4 * 2**20  # of an isolated call's real inputs


def _clipped_to(length: int) -> BeforeValidator:
    def clip(text: object) -> object:
        if not isinstance(text, str):
            return text
        clipped = text if len(text) <= length else text[: length - 1] + "…"
        return clipped.encode(errors="replace").decode()

    return BeforeValidator(clip)


Name = Annotated[str, _clipped_to(200)]
Text = Annotated[str, _clipped_to(2000)]
Source = Annotated[str, _clipped_to(MAX_SOURCE_CHARACTERS)]
SavedInputs = Annotated[
    dict[Annotated[str, Field(pattern=r"^\w{1,40}\.bin$")], Annotated[str, Field(max_length=2 * MAX_SAVED_BYTES)]],
    Field(max_length=64),
]
CommitSha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Series = Annotated[list[int], Field(max_length=MAX_CURVE_POINTS)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class DisabledTest(Record):
    """The test of PyTorch's suite that a `DISABLED test_name (__main__.Suite)` issue, or another report, is about."""

    name: str = Field(pattern=r"^\w+$")
    suite: str | None = Field(default=None, pattern=r"^\w+$")
    file: str | None = Field(default=None, pattern=r"^(\w+/)*\w+\.py$")
    """Below pytorch's `test/` folder."""
    platforms: list[str] = []
    """Empty means all."""
    keywords: list[str] = []
    """The words of a `-k` option. With any, the report is about each test whose name holds them all."""
    is_disabled: bool = True
    """False where an ordinary report names the test."""

    @property
    def label(self) -> str:
        return f"{self.suite}.{self.name}" if self.suite else self.name

    commit: CommitSha | None = None
    """Take the file from this commit on every build, as for a test that a pull request adds."""
    with_variants: bool = False
    """Also run what `@parametrize` and the device-type classes make of it."""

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
    """The reporter says that the call should be refused. Only the CPU's own refusal can make an error the fix."""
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
    named_op: str | None = Field(default=None, pattern=r"^(aten::)?[A-Za-z_][A-Za-z0-9_.]{0,99}$")
    """The op that a report without a program is about. Where a Job has one, its program is our own draft."""


class WheelFile(Record):
    """One torch wheel, or a CI artifact that holds one. Nothing of it runs outside the sandbox."""

    location: str
    """A path on the runner's machine, or a link that needs no credentials."""
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    """Of the file at `location`."""
    commit: CommitSha | None = None
    """What its torch has to be built from."""


class BuildRequest(Record):
    """A torch to run on: `version` is `stable`, `nightly` or a version, unless `python` or `wheel` brings its own."""

    name: str
    version: str | None = None
    python: str | None = None
    nearest: bool = False
    """Take the nearest version that can be had, if this one cannot."""
    wheel: WheelFile | None = None
    position: int | None = Field(default=None, ge=0)
    """Its place among the job's CI wheels, oldest first. Their versions do not tell."""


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


class Bisect(Record):
    """Find the two builds between which the bug was fixed or came in.

    It searches the builds that are named, or else every release and nightly that can be had.
    """

    kind: Literal["bisect"] = "bisect"
    seconds: float = Field(default=3600, gt=0)
    """The search's time budget: no trial starts after it. This one has to cover a dozen downloads."""
    reported: str | None = None
    """The reporter's version, from which a bug that came and went is found."""
    among_given: bool = False
    """The history is the job's builds, not every release and nightly that can be had."""


class Sweep(Record):
    """Run the program with other values of its variables, and find where the bug starts."""

    kind: Literal["sweep"] = "sweep"
    seconds: float = Field(default=900, gt=0)
    vary: list[str] = []
    """Such as `C=1..8`. Several make a grid. With none, the runner picks sizes and dtypes, one at a time."""


class Minimize(Record):
    """Cut the program down while it shows the same bug."""

    kind: Literal["minimize"] = "minimize"
    seconds: float = Field(default=600, gt=0)


class DraftTest(Record):
    """Write a regression test, and run it on a build that shows the bug and on one that does not."""

    kind: Literal["test"] = "test"
    seconds: float = Field(default=900, gt=0)
    title: str = ""
    url: str | None = None
    arguments: list[str] = []
    environment: dict[str, str] = {}
    """The report's own arguments and variables, which the test has to set by itself."""


class Isolate(Record):
    """Find the one call that has the bug, and what it needs."""

    kind: Literal["isolate"] = "isolate"
    seconds: float = Field(default=900, gt=0)


Search = Annotated[Bisect | Sweep | Minimize | DraftTest | Isolate, Field(discriminator="kind")]
SEARCH_REQUESTS: dict[str, type[Record]] = {
    record.model_fields["kind"].default: record for record in get_args(get_args(Search)[0])
}
"""By kind, which is also the name of the search's command, its two modules and its template."""


class ModelRequest(Record):
    """One load from the Hugging Face Hub, as the program writes it."""

    id: str = Field(pattern=MODEL_ID)
    revision: str = Field(default="main", pattern=PATH_ON_THE_HUB)
    subfolder: str | None = Field(default=None, pattern=PATH_ON_THE_HUB)
    variant: str | None = Field(default=None, pattern=PATH_ON_THE_HUB)
    """Such as `fp16`."""
    weights: bool = True
    """False for a load of only a tokenizer, a processor or a configuration."""


class JobCase(Record):
    """A further program of the thread. The runner writes its script, since a Job has to fit a workflow's input."""

    label: str
    symptom: Symptom
    program: str
    claim: Claim = Claim()
    arguments: list[str] = []
    environment: dict[str, str] = {}
    packages: list[str] = []
    models: list[ModelRequest] = Field(default=[], max_length=MAX_MODEL_LOADS)


class Job(Record):
    format: Literal[1] = 1
    id: str = Field(pattern=r"^[\w-]{1,64}$")
    symptom: Symptom
    device: Device = DEFAULT_DEVICE
    program: str
    """The reporter's code, repaired."""
    script: str
    """The standalone script. It holds `program`, and can be given another in its place."""
    claim: Claim = Claim()
    builds: list[BuildRequest] = Field(min_length=1)
    packages: list[str] = []
    """Distributions that the program needs besides torch and numpy."""
    models: list[ModelRequest] = Field(default=[], max_length=MAX_MODEL_LOADS)
    cut_down_models: bool = False
    """Run a model that is too large with fewer layers and random weights. A search never does."""
    environment: dict[str, str] = {}
    """Variables that a maintainer asked for. The report's own are in the script."""
    limits: Limits = Limits()
    search: Search | None = None
    """With none, the job compares its builds for a verdict."""
    cases: list[JobCase] = Field(default=[], max_length=MAX_FURTHER_CASES)
    alternatives: list[JobCase] = Field(default=[], max_length=MAX_ALTERNATIVES)
    """Other readings of the report. One that shows on the reporter's build is then run as a case."""
    written_by: Name | None = None
    """The version of triagebot that made it, which a runner that cannot read it asks for."""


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
    """An op whose result on the device was not right."""

    op: Name
    caller: Name | None = None
    """The torch function or autograd node that ran the op."""
    line: int | None = None
    inputs: list[Name] = Field(default=[], max_length=16)
    """Each tensor's dtype, shape and strides."""
    error: Text
    kind: Literal["value", "accepted", "random"] = "value"
    """`accepted` is a call that the CPU refuses and the device answers. `random` covers seeds and generators too."""
    relative_error: float | None = None
    """The largest distance from the float64 result, over the size of that result."""
    times_noise: float | None = None
    """That distance, in multiples of the op's own rounding noise on these inputs."""
    certain: bool = True
    """False for an error that is above the allowance, but not by enough to be called a bug by itself."""


class Timing(Record):
    ratio: float
    """The slow side of the reporter's comparison over the fast side: the median of the trials."""
    interval: tuple[float, float]
    seconds: float
    """Synchronized time of the program's timed sections."""
    compared: Name
    reported_ratio: float | None = None


class Explanation(Record):
    """What a second experiment changed in the program, with no change to torch, that removed the symptom."""

    kind: ExplanationKind
    line: int | None = None
    subject: Name | None = None
    """The list or dict that was emptied, the call that was mended, or the op that drew the numbers."""
    mistake: Mistake | None = None
    """Which of torch's rules a `usage` broke."""


class Conditions(Record):
    """What a call needs to show its bug, from varying one thing at a time."""

    needs: list[Need] = Field(default=[], max_length=5)
    """Sorted. Without any one of these, the bug goes away."""
    untried: list[Need] = Field(default=[], max_length=5)
    """The call could not be varied in these, or the variation proved nothing."""
    dtypes: list[Name] = Field(default=[], max_length=8)
    """Those in which it showed."""
    ranks: list[int] = Field(default=[], max_length=8)
    """Those at which it showed."""
    least_elements: int | None = None
    """Where it needs `size`: the smallest input that showed it."""


class IsolatedCall(Record):
    """One call that shows the bug alone. The runner writes its source from checked names and numbers."""

    op: Name
    """Such as `aten::gelu`, or the torch function's full name where no op has that name."""
    overload: Name | None = None
    """Such as `default` or `Tensor`. None if it takes the whole torch function to show the bug."""
    inputs: list[Name] = Field(default=[], max_length=16)
    """Each tensor's dtype, shape and strides."""
    set_up: list[Source] = Field(default=[], max_length=10)
    """One-line statements that make the inputs, alike each time. They read only the names `torch` and `device`."""
    expression: Source
    """The call. Its value is the result: a tensor, or a sequence of tensors and Nones."""
    program: Source
    """The text of `isolated.py`."""
    files: SavedInputs = {}
    """Real inputs, where random ones do not show it: raw values in base64, which `set_up` reads from its folder."""
    tolerance: float | None = None
    """The rtol and atol at which `program` compares a wrong result."""
    bytes_per_call: float | None = None
    leaks_its_inputs: bool = False
    """The leak shows only with `set_up` inside the loop."""
    conditions: Conditions | None = None


class Neighbour(Record):
    """The bug's call with one thing changed, on a build that is clear."""

    change: Name
    """Such as `in float16`, `with non-contiguous inputs` or `at 1,048,576 elements`."""
    outcome: Outcome
    """`other_failure` is a wrong value, crash or stall that is not the symptom. `not_run` is a call that is refused."""
    baseline: Outcome | None = None
    """On the nearest build that shows. It is asked only about a neighbour that fails."""
    detail: Text = ""

    @property
    def still_shows(self) -> bool:
        return self.outcome == self.baseline == "shows"


class Kernel(Record):
    """What a build's own dispatch table says about an op on the job's device."""

    op: Name
    kind: Literal["own", "shared", "composite", "missing"]
    """`shared` is the CPU's function too, and `composite` one that calls other ops."""
    function: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_]{1,100}$")


class BuildResult(Record):
    name: Name
    version: Name | None = None
    """What the imported torch called itself."""
    commit: Name | None = None
    position: int | None = Field(default=None, ge=0)
    """As in its request."""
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
    output: Text = ""
    """The end of what the program printed in its last trial."""
    other_divergences: list[Divergence] = Field(default=[], max_length=20)
    """Wrong ops that do not decide the outcome: the build that shows has them too, or no build shows."""
    explanation: Explanation | None = None
    leaking_op: Name | None = None
    """The op whose calls, each in a loop of its own, account for this build's growth."""
    isolated: IsolatedCall | None = None
    """On a build that shows: a call that showed the bug alone here, and passed on a clear build."""
    neighbours_of: Name | None = None
    """On a clear build: the op whose call was varied."""
    neighbours: list[Neighbour] = Field(default=[], max_length=32)
    isolation_note: Text = ""
    """A clause on why no leaking op is named (a build that shows), or neighbours were not tried (a clear one)."""
    isolation_skipped: bool = False
    """The reason is that the time for it ran out."""
    kernel: Kernel | None = None
    """Of the op that has the bug, where that is known."""


class SearchFinding(Record):
    """What a search has found so far. Builds are given by their names in `Result.builds`."""

    ending: Literal["finished", "out_of_time", "interrupted"] = "interrupted"
    """A finding is written as the search goes, so it says `interrupted` until the search has ended by itself."""


class Bisected(SearchFinding):
    kind: Literal["bisect"] = "bisect"
    change: Literal["fixed", "regressed", "none"] = "none"
    before: Name | None = None
    after: Name | None = None
    releases: tuple[Name, Name] | None = None
    """The two releases that differ."""
    confirmed: bool = False
    """Retests bore this out."""
    unresolved: int = Field(default=0, ge=0)
    """How many builds between `before` and `after` are broken or untried. With any, the answer is a range."""
    left_out: Text = ""
    """Why part of the history could not be listed."""


class Point(Record):
    values: dict[Name, Name] = Field(min_length=1, max_length=MAX_VARIABLES)
    result: BuildResult


class Swept(SearchFinding):
    kind: Literal["sweep"] = "sweep"
    build: Name | None = None
    points: list[Point] = Field(default=[], max_length=MAX_POINTS)
    planned: int = Field(default=0, ge=0)


class Minimized(SearchFinding):
    kind: Literal["minimize"] = "minimize"
    build: Name | None = None
    """None if no build showed the bug."""
    control: Name | None = None
    """Where the original is clear, and each smaller program had to be: a build's name, or `the CPU`."""
    lacks_control: bool = False
    """Nothing was cut, since only a control could tell this bug from one that a cut brings."""
    program: Source | None = None
    """Verified in full. None means that the original stands."""
    result: BuildResult | None = None
    """Of `program`, or else of the original."""
    unverified: Source | None = None
    """A smaller program that showed the bug once, before the search was stopped."""
    original_statements: int = Field(default=0, ge=0)
    statements: int = Field(default=0, ge=0)
    checks: int = Field(default=0, ge=0)
    """How many smaller programs were run."""
    op: Name | None = None
    """The op whose isolated call took the original's place. None if the original itself was cut."""


class DraftRuns(Record):
    """Runs of a drafted test on one build. One that was skipped, or broke in another way, neither failed nor passed."""

    build: Name
    runs: int = Field(default=0, ge=0)
    failed: int = Field(default=0, ge=0)
    passed: int = Field(default=0, ge=0)
    message: Text = ""


class Drafted(SearchFinding):
    kind: Literal["test"] = "test"
    test: Source | None = None
    """A whole file. None if no build showed the bug, or its symptom has no test."""
    op: Name | None = None
    """The op that the test calls alone. None if it runs the whole program."""
    files: SavedInputs = {}
    """As in `IsolatedCall`, whose saved inputs the test reads."""
    lacks_value_check: bool = False
    """No assertion on the values could be made to pass, so the test shows only that the symptom is gone."""
    bad: DraftRuns | None = None
    good: DraftRuns | None = None
    """None if no build is clear."""

    @property
    def fails_on_bad(self) -> bool:
        return self.bad is not None and 0 < self.bad.failed == self.bad.runs

    @property
    def discriminates(self) -> bool:
        return self.fails_on_bad and self.good is not None and 0 < self.good.passed == self.good.runs


class Isolated(SearchFinding):
    kind: Literal["isolate"] = "isolate"
    build: Name | None = None
    """None if no build showed the bug."""
    call: IsolatedCall | None = None
    """Proved by running its program. None where no single call suffices."""
    result: BuildResult | None = None
    """Of the call's program on `build`."""
    control: Name | None = None
    """Where that program passed: a build's name, or `the CPU`. None for a bug of the CPU that no build is clear of."""
    reason: Text = ""
    """A clause on why there is no call."""
    suspects: list[Name] = Field(default=[], max_length=20)
    """With no call: the ops that were under way, wrong or leaking, which a smaller program should keep."""


AnyFinding = Annotated[Bisected | Swept | Minimized | Drafted | Isolated, Field(discriminator="kind")]


class CaseResult(Record):
    """What a further program of the thread did on the same builds."""

    label: Name
    symptom: Symptom
    builds: list[BuildResult] = Field(max_length=200)
    control: BuildResult | None = None
    is_alternative: bool = False
    """It is another reading of the report, and not a claim of its own, so it never makes the issue fixed."""


class ModelResult(Record):
    """A model from the Hub that every build ran with, or that was refused."""

    id: Name
    commit: Name | None = None
    size_bytes: int | None = None
    is_cut_down: bool = False
    """It had fewer layers and random weights, so no build is clear by it."""
    refusal: Literal["missing", "gated", "pickle", "remote_code", "too_large", "unavailable"] | None = None
    reason: Text = ""
    """With a refusal: a clause that names the model, and is also the reason of each `not_run` row."""


class LibraryVersion(Record):
    """The version of transformers, diffusers, timm or sentence-transformers that one build ran with."""

    build: Name
    library: Name
    version: Name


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
    finding: AnyFinding | None = None
    """Of the job's search. Then `builds` are those that the search tried, and support no verdict."""
    cases: list[CaseResult] = Field(default=[], max_length=MAX_FURTHER_CASES + MAX_ALTERNATIVES)
    models: list[ModelResult] = Field(default=[], max_length=100)
    libraries: list[LibraryVersion] = Field(default=[], max_length=1000)

    def programs(self) -> list["Result"]:
        """The first program's Result and each further case's, none of which has cases of its own."""
        first = self.model_copy(update={"cases": []})
        further = [
            first.model_copy(update={"symptom": case.symptom, "builds": case.builds, "control": case.control})
            for case in self.cases
        ]
        return [first, *further]
