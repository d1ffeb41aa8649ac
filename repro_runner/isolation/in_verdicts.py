"""What every verdict gets: the op that leaks, and the op's neighbours before "fixed"."""

import time
from collections.abc import Sequence
from dataclasses import replace

from repro_runner.isolation.bug import Bug, Culprit, NoSingleCall, bug_in
from repro_runner.isolation.locating import OUT_OF_TIME, failing_call, leaking_call, record_the_failure, slow_call
from repro_runner.isolation.neighbours import try_neighbours
from repro_runner.isolation.replays import Replayer
from repro_runner.isolation.writing import ProgramWriter
from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.leak.examiner import SAME_RATE
from repro_runner.launcher import JobContext
from repro_runner.records.evidence import BuildResult

SHARE = 0.5  # of the verdict's own cost
NO_TIME_FOR_NEIGHBOURS = "the time for trying the op's neighbours ran out"


class TimeShare:
    """The half of a run's cost that may be added to it. Make it when the run begins, and `open` it at the verdict.

    The cost is counted both in seconds and in processes, and the share lasts while either is unspent. A process costs
    about the same each time, since most of it is importing torch, while its seconds swing with the machine's load.
    """

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._began, self._trials_before = time.monotonic(), context.trials
        self._deadline = self._last_trial = self._mean_seconds = 0.0

    def open(self) -> None:
        now, trials = time.monotonic(), self._context.trials - self._trials_before
        self._deadline = now + SHARE * (now - self._began)
        self._last_trial = self._context.trials + SHARE * trials
        self._mean_seconds = (now - self._began) / max(trials, 1)

    def may_start(self) -> bool:
        return self._context.trials < self._last_trial or time.monotonic() < self._deadline

    @property
    def seconds(self) -> float:
        """What the next process may take: the time that is left, or else as long as a trial of the verdict took."""
        return max(self._deadline - time.monotonic(), self._mean_seconds)


def add_ops_and_neighbours(builds: Sequence[tuple[Launcher, BuildResult]], share: TimeShare) -> list[BuildResult]:
    """`builds` are those that ran, oldest first. Their results come back in that order."""
    launchers, results = [launcher for launcher, _ in builds], [result for _, result in builds]
    showing = [position for position, result in enumerate(results) if result.outcome == "shows"]
    if not showing:
        return results
    return _with_the_op(launchers, results, showing, share)


def _with_the_op(
    launchers: Sequence[Launcher], results: list[BuildResult], showing: Sequence[int], share: TimeShare
) -> list[BuildResult]:
    last = showing[-1]
    is_leak = launchers[last].context.job.symptom == "leak"
    may_be_fixed = results[-1].outcome == "clear"
    try:
        bug = bug_in(results[last], launchers[last])
    except NoSingleCall:
        return results
    if not is_leak and not (may_be_fixed and bug.kind != "wrong_on_the_cpu"):
        return results
    clear = launchers[-1] if may_be_fixed else None
    try:
        culprit = _find_call(launchers[last], bug, clear, share)
    except NoSingleCall as why:
        for position in [last] * is_leak + [-1] * may_be_fixed:
            results[position] = _noted(results[position], why.reason, why.ran_out_of_time)
        return results
    if is_leak:
        results[last] = replace(results[last], leaking_op=culprit.call.op)
    if clear:
        results[-1], passes_alone = _with_neighbours(results[-1], bug, culprit, launchers[last], clear, share)
        if is_leak and passes_alone:
            isolated = ProgramWriter(bug, culprit, launchers[last]).isolated_call(culprit.call)
            results[last] = replace(results[last], isolated=isolated)
    for position in range(len(results) - 2, last, -1) if clear else []:  # "fixed in stable" takes its neighbours too
        if results[position].outcome == "clear":
            found = _with_neighbours(results[position], bug, culprit, launchers[last], launchers[position], share)
            results[position] = found[0]
    for position in showing[:-1] if is_leak else []:
        results[position] = _with_leaking_op(results[position], launchers[position], bug, culprit, share)
    return results


def _find_call(showing: Launcher, bug: Bug, clear: Launcher | None, share: TimeShare) -> Culprit:
    """A call that was seen to fail needs no replay here: a neighbour counts only by failing itself."""
    if not share.may_start():
        raise NoSingleCall(OUT_OF_TIME, ran_out_of_time=True)
    if bug.kind == "leak":
        return leaking_call(showing, bug, share.seconds)
    replayer = Replayer(showing, bug, share.seconds, clear=clear, may_start=share.may_start)
    if bug.kind == "slow":
        return slow_call(replayer, share.seconds)
    recording = record_the_failure(replayer, share.seconds)
    if failing := recording.failing_entry(bug):
        return Culprit(failing.call, failing.within)
    return failing_call(replayer, recording, share.seconds)


def _with_neighbours(
    result: BuildResult, bug: Bug, culprit: Culprit, showing: Launcher, clear: Launcher, share: TimeShare
) -> tuple[BuildResult, bool]:
    """The clear build's result, and whether the call itself passes there."""
    replayer = Replayer(clear, bug, share.seconds, culprit, may_start=share.may_start)
    trials = try_neighbours(replayer, culprit, showing)
    result = replace(result, neighbours_of=culprit.call.op, neighbours=trials.neighbours)
    if not trials.is_whole:
        result = _noted(result, NO_TIME_FOR_NEIGHBOURS, skipped=True)
    elif not trials.neighbours:
        result = _noted(result, "the op's call could not be varied", skipped=False)
    if trials.new_failures and not any(neighbour.still_shows for neighbour in trials.neighbours):
        failure = trials.new_failures[0]
        reason = f"the reported symptom is gone, but {culprit.call.op} fails {failure.change}: {failure.detail[:300]}"
        result = replace(result, outcome="other_failure", reason=reason)
    return result, trials.passes_alone


def _with_leaking_op(
    result: BuildResult, launcher: Launcher, known: Bug, culprit: Culprit, share: TimeShare
) -> BuildResult:
    """For an older build. If the same loop grows on the same counter at the same rate, it has the same leak."""
    try:
        bug = bug_in(result, launcher)
        slower, faster = sorted([bug.bytes_per_iteration, known.bytes_per_iteration])
        if faster > SAME_RATE * slower or replace(bug, bytes_per_iteration=known.bytes_per_iteration) != known:
            culprit = _find_call(launcher, bug, None, share)
    except NoSingleCall as why:
        return _noted(result, why.reason, why.ran_out_of_time)
    return replace(result, leaking_op=culprit.call.op)


def _noted(result: BuildResult, note: str, skipped: bool) -> BuildResult:
    return replace(result, isolation_note=note, isolation_skipped=skipped)
