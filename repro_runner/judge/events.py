"""The probe's journal, read back. The program could have written any of it, so lines that do not fit are dropped."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, Callable, Iterable, Literal, TypeVar

from repro_runner.records.base import Count, Counter, Facts, Name, Text
from repro_runner.records.evidence import Divergence, Explanation, Failure

F = TypeVar("F", bound=Facts)

MAX_EVENTS = 5000


class Event(Facts):
    """A line of the journal. A subclass reads the lines whose `event` its own field of that name lists."""


@dataclass(frozen=True)
class TorchImported(Event):
    event: Literal["torch"]
    version: Name
    commit: Name | None
    gpu: bool


@dataclass(frozen=True)
class Milestone(Event):
    event: Literal["gpu_used", "finished", "loop_cut", "warmed_up"]


@dataclass(frozen=True)
class Raised(Event):
    event: Literal["exception", "caught", "exit", "repetition_failed"]
    name: Name
    message: Text
    lines: list[int] = field(metadata={"max_length": 100})
    status: int = 1
    is_own: bool = True
    """For an exit: the program asked for it, and no library did."""

    @property
    def failure(self) -> Failure:
        return Failure(kind="exception", name=self.name, message=self.message, lines=self.lines)


@dataclass(frozen=True)
class LoopBegan(Event):
    event: Literal["loop"]
    number: Count
    line: Count
    length: Count | None
    varies: bool
    has_inner: bool
    may_level_off: bool = False
    """Its work varies or the program has a cache with a bound, so growth may be a cache that is filling."""
    counts_epochs: bool = False
    looks_after_waits: bool = False
    """The program reads memory only after it has waited for the GPU, behind this loop."""
    rest_of: Count = 0
    """The line of a loop over cases, if this is one of the cases that were left when that was cut."""

    def unit(self, events: Iterable[Event]) -> Literal["step", "epoch", "iteration"]:
        """Says what one iteration is to the reporter, by the trial's events so far."""
        if not self.line:
            return "iteration"
        reached = [each.event for each in events if isinstance(each, LoopReached) and each.number == self.number]
        return "epoch" if self.counts_epochs and "counts_batches" not in reached else "step"


@dataclass(frozen=True)
class LoopReached(Event):
    """An iteration of note. Only `late_schedule` lies ahead: a learning rate would begin to vary there."""

    event: Literal["loop_exhausted", "lap", "counts_batches", "late_schedule"]
    number: Count
    iterations: Count


@dataclass(frozen=True)
class LoopEnded(Event):
    event: Literal["loop_end"]
    number: Count
    iterations: Count
    seconds: float
    stopped_by: Literal["iterations", "time", "memory"] | None
    after_clean_up: dict[Counter, Count]
    after_waits: dict[Counter, Count] = field(default_factory=dict)
    """The counters after the waits that follow the loop in the program, if there are any."""
    turns: Count = 0
    """Of the loop itself: its epochs, where batches are the iterations."""
    is_set_up: bool = False
    """It is there to collect, so growth by what it keeps is meant."""
    misses_loops: bool = False
    """The program has too many loops to watch each, and its repetition was cut before it had run them all."""
    is_bounded: bool = False
    """All that it collects goes into caches with a bound."""
    is_filling: bool = False
    """One of those has room left."""
    kept_on_device: Count = 0
    kept_on_host: Count | None = 0
    """The bytes that it added to what the program's variables hold. None if objects hide their size."""
    record_bytes: Count = 0


@dataclass(frozen=True)
class BranchMet(Event):
    """An arm of a test that a loop met, whether it took it or not. `probe/memory/branches.py` has the kinds."""

    event: Literal["branch"]
    loop: Count
    number: Count
    line: Count
    kind: Literal["once", "recurring", "other", "frees"]
    times: Count
    first: Count
    last: Count
    """The iterations in which it was first and last taken."""


@dataclass(frozen=True)
class CallsWatched(Event):
    """The one pass over a leaking program's calls has ended."""

    event: Literal["calls_watched"]
    python: str = field(metadata={"pattern": r"^3\.[0-9]{1,2}$"})


@dataclass(frozen=True)
class Allocated(Event):
    event: Literal["allocations"]
    allocated_in: Name | None
    piling_up: list[Name] = field(metadata={"max_length": 8})


@dataclass(frozen=True)
class OpRan(Event):
    event: Literal["op"]
    status: Literal["checked", "unchecked", "random"]
    op: Name
    caller: Name | None
    reason: Text = ""
    """Why it is unchecked."""
    relative_error: float | None = None
    """The worst so far, where the float64 result was computed."""
    times_noise: float | None = None


@dataclass(frozen=True)
class Diverged(Divergence, Event):
    event: Literal["divergence"] = "divergence"

    @property
    def divergence(self) -> Divergence:
        return from_fields(Divergence, vars(self))


@dataclass(frozen=True)
class ProgramChanged(Explanation, Event):
    """An experiment has acted."""

    event: Literal["changed"] = "changed"

    @property
    def explanation(self) -> Explanation:
        return from_fields(Explanation, vars(self))


@dataclass(frozen=True)
class RefusedAlone(Event):
    """The device raised on a call that the CPU answers."""

    event: Literal["refused_alone"]
    message: Text


@dataclass(frozen=True)
class Timed(Event):
    event: Literal["timed"]
    seconds: float = field(metadata={"gt": 1e-12, "lt": 1000000000000.0})


@dataclass(frozen=True)
class UnitTestEnded(Event):
    event: Literal["test"]
    status: Literal["passed", "failed", "skipped"]
    message: Text
    id: Text = ""


def from_fields(kind: type[F], values: dict[str, Any]) -> F:
    """Makes a record from those of the values that it has a field for, with no checks."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names})


def read_events(journal: bytes, make: Callable[[type[Event], Any], Event]) -> list[Event]:
    """Reads each line with `make`. The runner passes one that checks it, and a script passes `from_fields`."""
    kinds = {name: kind for kind in Event.__subclasses__() for name in _names_of(kind)}
    events = []
    for line in journal.splitlines()[:MAX_EVENTS]:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            values = json.loads(line)
            events.append(make(kinds[values["event"]], values))
    return events


def _names_of(kind: type[Event]) -> list[str]:
    """Reads them from the annotation's text, since Python 3.8 cannot evaluate the class's other annotations."""
    return re.findall(r"'(\w+)'", kind.__annotations__["event"])
