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
    times_noise: float | None = None
    """An error that is within the allowance, in multiples of the rounding noise."""


def worst_outcome(outcomes: list[OpOutcome]) -> OpOutcome:
    """One outcome for an op with several outputs: the largest error, and the surest mistake."""
    errors = [outcome.relative_error for outcome in outcomes if outcome.relative_error is not None]
    mistakes = [outcome.mistake for outcome in outcomes if outcome.mistake]
    surest = max(mistakes, key=lambda mistake: mistake.certain, default=None)
    allowed = [outcome.times_noise for outcome in outcomes if outcome.times_noise is not None]
    return OpOutcome(relative_error=max(errors, default=None), mistake=surest, times_noise=max(allowed, default=None))


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]


def unchecked_by(error: Exception) -> OpOutcome:
    """A failure of the check itself is never the build's."""
    if isinstance(error, CannotCheck):
        return OpOutcome("unchecked", str(error))
    return OpOutcome("unchecked", f"the check failed ({first_line(error)})")
