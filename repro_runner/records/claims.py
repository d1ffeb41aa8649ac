"""What a report says happens."""

from __future__ import annotations

from dataclasses import dataclass, field

from repro_runner.records.base import COMMIT_SHA, Counter, Facts

MAX_FURTHER_TESTS = 10
NAMED_OP = r"^(aten::)?[A-Za-z_][A-Za-z0-9_.]{0,99}$"


@dataclass(frozen=True)
class DisabledTest(Facts):
    """The test of PyTorch's suite that a `DISABLED test_name (__main__.Suite)` issue, or another report, is about."""

    name: str = field(metadata={"pattern": r"^\w+$"})
    suite: str | None = field(default=None, metadata={"pattern": r"^\w+$"})
    file: str | None = field(default=None, metadata={"pattern": r"^(\w+/)*\w+\.py$"})
    """Below pytorch's `test/` folder."""
    platforms: list[str] = field(default_factory=list)
    """Empty means all."""
    keywords: list[str] = field(default_factory=list)
    """The words of a `-k` option. With any, the report is about each test whose name holds them all."""
    excluded: list[str] = field(default_factory=list)
    """The words after a `not` in that option."""
    further: list[DisabledTest] = field(default_factory=list, metadata={"max_length": MAX_FURTHER_TESTS})
    """Other tests of the same file that the report says fail. They run with it, and each has to pass."""
    is_disabled: bool = True
    """False where an ordinary report names the test."""
    commit: str | None = field(default=None, metadata={"pattern": COMMIT_SHA})
    """Take the file from this commit on every build, as for a test that a pull request adds."""
    with_variants: bool = False
    """Also run what `@parametrize` and the device-type classes make of it."""

    @property
    def label(self) -> str:
        return f"{self.suite}.{self.name}" if self.suite else self.name

    @property
    def path(self) -> str:
        return f"test/{self.file or 'test_mps.py'}"


@dataclass(frozen=True)
class Claim(Facts):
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
    wants_result: bool = False
    """The reporter says that the call is valid, or should work. With no second device, an error is then no fix."""
    blames_input: bool = False
    """The reporter calls the input a bad one. With no second device, an error may then be the fix of a crash."""
    output: str | None = None
    """What the program printed when it went wrong, as pasted."""
    expected: list[str] = field(default_factory=list)
    """Values or whole outputs that the reporter says a healthy run prints."""
    quotes: list[str] = field(default_factory=list)
    """The report's passages about what went wrong, in which a run's error or output is looked up."""
    healthy_quotes: list[str] = field(default_factory=list)
    """Its passages about a healthy run, in which the output of a build that has changed is looked up."""
    exit_status: int | None = None
    """The status with which the program says that it sees the bug, where that is not a failing one."""
    subjects: list[str] = field(default_factory=list)
    """The torch functions, modules and operators that the title and prose name, in lower case."""
    out_of_memory: bool = False
    counter: Counter | None = None
    bytes_per_iteration: float | None = None
    grown_bytes: float | None = None
    """What the whole program is said to grow by, where the report gives no rate for one step."""
    slowdown: float | None = None
    """The ratio that the title or prose states, as in "50 times slower"."""
    test: DisabledTest | None = None
    named_op: str | None = field(default=None, metadata={"pattern": NAMED_OP})
    """The op that a report without a program is about. Where a Job has one, its program is our own draft."""
