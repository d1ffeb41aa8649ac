"""Finds the call that has the bug. A call is named only once it has shown the bug alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from repro_runner.isolation.bug import Bug, Culprit, NoSingleCall
from repro_runner.isolation.recording import CallEntry, Recording, count_calls, record_calls, screen_calls_for_leak
from repro_runner.isolation.replays import NOT_REACHED, Replay, Replayed, Replayer, TimingOfCall
from repro_runner.isolation.variations import with_random_values
from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.slow import LEAST_RATIO
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.leaks import ACCOUNTS_FOR
from repro_runner.probe.calls.recorder import EVERY_OP

MOST_SUSPECTS = 60
OVERSHOOT = 4  # an op that leaks this many times the program's growth is not doing what it does in the program
TIMING_SLACK = 4  # a call's best time alone and its usual time in the program agree within this factor
OUT_OF_TIME = "the time for finding the op ran out"


def leaking_call(launcher: Launcher, bug: Bug, seconds: float) -> Culprit:
    recording = screen_calls_for_leak(launcher, bug, seconds)
    entries = recording.entries("leaks")
    culprit = _accounting_for(bug.bytes_per_iteration, entries)
    if culprit:
        return replace(culprit, forward=_forward_of(culprit.call, recording))
    if recording.ran_out_of_time or recording.trial.raised("exit"):
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    if not recording.trial.finished:
        raise NoSingleCall("its calls could not be recorded")
    suspects = [entry.call.op for entry in entries if _growth_of([entry]) > bug.bytes_per_iteration / 10]
    raise NoSingleCall("no single op accounts for the growth when it runs alone", suspects)


def _growth_of(entries: Sequence[CallEntry]) -> float:
    return sum(entry.bytes_per_call * entry.calls_per_iteration for entry in entries)


def _accounting_for(growth: float, entries: Sequence[CallEntry]) -> Culprit | None:
    """The op whose calls together leak most of the growth, in the first round of replays that has one."""
    rounds: dict[object, dict[str, list[CallEntry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        rounds[entry.call.is_op, entry.call.with_backward, entry.on_new_inputs][entry.call.op].append(entry)
    for ops in rounds.values():
        worst = max(ops.values(), key=_growth_of)
        found_in_all = sum(map(_growth_of, ops.values()))
        if ACCOUNTS_FOR * max(growth, found_in_all) <= _growth_of(worst) <= OVERSHOOT * growth:
            entry = max(worst, key=lambda each: each.bytes_per_call)
            call, within = with_random_values(entry.call), entry.within and with_random_values(entry.within)
            return Culprit(
                call,
                within,
                bytes_per_call=entry.bytes_per_call,
                on_new_inputs=entry.on_new_inputs,
                raises=entry.raises,
            )
    return None


def slow_call(replayer: Replayer, seconds: float) -> Culprit:
    entries = count_calls(replayer.launcher, seconds).entries("counted")
    replays = [Replay([with_random_values(entry.call)]) for entry in entries]
    answers = replayer.run("timing each call", replays)
    if NOT_REACHED in answers:
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    timings = [answer.entry.timing if answer.entry else None for answer in answers]
    timed = [(entry, timing) for entry, timing in zip(entries, timings, strict=True) if timing]
    for is_op in (True, False):
        if culprit := _taking_the_time(replayer.bug, [each for each in timed if each[0].call.is_op == is_op]):
            return _randomized(culprit)
    raise NoSingleCall("no single op accounts for the time, and is slow when it runs alone")


def _taking_the_time(bug: Bug, timed: Sequence[tuple[CallEntry, TimingOfCall]]) -> Culprit | None:
    """The op whose slow calls take most of the time. A call is slow if it is about as far behind as the program."""
    assert bug.timing

    def time_of(calls: Sequence[tuple[CallEntry, TimingOfCall]]) -> float:
        return sum(entry.calls_per_iteration * timing.seconds for entry, timing in calls)

    slow_calls = defaultdict(list)
    for entry, timing in timed:
        if timing.slowdown >= max(bug.timing.ratio / TIMING_SLACK, LEAST_RATIO):
            slow_calls[entry.call.op].append((entry, timing))
    worst = max(slow_calls.values(), key=time_of, default=[])
    least = max(ACCOUNTS_FOR * time_of(timed), bug.timing.seconds / TIMING_SLACK)
    if not worst or not least <= time_of(worst) <= TIMING_SLACK * bug.timing.seconds:
        return None
    entry, timing = max(worst, key=lambda each: time_of([each]))
    return Culprit(entry.call, entry.within, seconds=timing.seconds, slowdown=timing.slowdown)


def _differentiable(recording: Recording) -> list[RecordedCall]:
    """The program's functions with their backward passes, in the order in which those run."""
    calls = [entry.call for entry in reversed(recording.entries("returned"))]
    return [replace(call, with_backward=True) for call in calls if not call.is_op and call.has_gradient]


def _forward_of(call: RecordedCall, recording: Recording) -> RecordedCall | None:
    if "backward" not in call.name:
        return None
    named_alike = [each for each in _differentiable(recording) if each.name in call.name]
    return with_random_values(named_alike[0]) if named_alike else None


def record_the_failure(replayer: Replayer, seconds: float) -> Recording:
    recording = record_calls(replayer.launcher, replayer.bug, seconds)
    if recording.has_shown(replayer.bug):
        return recording
    if recording.ran_out_of_time:
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    raise NoSingleCall("the bug does not show in a recorded call")


def failing_call(replayer: Replayer, recording: Recording, seconds: float) -> Culprit:
    """The narrowest call that shows the bug alone: an op, or else its function, or else a function's backward pass."""
    failing = recording.failing_entry(replayer.bug)
    if failing and failing.call.is_op:
        suspects = [Culprit(failing.call, failing.within, _forward_of(failing.call, recording))]
        suspects += [Culprit(failing.within)] if failing.within else []
    else:
        suspects = _ops_never_reached(replayer, recording, failing, seconds)
        suspects += [Culprit(failing.call)] if failing else []
    if failing is None or (failing.call.is_op and failing.within is None):
        suspects += map(Culprit, _differentiable(recording)[:MOST_SUSPECTS])
    culprit = _first_that_shows(replayer, suspects)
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
    if not replayer.may_start():
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    whole = record_calls(surviving, replayer.bug, seconds)
    returned = {entry.call.likeness() for entry in recording.entries("returned")}
    function = failing.call.likeness() if failing else None
    reached = whole.entries("returned") + whole.entries("raised")  # the fix may be to refuse the call
    ops = [entry for entry in reached if entry.call.is_op and entry.call.likeness() not in returned]
    at_that_place = [entry for entry in ops if (entry.within and entry.within.likeness()) == function]
    within = failing.call if failing else None
    return [Culprit(entry.call, within, _forward_of(entry.call, recording)) for entry in at_that_place[:MOST_SUSPECTS]]


def _has_all_values(call: RecordedCall) -> bool:
    return all(tensor.data or not tensor.elements for tensor in call.tensors)


def _with_saved_inputs(replayer: Replayer, failing: CallEntry, seconds: float) -> Culprit | None:
    ops = [call.op for call in (failing.call, failing.within) if call]
    if not replayer.may_start():
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    saved = record_calls(replayer.launcher, replayer.bug, seconds, ops).failing_entry(replayer.bug)
    if saved is None:
        return None
    suspects = [Culprit(saved.call, saved.within), *([Culprit(saved.within)] if saved.within else [])]
    return _first_that_shows(replayer, suspects)


def _randomized(suspect: Culprit) -> Culprit:
    return replace(
        suspect, call=with_random_values(suspect.call), within=suspect.within and with_random_values(suspect.within)
    )


def _first_that_shows(replayer: Replayer, suspects: Sequence[Culprit]) -> Culprit | None:
    """Each is tried on random inputs, and then on as many of its real ones as were recorded."""
    candidates = []
    for suspect in suspects:
        drawn = _randomized(suspect)
        candidates += [drawn] if drawn.call == suspect.call else [drawn, suspect]
    answers = replayer.run("replaying the suspects", [Replay([each.call]) for each in candidates], until_shown=True)
    for candidate, answer in zip(candidates, answers, strict=True):
        if answer.outcome == "shows":
            return _as_it_showed(candidate, answer)
    if NOT_REACHED in answers:
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    return None


def _as_it_showed(culprit: Culprit, answer: Replayed) -> Culprit:
    if answer.mistake:
        kind, error = answer.mistake.kind, answer.mistake.relative_error
        return replace(culprit, relative_error=error, is_accepted=kind == "accepted", is_random=kind == "random")
    if answer.reference and answer.reference.values:
        return replace(culprit, expected=(answer.reference.values, answer.reference.shape))
    return culprit


def wrong_call_on_the_cpu(replayer: Replayer, seconds: float) -> Culprit:
    """Each call gets its real inputs, so one that only passes on a wrong value agrees with its reference."""
    entries = record_calls(replayer.launcher, replayer.bug, seconds, [EVERY_OP]).entries("returned")
    entries = sorted(entries, key=lambda entry: not entry.call.is_op)[: 10 * MOST_SUSPECTS]
    answers = replayer.run("comparing each call", [Replay([entry.call]) for entry in entries])
    wrong = [(entry, answer) for entry, answer in zip(entries, answers, strict=True) if answer.outcome == "shows"]
    if not wrong:
        raise NoSingleCall("no call differs from its reference when it runs alone")
    entry, answer = wrong[0]
    peers = [other.call.op for other, _ in wrong if other.call.is_op == entry.call.is_op]
    if len(set(peers)) > 1:
        raise NoSingleCall("several ops differ from their references", peers)
    suspect = Culprit(entry.call, entry.within)
    return _first_that_shows(replayer, [suspect]) or _as_it_showed(suspect, answer)
