"""What the bot has to know about a search, and the registry that finds it by the search's kind."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar, Generic, Literal, TypeVar

from repro_runner.program.standalone import standalone
from repro_runner.records.findings import SearchFinding
from repro_runner.records.requests import SEARCH_REQUESTS, BuildRequest, Search
from repro_runner.records.result import Result
from triagebot.comment.searches.links import CommitLookups, version_of
from triagebot.comment.words.rows import Quote, Row, row_of
from triagebot.errors import BadInput, TriageError
from triagebot.report.spec import ReproSpec
from triagebot.verdict import in_order

Json = dict[str, Any]
F = TypeVar("F", bound=SearchFinding)


@dataclass(frozen=True)
class Found(Generic[F]):
    """A finding, with what it takes to put it into words."""

    finding: F
    result: Result
    spec: ReproSpec = field(default_factory=ReproSpec)
    lookups: CommitLookups = field(default_factory=CommitLookups)

    def version(self, build: str | None, quote: Quote) -> str:
        return quote(version_of(self.result, build) or "")

    def standalone(self, program: str) -> str:
        """The program, made to set the report's arguments and variables by itself."""
        return standalone(program, self.spec.arguments, self.spec.environment)


@dataclass(frozen=True)
class CodeListing:
    """Code that a search wrote. The terminal and the dashboard show it, and `--out` receives it."""

    file: str
    heading: str
    code: str


class SearchDefinition(ABC, Generic[F]):
    """A search has to give `summary` and the three abstract methods. The rest have defaults."""

    summary: ClassVar[str]
    """Its row in `/repro help`."""
    arguments: ClassVar[str | None] = None
    """The usage of its own arguments. With none, the words after `/repro KIND` name builds."""
    default_builds: ClassVar[Literal["history", "failing", "failing and clear"]] = "failing and clear"
    """What the App runs it on, if the command names no build."""
    takes_disabled_tests: ClassVar[bool] = False
    own_files: ClassVar[tuple[str, ...]] = ()
    """The files of `--out` that an earlier run of it may have left, which are removed."""

    @abstractmethod
    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Search:
        """The Job's `search`. Raises BadInput."""

    @abstractmethod
    def sentences(self, found: Found[F], quote: Quote) -> Iterator[str]:
        """The headline, and then the notes."""

    @abstractmethod
    def json(self, found: Found[F]) -> Json:
        """Its own keys of `--json`."""

    def pointers(self, found: Found[F], quote: Quote) -> Iterator[str]:
        """Further notes that link to PyTorch's source, for the comment and the terminal."""
        yield from ()

    def listings(self, found: Found[F]) -> list[CodeListing]:
        return []

    def files(self, found: Found[F]) -> dict[str, bytes]:
        """What `--out` receives besides the files of every search."""
        return {listing.file: listing.code.encode() for listing in self.listings(found)}

    def table(self, found: Found[F], quote: Quote) -> tuple[str, list[Row]]:
        """The first column's heading and the rows, for the terminal."""
        return "Build", build_rows(found.result, quote)

    def progress(self, found: Found[F], quote: Quote) -> Iterator[str]:
        """What the App says while the search runs."""
        if found.result.builds:
            yield f"Builds tried so far: {len(found.result.builds)}."


def definition_of(kind: str) -> SearchDefinition[Any]:
    """The `DEFINITION` of the module that is named after the kind."""
    if kind not in SEARCH_REQUESTS:
        raise BadInput(f"{kind[:80]!r} is not a search: use one of {', '.join(SEARCH_REQUESTS)}")
    definition: SearchDefinition[Any] = import_module(f"{__package__}.{kind}").DEFINITION
    return definition


def build_rows(result: Result, quote: Quote) -> list[Row]:
    return [row_of(build, quote(build.name), quote) for build in in_order(result.builds)]


def saved_inputs(files: dict[str, str]) -> dict[str, bytes]:
    try:
        return {name: base64.b64decode(text, validate=True) for name, text in files.items()}
    except ValueError as error:
        raise TriageError("The saved inputs in the runner's result are damaged.") from error


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
