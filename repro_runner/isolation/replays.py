"""Replays single calls, many to a process, and says of each whether it shows the bug."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from pydantic import ConfigDict, Field

from repro_runner.isolation.culprit import Culprit
from repro_runner.isolation.recording import read_lines
from repro_runner.isolation.variations import main_tensor
from repro_runner.judge.launching import Launcher
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.replayer import MOST_RETURNED_VALUES, ReplayWatcher
from repro_runner.probe.calls.source import source_of_call
from repro_runner.probe.calls.stepping import range_of_steps
from repro_runner.probe.op_check.comparison import FULL_PRECISION, TOLERANCES
from repro_runner.probe.plan import Plan
from repro_runner.records.base import Name, Outcome, Text
from repro_runner.records.checking import Record

if TYPE_CHECKING:
    from repro_runner.isolation.bugs import Bug

CpuPart = Literal["unasked", "may_lack_it", "must_run_it", "alone"]


@dataclass(frozen=True)
class Replay:
    """The first of `alternatives` that is a valid call is replayed. `cpu` says what the CPU has to do with that.

    A call that the program made needs no check. One in another dtype or layout is valid unless the CPU refuses it,
    and one of another shape only if the CPU runs it. With `alone` the call runs nowhere else.
    """

    alternatives: Sequence[RecordedCall]
    cpu: CpuPart = "unasked"


class OpMistake(Record):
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
    mistakes: list[OpMistake] = Field(default=[], max_length=20)
    ops: list[Name] = Field(default=[], max_length=100)
    values: list[float] | None = Field(default=None, max_length=MOST_RETURNED_VALUES)
    shape: list[int] = Field(default=[], max_length=16)

    @property
    def certain_mistake(self) -> OpMistake | None:
        return next((mistake for mistake in self.mistakes if mistake.certain), None)


@dataclass(frozen=True)
class Replayed:
    """`not_run` is an invalid or refused call. `other_failure` is a wrong value or a crash that is not the bug."""

    outcome: Outcome
    detail: str = ""
    call: RecordedCall | None = None
    alternative: int = 0
    mistake: OpMistake | None = None
    entry: ReplayEntry | None = None
    reference: ReplayEntry | None = None


NOT_REACHED = Replayed("unsure", "it was not reached")


def usual_tolerance(call: RecordedCall) -> float:
    """Two right kernels for one op agree to this, in the coarsest of the call's dtypes."""
    pairs = [TOLERANCES.get(tensor.dtype, FULL_PRECISION) for tensor in call.tensors]
    return max(max(pair) for pair in [FULL_PRECISION, *pairs])


@dataclass(frozen=True)
class Replayer:
    """`seconds` is the time for each process."""

    launcher: Launcher
    bug: "Bug"
    seconds: float
    culprit: Culprit | None = None
    clear: Launcher | None = None
    """The reference for a wrong result on the CPU. Without one, it is the same call on contiguous tensors."""
    stall_seconds: float | None = None

    def run(self, purpose: str, replays: Sequence[Replay], until_shown: bool = False) -> list[Replayed]:
        return self.bug.replay(self, purpose, replays, until_shown)

    def run_each(self, purpose: str, replays: Sequence[Replay], until_shown: bool = False) -> list[Replayed]:
        """Runs every replay. A crash, a hang or the time ends a process, and the next one resumes from there."""
        answers: list[Replayed] = []
        while len(answers) < len(replays):
            trial = self._run_process(purpose, replays[len(answers) :])
            more = self._answers_in(trial, replays[len(answers) :])
            answers += more
            if not more or (until_shown and any(answer.outcome == "shows" for answer in more)):
                break
        return answers + [NOT_REACHED] * (len(replays) - len(answers))

    def _run_process(self, purpose: str, replays: Sequence[Replay]) -> Trial:
        files: dict[str, bytes] = {}
        requests = []

        def written(call: RecordedCall) -> dict[str, object]:
            source = source_of_call(call, file_prefix=f"{len(files)}_")
            files.update(source.files)
            return {"set_up": source.set_up, "expression": source.expression, "steps": range_of_steps(call)}

        for number, replay in enumerate(replays):
            twins = filter(None, map(self.bug.twin_of, replay.alternatives))
            sources = {"alternatives": list(map(written, replay.alternatives)), "twins": list(map(written, twins))}
            requests.append({"number": number, **sources, **self._options(replay)})
        stall_seconds = self.stall_seconds or self.launcher.context.job.limits.stall_seconds
        plan = Plan(seconds=self.seconds, stall_seconds=stall_seconds, task={"replays": requests})
        return replace(self.launcher, probe=ReplayWatcher).run(purpose, plan, self.seconds + stall_seconds, files)

    def _options(self, replay: Replay) -> dict[str, object]:
        can_ask_the_cpu = BACKENDS[self.launcher.device].is_gpu or replay.cpu == "alone"
        options: dict[str, object] = {"untouched": True, "leak": None, "manner": {}}
        options["cpu"] = replay.cpu if can_ask_the_cpu else "unasked"
        if replay.alternatives:
            options |= self.bug.replay_options(replay.alternatives[0], self.culprit)
        return options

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
            if entry.stage == "done":
                answer = self.bug.judge_replay(entry, call, self.culprit)
            else:
                answer = self._judge_death(entry, trial)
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


def relative_size(call: RecordedCall, original: RecordedCall) -> float:
    own, theirs = main_tensor(call), main_tensor(original)
    return own.elements / max(theirs.elements, 1) if own and theirs else 1
