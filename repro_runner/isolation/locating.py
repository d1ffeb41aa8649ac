"""Finds the call at which a program fails. A call is named only once it has shown the bug alone."""

from collections.abc import Sequence
from dataclasses import replace

from repro_runner.isolation.culprit import Culprit, NoSingleCall, SearchTimedOut
from repro_runner.isolation.recording import CallEntry, Recording
from repro_runner.isolation.replays import NOT_REACHED, Replay, Replayed, Replayer
from repro_runner.isolation.variations import with_random_values
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall

MOST_SUSPECTS = 60
FLAKY_RECORDINGS = 4  # of a bug that did not show in every trial


def _differentiable(recording: Recording) -> list[RecordedCall]:
    """The program's functions with their backward passes, in the order in which those run."""
    calls = [entry.call for entry in reversed(recording.entries("returned"))]
    return [replace(call, with_backward=True) for call in calls if not call.is_op and call.has_gradient]


def forward_of(call: RecordedCall, recording: Recording) -> RecordedCall | None:
    if "backward" not in call.name:
        return None
    named_alike = [each for each in _differentiable(recording) if each.name in call.name]
    return with_random_values(named_alike[0]) if named_alike else None


def _record_the_failure(replayer: Replayer, seconds: float) -> Recording:
    bug, launcher = replayer.bug, replayer.launcher
    for number in range(FLAKY_RECORDINGS if bug.shown.shown < bug.shown.trials else 1):
        again = replace(launcher, label=f"{launcher.label}, try {number + 1}") if number else launcher
        recording = bug.record(again, seconds)
        has_raised = any(bug.is_its_error(error.message) for error in recording.trial.exceptions)
        if has_raised or bug.ended(recording.trial) or bug.failing_entry(recording):
            return recording
        if recording.ran_out_of_time:
            raise SearchTimedOut
    raise NoSingleCall("the bug does not show in a recorded call")


def failing_call_as_recorded(replayer: Replayer, seconds: float) -> Culprit:
    """Returns the call that was seen to fail, with no replay. If none was, it looks as `failing_call` does."""
    failing = replayer.bug.failing_entry(_record_the_failure(replayer, seconds))
    return Culprit(failing.call, failing.within) if failing else failing_call(replayer, seconds)


def failing_call(replayer: Replayer, seconds: float) -> Culprit:
    """Finds the narrowest call that shows the bug alone: an op, its function, or a function's backward pass."""
    recording = _record_the_failure(replayer, seconds)
    failing = replayer.bug.failing_entry(recording)
    if failing and failing.call.is_op:
        suspects = [Culprit(failing.call, failing.within, forward_of(failing.call, recording))]
        suspects += [Culprit(failing.within)] if failing.within else []
    else:
        suspects = _ops_never_reached(replayer, recording, failing, seconds)
        suspects += [Culprit(failing.call)] if failing else []
    if failing is None or (failing.call.is_op and failing.within is None):
        suspects += map(Culprit, _differentiable(recording)[:MOST_SUSPECTS])
    culprit = first_that_shows(replayer, suspects)
    if culprit is None and failing and not _has_all_values(failing.call):
        culprit = _with_saved_inputs(replayer, failing, seconds)
    if culprit is None:
        seen_failing = [call.op for call in (failing.call, failing.within) if call] if failing else []
        raise NoSingleCall("no call shows it when it runs alone", seen_failing)
    return culprit


def _ops_never_reached(
    replayer: Replayer, recording: Recording, failing: CallEntry | None, seconds: float
) -> list[Culprit]:
    """The bug may strike as an op is entered, before it is recorded. A run without the bug says which op came next."""
    showing = replayer.launcher
    if replayer.clear is None and not BACKENDS[showing.device].is_gpu:
        return []
    surviving = replayer.clear or replace(showing, device="cpu", label=f"{showing.label} on the CPU")
    whole = replayer.bug.record(surviving, seconds)
    returned = {entry.call.likeness() for entry in recording.entries("returned")}
    function = failing.call.likeness() if failing else None
    reached = whole.entries("returned") + whole.entries("raised")  # the fix may be to refuse the call
    ops = [entry for entry in reached if entry.call.is_op and entry.call.likeness() not in returned]
    at_that_place = [entry for entry in ops if (entry.within and entry.within.likeness()) == function]
    within = failing.call if failing else None
    return [Culprit(entry.call, within, forward_of(entry.call, recording)) for entry in at_that_place[:MOST_SUSPECTS]]


def _has_all_values(call: RecordedCall) -> bool:
    return all(tensor.data or not tensor.elements for tensor in call.tensors)


def _with_saved_inputs(replayer: Replayer, failing: CallEntry, seconds: float) -> Culprit | None:
    ops = [call.op for call in (failing.call, failing.within) if call]
    saved = replayer.bug.failing_entry(replayer.bug.record(replayer.launcher, seconds, ops))
    if saved is None:
        return None
    suspects = [Culprit(saved.call, saved.within), *([Culprit(saved.within)] if saved.within else [])]
    return first_that_shows(replayer, suspects)


def first_that_shows(replayer: Replayer, suspects: Sequence[Culprit]) -> Culprit | None:
    """Each is tried on random inputs, and then on as many of its real ones as were recorded."""
    candidates = []
    for suspect in suspects:
        drawn = suspect.on_random_values()
        candidates += [drawn] if drawn.call == suspect.call else [drawn, suspect]
    answers = replayer.run("replaying the suspects", [Replay([each.call]) for each in candidates], until_shown=True)
    for candidate, answer in zip(candidates, answers, strict=True):
        if answer.outcome == "shows":
            return as_it_showed(candidate, answer)
    if NOT_REACHED in answers:
        raise SearchTimedOut
    return None


def as_it_showed(culprit: Culprit, answer: Replayed) -> Culprit:
    if answer.mistake:
        kind, error = answer.mistake.kind, answer.mistake.relative_error
        return replace(culprit, relative_error=error, is_accepted=kind == "accepted", is_random=kind == "random")
    if answer.reference and answer.reference.values:
        return replace(culprit, expected=(answer.reference.values, answer.reference.shape))
    return culprit
