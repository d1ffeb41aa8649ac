"""What each search finds."""

from typing import Annotated, Literal

from pydantic import Field

from repro_runner.records.base import MAX_POINTS, MAX_VARIABLES, Name, SavedInputs, Source, Text
from repro_runner.records.checking import Record
from repro_runner.records.evidence import BuildResult, IsolatedCall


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
    """The other ops that leak. With no call: those that had a part in the bug, which a smaller program should keep."""


AnyFinding = Annotated[Bisected | Swept | Minimized | Drafted | Isolated, Field(discriminator="kind")]
