"""Wrong values: an op that the op check finds wrong, a bug of the CPU, or only a failed check of the reporter's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from repro_runner.isolation.bugs.base import Bug
from repro_runner.isolation.culprit import Culprit, NoSingleCall
from repro_runner.isolation.locating import as_it_showed, failing_call, failing_call_as_recorded, first_that_shows
from repro_runner.isolation.recording import CallEntry, Recording
from repro_runner.isolation.replays import Replay, Replayed, ReplayEntry, Replayer, usual_tolerance
from repro_runner.isolation.variations import with_plain_layout
from repro_runner.isolation.writing.isolated import STATISTICS_TOLERANCE, Spelling
from repro_runner.isolation.writing.seen import Check, Seen
from repro_runner.judge.launching import Launcher
from repro_runner.judge.statements import checks_itself
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.recorder import EVERY_OP
from repro_runner.probe.calls.source import literal_source
from repro_runner.records.evidence import BuildResult, IsolatedCall
from repro_runner.records.job import AnyJob

MOST_COMPARED_CALLS = 600


class WrongResult(Bug):
    """By itself, it is a result that is wrong on a GPU although each op is right."""

    is_about_values = True
    test_suffix = "values"

    @classmethod
    def of(cls, job: AnyJob, shown: BuildResult) -> Bug:
        if not BACKENDS[job.device].is_gpu:
            return WrongOnTheCpu(job, shown)
        return WrongOp(job, shown, shown.divergence.op) if shown.divergence else WrongResult(job, shown)

    @property
    def needs_a_control(self) -> bool:
        return self.shown.divergence is None

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        raise NoSingleCall("no op is wrong when it is checked by itself")

    def completed(self, call: IsolatedCall, culprit: Culprit) -> IsolatedCall:
        """Adds a tolerance that is wide enough for a GPU's rounding, unless the error is smaller than that."""
        tolerance = usual_tolerance(culprit.call)
        if culprit.is_random:
            tolerance = STATISTICS_TOLERANCE
        elif culprit.relative_error:
            tolerance = min(tolerance, float(f"{culprit.relative_error / 10:.0e}"))
        return replace(call, tolerance=tolerance)

    def program_checks(self, seen: Seen) -> Iterator[Check]:
        divergence, failure = self.shown.divergence, self.failure_pattern()
        if self.shown.failure or (divergence and checks_itself(self.job.program)):
            yield Check("plain", seen.tree(), failure, reference="own")
        if divergence:
            yield Check("program", seen.tree(), failure, {"op": divergence.op}, "ops")
        elif not self.shown.failure:
            yield Check("program", seen.tree(), failure, seen.telling_output(), "printed")

    def failure_pattern(self) -> str:
        return f"AssertionError|{re.escape(self.shown.failure.name)}" if self.shown.failure else "AssertionError"


@dataclass(frozen=True)
class WrongOp(WrongResult):
    """One of the ops that the op check found wrong on a build."""

    op: str

    has_conditions_measured = True

    @property
    def _all_wrong_ops(self) -> list[str]:
        divergences = [self.shown.divergence, *self.shown.other_divergences]
        return list(dict.fromkeys(divergence.op for divergence in divergences if divergence))

    def is_shown_by(self, cut: BuildResult) -> bool:
        return cut.outcome == "shows" and cut.divergence is not None and cut.divergence.op == self.op

    def has_the_calls_of(self, other: Bug) -> bool:
        return isinstance(other, WrongOp) and other.op == self.op

    def faults(self) -> list[Bug]:
        return [replace(self, op=op) for op in self._all_wrong_ops]

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        return [failing_call(replayer, seconds)]

    def calls_to_vary(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        return [failing_call_as_recorded(replayer, seconds)]

    def record(self, launcher: Launcher, seconds: float, save_values_of: Sequence[str] = ()) -> Recording:
        """One recording serves all the build's wrong ops."""
        return Recording.of(launcher, seconds, save_values_of, wrong_ops=self._all_wrong_ops)

    def failing_entry(self, recording: Recording) -> CallEntry | None:
        return next((entry for entry in recording.entries("wrong") if entry.call.op == self.op), None)

    def replay_options(self, call: RecordedCall, culprit: Culprit | None) -> dict[str, object]:
        return {"untouched": False}

    def judge_replay(self, entry: ReplayEntry, call: RecordedCall, culprit: Culprit | None) -> Replayed:
        if entry.check_error is not None:
            return Replayed("not_run", entry.check_error)
        # For another layout or rank a function may call other ops, as `linear` calls `mm` in place of `addmm`.
        is_rerouted = not call.is_op and bool(entry.ops) and self.op not in entry.ops
        mistakes = [mistake for mistake in entry.mistakes if is_rerouted or mistake.op == self.op]
        for mistake in mistakes:
            if mistake.certain:
                return Replayed("shows", mistake.error, mistake=mistake)
        was_checked = is_rerouted or self.op in entry.ops
        if (mistakes or not was_checked) and entry.values is None:
            return Replayed("unsure", "its values could not be judged")
        return Replayed("clear")

    def isolated_program(self, culprit: Culprit, spelling: Spelling) -> tuple[str, dict[str, object]]:
        return "refused" if culprit.is_accepted else "against_the_cpu", {}


class WrongOnTheCpu(WrongResult):
    """The CPU is no reference here. A call is held against the clear build's, or else itself on plain tensors."""

    has_neighbours = False

    def faults(self) -> list[Bug]:
        return [self]

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        """Each call gets its real inputs, so one that only passes on a wrong value agrees with its reference."""
        entries = self.record(replayer.launcher, seconds, [EVERY_OP]).entries("returned")
        entries = sorted(entries, key=lambda entry: not entry.call.is_op)[:MOST_COMPARED_CALLS]
        answers = replayer.run("comparing each call", [Replay([entry.call]) for entry in entries])
        wrong = [(entry, answer) for entry, answer in zip(entries, answers, strict=True) if answer.outcome == "shows"]
        if not wrong:
            raise NoSingleCall("no call differs from its reference when it runs alone")
        entry, answer = wrong[0]
        peers = [other.call.op for other, _ in wrong if other.call.is_op == entry.call.is_op]
        if len(set(peers)) > 1:
            raise NoSingleCall("several ops differ from their references", peers)
        suspect = Culprit(entry.call, entry.within)
        return [first_that_shows(replayer, [suspect]) or as_it_showed(suspect, answer)]

    def replay(self, replayer: Replayer, purpose: str, replays: Sequence[Replay], until_shown: bool) -> list[Replayed]:
        if all(replay.cpu == "alone" for replay in replays):
            return replayer.run_each(purpose, replays, until_shown)
        own = [Replay(replay.alternatives[:1], "alone") for replay in replays]
        if replayer.clear:
            actual = replayer.run_each(purpose, own)
            expected = replace(replayer, launcher=replayer.clear).run_each(purpose, own)
        else:
            plain = [Replay([with_plain_layout(call) for call in replay.alternatives], "alone") for replay in own]
            both = replayer.run_each(purpose, [*own, *plain])
            actual, expected = both[: len(own)], both[len(own) :]
        return [_compared(answer, reference) for answer, reference in zip(actual, expected, strict=True)]

    def isolated_program(self, culprit: Culprit, spelling: Spelling) -> tuple[str, dict[str, object]]:
        if culprit.expected is None:
            return super().isolated_program(culprit, spelling)
        values, shape = culprit.expected
        expected = literal_source([float(f"{value:.6g}") for value in values], tuple(shape))
        return "against_values", {"expected": expected, "returns_several": spelling.call.returns_several}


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
