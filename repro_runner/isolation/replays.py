"""Replays single calls, many to a process, and says of each whether it shows the bug."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from repro_runner.isolation.bug import Bug, Culprit
from repro_runner.isolation.recording import read_lines, run_instructed
from repro_runner.isolation.variations import main_tensor, twin_of, with_plain_layout
from repro_runner.judge.launching import Launcher
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.replayer import MOST_RETURNED_VALUES, ReplayWatcher
from repro_runner.probe.calls.source import source_of_call
from repro_runner.probe.op_check.comparison import FULL_PRECISION, TOLERANCES
from repro_runner.records.base import Name, Outcome, Text
from repro_runner.records.checking import Record

REPLAYER = ReplayWatcher
STILL_LEAKING = 0.1  # of the culprit's rate, scaled to the call's size
STILL_SLOW = 0.5  # of the culprit's time, scaled up for a larger call
LEAST_LEAK = 16  # bytes for each call, the smallest block that malloc gives
CpuPart = Literal["unasked", "may_lack_it", "must_run_it", "alone"]


@dataclass(frozen=True)
class Replay:
    """The first of `alternatives` that is a valid call is replayed. `cpu` says what the CPU has to do with that.

    A call that the program made needs no check. One in another dtype or layout is valid unless the CPU refuses it,
    and one of another shape only if the CPU runs it. With `alone` the call runs nowhere else.
    """

    alternatives: Sequence[RecordedCall]
    cpu: CpuPart = "unasked"


class WrongOp(Record):
    op: Name
    error: Text
    kind: Name
    relative_error: float | None
    certain: bool


class LoopGrowthOfCall(Record):
    bytes_per_call: float
    is_telling: bool


class TimingOfCall(Record):
    seconds: float = Field(gt=1e-12, lt=1e12)
    twin_seconds: float = Field(gt=1e-12, lt=1e12)

    @property
    def slowdown(self) -> float:
        return self.seconds / self.twin_seconds


class ReplayEntry(Record):
    """The stage that a replay has reached, and at `done` what it found."""

    model_config = ConfigDict(allow_inf_nan=True)

    number: int
    stage: Literal["cpu", "set_up", "loop", "call", "check", "done"]
    alternative: int = Field(default=0, ge=0)
    is_valid: bool = True
    error: Text | None = None
    check_error: Text | None = None
    growth: LoopGrowthOfCall | None = None
    timing: TimingOfCall | None = None
    mistakes: list[WrongOp] = Field(default=[], max_length=20)
    ops: list[Name] = Field(default=[], max_length=100)
    values: list[float] | None = Field(default=None, max_length=MOST_RETURNED_VALUES)
    shape: list[int] = Field(default=[], max_length=16)


@dataclass(frozen=True)
class Replayed:
    """`not_run` is an invalid or refused call. `other_failure` is a wrong value or a crash that is not the bug."""

    outcome: Outcome
    detail: str = ""
    call: RecordedCall | None = None
    alternative: int = 0
    mistake: WrongOp | None = None
    entry: ReplayEntry | None = None
    reference: ReplayEntry | None = None


NOT_REACHED = Replayed("unsure", "it was not reached")


def usual_tolerance(call: RecordedCall) -> float:
    """Two right kernels for one op agree to this, in the coarsest of the call's dtypes."""
    pairs = [TOLERANCES.get(tensor.dtype, FULL_PRECISION) for tensor in call.tensors]
    return max(max(pair) for pair in [FULL_PRECISION, *pairs])


@dataclass(frozen=True)
class Replayer:
    """`seconds` is the time for each process, and `may_start` says whether there is time for another."""

    launcher: Launcher
    bug: Bug
    seconds: float
    culprit: Culprit | None = None
    clear: Launcher | None = None
    """The reference for a wrong result on the CPU. Without one, it is the same call on contiguous tensors."""
    stall_seconds: float | None = None
    may_start: Callable[[], bool] = field(default=lambda: True)

    def run(self, purpose: str, replays: Sequence[Replay], until_shown: bool = False) -> list[Replayed]:
        """A crash or a hang ends a process, so the next one resumes after that replay."""
        if self.bug.kind == "wrong_on_the_cpu" and any(replay.cpu != "alone" for replay in replays):
            return self._against_reference(purpose, replays)
        answers: list[Replayed] = []
        while len(answers) < len(replays) and self.may_start():
            trial = self._run_process(purpose, replays[len(answers) :])
            more = self._answers_in(trial, replays[len(answers) :])
            answers += more
            has_shown = any(answer.outcome == "shows" for answer in more)
            if not more or trial.finished or trial.exit.stopped_by == "time" or (until_shown and has_shown):
                break
        return answers + [NOT_REACHED] * (len(replays) - len(answers))

    def _run_process(self, purpose: str, replays: Sequence[Replay]) -> Trial:
        files: dict[str, bytes] = {}
        requests = []
        is_on_a_gpu = BACKENDS[self.launcher.device].is_gpu

        def written(call: RecordedCall) -> dict[str, object]:
            source = source_of_call(call, file_prefix=f"{len(files)}_")
            files.update(source.files)
            return {"set_up": source.set_up, "expression": source.expression}

        for number, replay in enumerate(replays):
            twins = [twin_of(call, is_on_a_gpu) for call in replay.alternatives if self.bug.kind == "slow"]
            sources = {"alternatives": list(map(written, replay.alternatives)), "twins": list(map(written, twins))}
            requests.append({"number": number, **sources, **self._manner(replay)})
        stall_seconds = self.stall_seconds or self.launcher.context.job.limits.stall_seconds
        return run_instructed(
            replace(self.launcher, probe=REPLAYER),
            purpose,
            {"replays": requests, "seconds": self.seconds},
            *("--stall-seconds", stall_seconds),
            seconds=self.seconds + stall_seconds,
            files=files,
        )

    def _manner(self, replay: Replay) -> dict[str, object]:
        leak = None
        if self.bug.kind == "leak" and self.culprit and replay.alternatives:
            rate = self._expected_rate(replay.alternatives[0])
            leak = {"counter": self.bug.counter, "rate": rate, "on_new_inputs": self.culprit.on_new_inputs}
        can_ask_the_cpu = BACKENDS[self.launcher.device].is_gpu or replay.cpu == "alone"
        return {
            "cpu": replay.cpu if can_ask_the_cpu else "unasked",
            "leak": leak,
            "untouched": self.bug.kind != "wrong",
            "tolerates_errors": bool(self.culprit and self.culprit.raises),
        }

    def _expected_rate(self, call: RecordedCall) -> float:
        """A leak may be a copy of a tensor, and then a smaller call leaks less."""
        assert self.culprit
        return self.culprit.bytes_per_call * min(_relative_size(call, self.culprit), 1)

    def _answers_in(self, trial: Trial, replays: Sequence[Replay]) -> list[Replayed]:
        latest = {entry.number: entry for entry in read_lines(trial.calls, ReplayEntry)}
        answers = []
        for number, replay in enumerate(replays):
            entry = latest.get(number)
            if entry is None or entry.alternative >= max(len(replay.alternatives), 1):
                break
            if not entry.is_valid or not replay.alternatives:
                answers.append(Replayed("not_run", "it is not a valid call"))
                continue
            call = replay.alternatives[entry.alternative]
            answer = self._judge(entry, call) if entry.stage == "done" else self._judge_death(entry, trial)
            answers.append(replace(answer, call=call, alternative=entry.alternative, entry=entry))
        return answers

    def _judge_death(self, entry: ReplayEntry, trial: Trial) -> Replayed:
        if entry.stage in ("cpu", "set_up") or trial.reference:
            return Replayed("not_run", "its inputs or its reference could not be made")
        if self.bug.ended(trial):
            return Replayed("shows", trial.crash.message or trial.crash.name if trial.crash else "it hangs")
        if trial.crash:
            return Replayed("other_failure", f"it crashes with {trial.crash.name}")
        return Replayed("unsure", "it did not end in time")

    def _judge(self, entry: ReplayEntry, call: RecordedCall) -> Replayed:
        kind = self.bug.kind
        error = entry.error
        if kind == "wrong":
            error = entry.check_error
        if error is not None:
            return Replayed("shows" if self.bug.is_its_error(error) else "not_run", error)
        # For another layout or rank a function may call other ops, as `linear` calls `mm` in place of `addmm`.
        is_rerouted = not call.is_op and bool(entry.ops) and self.bug.wrong_op not in entry.ops
        mistakes = [each for each in entry.mistakes if kind != "wrong" or is_rerouted or each.op == self.bug.wrong_op]
        mistake = next((each for each in mistakes if each.certain), None)
        if entry.growth and entry.growth.bytes_per_call >= max(STILL_LEAKING * self._expected_rate(call), LEAST_LEAK):
            return Replayed("shows", f"it leaks {entry.growth.bytes_per_call:,.0f} bytes a call", mistake=mistake)
        if entry.timing and self.culprit and not mistake:
            return _by_its_timing(entry.timing, call, self.culprit)
        if mistake:
            return Replayed("shows" if kind == "wrong" else "other_failure", mistake.error, mistake=mistake)
        was_checked = is_rerouted or self.bug.wrong_op in entry.ops
        if kind == "wrong" and (mistakes or not was_checked) and entry.values is None:
            return Replayed("unsure", "its values could not be judged")
        if entry.growth and not entry.growth.is_telling:
            return Replayed("unsure", "its loop was too short to show a leak of that size")
        return Replayed("clear")

    def _against_reference(self, purpose: str, replays: Sequence[Replay]) -> list[Replayed]:
        own = [Replay(replay.alternatives[:1], "alone") for replay in replays]
        if self.clear:
            actual, expected = self.run(purpose, own), replace(self, launcher=self.clear).run(purpose, own)
        else:
            plain = [Replay([with_plain_layout(call) for call in replay.alternatives], "alone") for replay in own]
            both = self.run(purpose, [*own, *plain])
            actual, expected = both[: len(own)], both[len(own) :]
        return [_compared(answer, reference) for answer, reference in zip(actual, expected, strict=True)]


def _relative_size(call: RecordedCall, culprit: Culprit) -> float:
    own, original = main_tensor(call), main_tensor(culprit.call)
    return own.elements / max(original.elements, 1) if own and original else 1


def _by_its_timing(timing: TimingOfCall, call: RecordedCall, culprit: Culprit) -> Replayed:
    """A slow call is both far behind its twin and about as long as the culprit.

    Neither suffices: on a GPU every small call is behind the CPU, and on any device a large call is long.
    """
    is_behind = timing.slowdown >= culprit.least_slowdown
    is_long = timing.seconds >= STILL_SLOW * culprit.seconds * max(_relative_size(call, culprit), 1)
    if is_behind and is_long:
        return Replayed("shows", f"it is {timing.slowdown:,.0f} times too slow")
    return Replayed("unsure", "its timing says neither") if is_behind or is_long else Replayed("clear")


def _compared(answer: Replayed, reference: Replayed) -> Replayed:
    ours, theirs = answer.entry, reference.entry
    if not (answer.call and ours and theirs and ours.values and theirs.values) or ours.shape != theirs.shape:
        return Replayed("unsure", "its values could not be compared")
    if not len(ours.values) == len(theirs.values) == np.prod(theirs.shape) or min(theirs.shape, default=1) < 1:
        return Replayed("unsure", "its values could not be compared")
    expected = np.array(theirs.values)
    tolerance = usual_tolerance(answer.call)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    agrees = np.allclose(ours.values, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    return replace(answer, outcome="clear" if agrees else "shows", reference=theirs)
