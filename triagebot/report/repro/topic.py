"""What a report is about, by which its repro is told from its other code."""

from dataclasses import dataclass, field
from functools import cached_property

from triagebot.report.blocks.failure import PastedFailure
from triagebot.report.prose.cues import hinted_in, named_in
from triagebot.report.prose.refusals import misses_an_error
from triagebot.report.prose.subjects import words


@dataclass(frozen=True)
class Topic:
    title: str
    is_mps: bool
    failure: PastedFailure | None
    """The first that the body shows."""
    sentences: list[str] = field(default_factory=list)
    """Of the body."""

    @cached_property
    def words(self) -> frozenset[str]:
        return words(self.title)

    @cached_property
    def symptoms(self) -> set[str]:
        title = self.title[:1000]
        return {*named_in(title), *{"exception"}.intersection(hinted_in(title))}

    @cached_property
    def misses_an_error(self) -> bool:
        return misses_an_error([self.title[:1000], *self.sentences])

    def fits(self, failure: PastedFailure | None) -> bool:
        """A failure fits the title, unless it is an exception under a title about values, memory or time alone."""
        if failure is None:
            return False
        return not self.symptoms or bool(self.symptoms & {failure.symptom, "exception", "crash", "unsupported_op"})
