"""What a report is about, by which its repro is told from its other code."""

from dataclasses import dataclass

from triagebot.report.failure import Failure


@dataclass(frozen=True)
class Topic:
    title: str
    is_mps: bool
    words: frozenset[str]
    """The title's, in the form of `Source.identifiers`."""
    failure: Failure | None
