"""An answer, and the blocks in which a comment lays it out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from repro_runner.records.base import Outcome
from triagebot.answer.charts import Chart
from triagebot.answer.text import Text

Json = dict[str, Any]


@dataclass(frozen=True)
class Row:
    build: Text
    version: Text
    outcome: Outcome
    count: Text
    evidence: Text


@dataclass(frozen=True)
class Table:
    """What each build, or each point of a sweep, did with one program."""

    rows: Sequence[Row]
    heading: Text = field(default_factory=lambda: Text("Build"))
    """Of the first column."""
    title: Text = field(default_factory=Text)
    charts: Sequence[Chart] = ()


@dataclass(frozen=True)
class Listing:
    """Code or output, which may be anybody's."""

    code: str
    heading: Text = field(default_factory=Text)
    language: str = "python"
    file: str = ""
    """Its name in `--out`, if it is saved there."""


@dataclass(frozen=True)
class Answer:
    headline: Text
    tables: Sequence[Table] = ()
    notes: Sequence[Text] = ()
    """The most important comes first."""
    listings: Sequence[Listing] = ()

    def json(self) -> Json:
        """Give the words as `--json` has them. Each command adds its measurements under keys of its own."""
        return {"headline": str(self.headline), "notes": [str(note) for note in self.notes]}


@dataclass(frozen=True)
class Heading:
    text: Text


@dataclass(frozen=True)
class Notes:
    items: Sequence[Text]


@dataclass(frozen=True)
class Diagram:
    mermaid: str
    """Its source, which holds no text of a stranger's."""


@dataclass(frozen=True)
class Folded:
    summary: Text
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Footer:
    text: Text


Block = Text | Heading | Notes | Table | Listing | Diagram | Folded | Footer
"""A part of a comment. A Text is a paragraph."""
