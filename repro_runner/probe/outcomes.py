"""What the check of one call can find."""

from __future__ import annotations

from dataclasses import dataclass


class CannotCheck(Exception):
    """The call stays unchecked. The message says why."""


class BrokenPromise(Exception):
    """A result lacks a property that torch promises. The message says which."""


@dataclass
class OpMistake:
    error: str
    kind: str = "value"
    relative_error: float | None = None
    times_noise: float | None = None
    certain: bool = True


@dataclass
class OpOutcome:
    status: str = "checked"
    reason: str = ""
    relative_error: float | None = None
    mistake: OpMistake | None = None


def worst_outcome(outcomes: list[OpOutcome]) -> OpOutcome:
    """One outcome for an op with several outputs: the largest error, and the surest mistake."""
    errors = [outcome.relative_error for outcome in outcomes if outcome.relative_error is not None]
    mistakes = [outcome.mistake for outcome in outcomes if outcome.mistake]
    surest = max(mistakes, key=lambda mistake: mistake.certain, default=None)
    return OpOutcome(relative_error=max(errors, default=None), mistake=surest)
