"""What the judge is told: the program, what the report claims of it, and the limits of its trials."""

from __future__ import annotations

from dataclasses import dataclass, field

from repro_runner.records.base import Facts


@dataclass(frozen=True)
class Limits(Facts):
    seconds: float = field(default=60, metadata={"gt": 0})
    """The time budget of one loop in a leak trial, and of any other trial."""
    iterations: int | None = field(default=None, metadata={"gt": 0})
    """Run each loop exactly this long, in place of the investigation's own choice."""
    memory_bytes: int | None = field(default=None, metadata={"gt": 0})
    """A loop ends when a counter passes this. The default is half of the machine's RAM."""
    stall_seconds: float = field(default=20, metadata={"gt": 0})
    """One statement that takes this long is a hang."""
    trials: int = field(default=20, metadata={"gt": 0})
    """The most that one build gets."""
