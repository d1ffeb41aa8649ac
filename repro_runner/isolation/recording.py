"""Runs the program under the recorder, and reads what it wrote. All of that is a stranger's data."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field, PlainValidator

from repro_runner.judge.launching import Launcher
from repro_runner.judge.trial import Trial
from repro_runner.probe.calls.data import RecordedCall, call_from_fields
from repro_runner.probe.calls.recorder import recording_calls
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Probe
from repro_runner.records.base import Counter, LeakCause, Text
from repro_runner.records.checking import Record

MOST_LINES = 5000

CheckedCall = Annotated[RecordedCall, PlainValidator(call_from_fields)]
Line = TypeVar("Line", bound=Record)


class CallEntry(Record):
    kind: Literal["returned", "raised", "wrong", "under_way", "leaks", "leaks_elsewhere", "counted"]
    call: CheckedCall
    within: CheckedCall | None = None
    forward: CheckedCall | None = None
    message: Text = ""
    bytes_per_call: float = Field(default=0, ge=0, le=1e15)
    calls_per_iteration: float = Field(default=0, ge=0, le=1e9)
    on_new_inputs: bool = False
    raises: bool = False
    counter: Counter = "process"
    wait: Literal["synchronize", "empty_cache"] | None = None
    cause: LeakCause = "per_call"
    freed_by: Literal["synchronize", "empty_cache"] | None = None
    line: int | None = Field(default=None, ge=1, le=10**9)

    @property
    def bytes_per_iteration(self) -> float:
        return self.bytes_per_call * self.calls_per_iteration


def read_lines(journal: bytes, kind: type[Line]) -> Iterator[Line]:
    """Lines that do not fit are dropped."""
    for line in journal.split(b"\n", MOST_LINES)[:MOST_LINES]:
        with suppress(ValueError, RecursionError):
            yield kind.model_validate(json.loads(line))


@dataclass(frozen=True)
class Recording:
    trial: Trial

    @staticmethod
    def of(
        launcher: Launcher,
        seconds: float,
        save_values_of: Sequence[str] = (),
        wrong_ops: Sequence[str] = (),
        probe: Probe = recording_calls,
    ) -> "Recording":
        """Records the launcher's program. It ends as soon as each of `wrong_ops` has been wrong."""
        recorder = replace(launcher, probe=probe)
        purpose = "recording its calls" + (" with their inputs" if save_values_of else "")
        task = {"wrong_ops": list(wrong_ops), "save_values_of": list(save_values_of)}
        plan = Plan(stall_seconds=launcher.context.job.limits.stall_seconds, task=task)
        return Recording(recorder.once(f"{launcher.label}: {task}", lambda: recorder.run(purpose, plan, seconds)))

    @cached_property
    def _entries(self) -> list[CallEntry]:
        return list(read_lines(self.trial.calls, CallEntry))

    def entries(self, kind: str) -> list[CallEntry]:
        return [entry for entry in self._entries if entry.kind == kind]

    @property
    def last_under_way(self) -> CallEntry | None:
        """The innermost call that had not returned when the process ended."""
        under_way = list(read_lines(self.trial.under_way, CallEntry))
        return under_way[-1] if under_way else None

    @property
    def ran_out_of_time(self) -> bool:
        return self.trial.exit.stopped_by == "time"
