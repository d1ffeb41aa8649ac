"""The probe's journal, read back. The program could have written any of it, so lines that do not fit are dropped."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from repro_runner.records.base import Counter, Name, Record, Text
from repro_runner.records.evidence import Divergence, Explanation, Failure

MAX_EVENTS = 5000
Count = Annotated[int, Field(ge=0, lt=2**62)]


class TorchImported(Record):
    event: Literal["torch"]
    version: Name
    commit: Name | None
    gpu: bool


class Milestone(Record):
    event: Literal["gpu_used", "finished", "loop_cut", "warmed_up"]


class Raised(Record):
    event: Literal["exception", "caught", "exit", "repetition_failed"]
    name: Name
    message: Text
    lines: list[int] = Field(max_length=100)
    status: int = 1

    @property
    def failure(self) -> Failure:
        return Failure(kind="exception", name=self.name, message=self.message, lines=self.lines)


class LoopBegan(Record):
    event: Literal["loop"]
    number: Count
    line: Count
    length: Count | None
    varies: bool
    has_inner: bool


class LoopReached(Record):
    event: Literal["loop_exhausted", "lap"]
    number: Count
    iterations: Count


class LoopEnded(Record):
    event: Literal["loop_end"]
    number: Count
    iterations: Count
    seconds: float
    stopped_by: Literal["iterations", "time", "memory"] | None
    after_clean_up: dict[Counter, Count]
    is_set_up: bool = False
    record_bytes: Count = 0


class OpRan(Record):
    event: Literal["op"]
    status: Literal["checked", "unchecked", "random"]
    op: Name
    caller: Name | None
    reason: Text = ""
    """Why it is unchecked."""
    relative_error: float | None = None
    """The worst so far, where the float64 result was computed."""


class Diverged(Divergence):
    event: Literal["divergence"] = Field(exclude=True)


class ProgramChanged(Explanation):
    """An experiment has acted."""

    event: Literal["changed"] = Field(exclude=True)

    @property
    def explanation(self) -> Explanation:
        return Explanation.model_validate(self.model_dump())


class RefusedAlone(Record):
    """The device raised on a call that the CPU answers."""

    event: Literal["refused_alone"]
    message: Text


class Timed(Record):
    event: Literal["timed"]
    seconds: float = Field(gt=1e-12, lt=1e12)


class UnitTestEnded(Record):
    event: Literal["test"]
    id: Text = ""
    status: Literal["passed", "failed", "skipped"]
    message: Text


Event = (
    TorchImported
    | Milestone
    | Raised
    | LoopBegan
    | LoopReached
    | LoopEnded
    | OpRan
    | Diverged
    | ProgramChanged
    | RefusedAlone
    | Timed
    | UnitTestEnded
)
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])


def read_events(journal: bytes) -> list[Event]:
    events = []
    for line in journal.splitlines()[:MAX_EVENTS]:
        with suppress(ValidationError):
            events.append(_EVENT.validate_json(line))
    return events
