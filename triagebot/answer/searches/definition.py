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
from triagebot.answer.model import Block, Json, Listing, Table
from triagebot.answer.searches.links import NO_LOOKUPS, CommitLookups, version_of
from triagebot.answer.text import Text
from triagebot.answer.words.rows import build_rows
from triagebot.errors import BadInput, TriageError
from triagebot.report.spec import ReproSpec

F = TypeVar("F", bound=SearchFinding)


@dataclass(frozen=True)
class Found(Generic[F]):
    """A finding, with what it takes to put it into words."""

    finding: F
    result: Result
    spec: ReproSpec = field(default_factory=ReproSpec)
    lookups: CommitLookups = NO_LOOKUPS

    def version(self, build: str | None) -> str:
        return version_of(self.result, build) or ""

    def standalone(self, program: str) -> str:
        """Make the program set the report's arguments and variables by itself."""
        return standalone(program, self.spec.arguments, self.spec.environment)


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
        """Make the Job's `search`. Raises BadInput."""

    @abstractmethod
    def sentences(self, found: Found[F]) -> Iterator[Text]:
        """Give the headline, and then the notes."""

    @abstractmethod
    def json(self, found: Found[F]) -> Json:
        """Give its own keys of `--json`."""

    def pointers(self, found: Found[F]) -> Iterator[Text]:
        """Give further notes that link to PyTorch's source, for the comment and the terminal."""
        yield from ()

    def listings(self, found: Found[F]) -> list[Listing]:
        """List the code that it wrote. The terminal and the dashboard show it, and `--out` receives it."""
        return []

    def files(self, found: Found[F]) -> dict[str, bytes]:
        """Give what `--out` receives besides the files of every search."""
        return {listing.file: listing.code.encode() for listing in self.listings(found)}

    def table(self, found: Found[F]) -> Table:
        """Make the table for the terminal."""
        return Table(build_rows(found.result))

    def evidence(self, found: Found[F]) -> Iterator[Block]:
        """Lay out what a comment shows below its notes."""
        for listing in self.listings(found):
            yield Listing(listing.code)

    def progress(self, found: Found[F]) -> Iterator[Text]:
        """Say how far the search has come, while it runs."""
        if found.result.builds:
            yield Text("Builds tried so far: {}.", len(found.result.builds))


def definition_of(kind: str) -> SearchDefinition[Any]:
    """Find the `DEFINITION` of the module that is named after the kind."""
    if kind not in SEARCH_REQUESTS:
        raise BadInput(f"{kind[:80]!r} is not a search: use one of {', '.join(SEARCH_REQUESTS)}")
    definition: SearchDefinition[Any] = import_module(f"{__package__}.{kind}").DEFINITION
    return definition


def saved_inputs(files: dict[str, str]) -> dict[str, bytes]:
    try:
        return {name: base64.b64decode(text, validate=True) for name, text in files.items()}
    except ValueError as error:
        raise TriageError("The saved inputs in the runner's result are damaged.") from error
