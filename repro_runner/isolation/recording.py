"""Runs the program under the recorder, and reads what it wrote. All of that is a stranger's data."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field, PlainValidator

from repro_runner.isolation.bug import Bug
from repro_runner.judge.launching import Launcher
from repro_runner.judge.trial import Trial
from repro_runner.probe.calls.counts import CountingWatcher
from repro_runner.probe.calls.data import RecordedCall, call_from_fields
from repro_runner.probe.calls.journal import INSTRUCTIONS_FILE
from repro_runner.probe.calls.leaks import LeakScreenWatcher
from repro_runner.probe.calls.recorder import RecordingStallWatcher, RecordingWatcher
from repro_runner.records.base import Text
from repro_runner.records.checking import Record

RECORDER = RecordingWatcher
STALL_RECORDER = RecordingStallWatcher
LEAK_SCREEN = LeakScreenWatcher
CALL_COUNTER = CountingWatcher
MOST_LINES = 5000
RECORDED_ITERATIONS = 8  # of a leaking loop: enough that what only the first one calls counts for little

CheckedCall = Annotated[RecordedCall, PlainValidator(call_from_fields)]
Line = TypeVar("Line", bound=Record)


class CallEntry(Record):
    kind: Literal["returned", "raised", "wrong", "under_way", "leaks", "counted"]
    call: CheckedCall
    within: CheckedCall | None = None
    message: Text = ""
    bytes_per_call: float = Field(default=0, ge=0)
    calls_per_iteration: float = Field(default=0, ge=0, le=1e9)
    on_new_inputs: bool = False
    raises: bool = False


def read_lines(journal: bytes, kind: type[Line]) -> Iterator[Line]:
    """Lines that do not fit are dropped."""
    for line in journal.split(b"\n", MOST_LINES)[:MOST_LINES]:
        with suppress(ValueError, RecursionError):
            yield kind.model_validate(json.loads(line))


@dataclass(frozen=True)
class Recording:
    trial: Trial

    @cached_property
    def _entries(self) -> list[CallEntry]:
        return list(read_lines(self.trial.calls, CallEntry))

    def entries(self, kind: str) -> list[CallEntry]:
        return [entry for entry in self._entries if entry.kind == kind]

    def failing_entry(self, bug: Bug) -> CallEntry | None:
        """The innermost call that was wrong, raised the bug's error, or was under way when the bug ended the run."""
        if bug.kind == "wrong":
            return next(iter(self.entries("wrong")), None)
        if bug.kind == "exception":
            return next((entry for entry in self.entries("raised") if bug.is_its_error(entry.message)), None)
        under_way = list(read_lines(self.trial.calls_under_way, CallEntry)) if bug.ended(self.trial) else []
        return under_way[-1] if under_way else None

    def has_shown(self, bug: Bug) -> bool:
        has_raised = any(bug.is_its_error(error.message) for error in self.trial.exceptions)
        return has_raised or bug.ended(self.trial) or self.failing_entry(bug) is not None

    @property
    def ran_out_of_time(self) -> bool:
        return self.trial.exit.stopped_by == "time"


def run_instructed(
    launcher: Launcher,
    purpose: str,
    instructions: Mapping[str, object],
    *flags: object,
    seconds: float,
    files: Mapping[str, bytes] | None = None,
) -> Trial:
    given = {INSTRUCTIONS_FILE: json.dumps(instructions).encode(), **(files or {})}
    return launcher.run(purpose, *flags, "--memory-bytes", launcher.context.ceiling, seconds=seconds, files=given)


def record_calls(launcher: Launcher, bug: Bug, seconds: float, save_values_of: Sequence[str] = ()) -> Recording:
    stall_seconds = launcher.context.job.limits.stall_seconds
    if bug.kind == "hang":
        launcher, seconds = replace(launcher, probe=STALL_RECORDER), seconds + stall_seconds
    else:
        launcher = replace(launcher, probe=RECORDER)
    purpose = "recording its calls" + (" with their inputs" if save_values_of else "")
    instructions = {"wrong_op": bug.wrong_op, "save_values_of": list(save_values_of)}
    return Recording(run_instructed(launcher, purpose, instructions, "--stall-seconds", stall_seconds, seconds=seconds))


def count_calls(launcher: Launcher, seconds: float) -> Recording:
    counting, flags = replace(launcher, probe=CALL_COUNTER), ["--untouched", "--seconds", seconds]
    return Recording(run_instructed(counting, "counting its calls", {}, *flags, seconds=2 * seconds))


def screen_calls_for_leak(launcher: Launcher, bug: Bug, seconds: float) -> Recording:
    leak = {"line": bug.loop_line, "counter": bug.counter, "bytes_per_iteration": bug.bytes_per_iteration}
    flags = ["--iterations", RECORDED_ITERATIONS, "--seconds", seconds, "--settle-seconds", 0]
    screening, purpose = replace(launcher, probe=LEAK_SCREEN), "replaying each call in a loop of its own"
    return Recording(run_instructed(screening, purpose, {**leak, "seconds": seconds}, *flags, seconds=2 * seconds))
