"""What every verdict gets: its faulty ops, what the first one needs, and each one's neighbours before "fixed"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from repro_runner.isolation.bugs import Bug, bug_in
from repro_runner.isolation.bugs.wrong_result import WrongResult
from repro_runner.isolation.conditions import find_needs
from repro_runner.isolation.culprit import Culprit, NoSingleCall, SearchTimedOut
from repro_runner.isolation.neighbours import try_neighbours
from repro_runner.isolation.replays import Replayer
from repro_runner.isolation.writing.isolated import Spelling, isolated_call
from repro_runner.judge.examiner import examiner_class
from repro_runner.judge.launching import Launcher
from repro_runner.judge.values import wrong_ops_beside_a_measurement
from repro_runner.records.evidence import BuildResult

PATIENCE = 10  # time budgets for finding a faulty call when "fixed" waits on it; otherwise it gets one


@dataclass(frozen=True)
class Trace:
    """What the search for one fault's calls found, on the newest build that has the fault."""

    bug: Bug
    launcher: Launcher
    culprits: list[Culprit]
    shortfall: NoSingleCall | None = None


def add_ops_and_neighbours(builds: Sequence[tuple[Launcher, BuildResult]]) -> list[BuildResult]:
    """`builds` are those that ran, oldest first. Their results come back in that order."""
    launchers, rows = [launcher for launcher, _ in builds], [row for _, row in builds]
    showing = [position for position, row in enumerate(rows) if row.outcome == "shows"]
    if not showing:
        return rows
    last = showing[-1]
    clear = launchers[-1] if rows[-1].outcome == "clear" else None
    _look_ahead(rows[last], launchers[last], launchers[last + 1 :] if clear else [])
    traces: list[Trace] = []
    for position in reversed(showing):
        rows[position] = _traced(rows[position], launchers[position], clear, traces, is_newest=position == last)
    if clear is None:
        return rows
    for position in range(last + 1, len(rows)):  # "fixed in stable" takes stable's neighbours too
        for trace in traces:
            if rows[position].outcome == "clear":
                rows[position], passing = _with_neighbours(rows[position], launchers[position], trace)
                if trace is traces[0] and trace.launcher is launchers[last] and launchers[position] is clear:
                    rows[last] = _with_isolated_call(rows[last], trace, passing)
    return rows


def _look_ahead(row: BuildResult, showing: Launcher, later: Sequence[Launcher]) -> None:
    """Lets the next processes import torch while the calls are recorded, unless that would disturb a measurement."""
    job = showing.context.job
    if examiner_class(job.symptom).measures_time:
        showing.context.stop_looking_ahead()
    elif bug_in(job, row).has_conditions_measured:
        showing.context.expect([showing, *later])
    else:
        showing.context.expect(later)


def _traced(
    row: BuildResult, launcher: Launcher, clear: Launcher | None, traces: list[Trace], is_newest: bool
) -> BuildResult:
    """Looks for the calls of each of a showing build's faults, and adds those that are new to `traces`.

    With no `clear` build, "fixed" is out of the question, and only what names the bug is looked for.
    """
    if row.explanation:
        return row
    context, job = launcher.context, launcher.context.job
    bug = bug_in(job, row)
    faults = [fault for fault in bug.faults() if fault.has_neighbours]
    if clear is None:
        faults = faults[:1] if bug.is_named_on_each_build or (is_newest and bug.has_conditions_measured) else []
    elif is_newest and (wrong := context.answer(lambda: wrong_ops_beside_a_measurement(launcher))):
        faults += WrongResult.of(job, replace(row, divergence=wrong[0], other_divergences=wrong[1:])).faults()
    for number, fault in enumerate(faults):
        trace = next((known for known in traces if fault.has_the_calls_of(known.bug)), None)
        if trace is None:
            trace = _trace(fault, launcher, clear)
            traces.append(trace)
        if number == 0 and type(fault) is type(bug):
            row = _described(row, trace, measures_conditions=is_newest and bug.has_conditions_measured)
            row = trace.bug.looked_into(row, launcher, trace.launcher, [] if trace.shortfall else trace.culprits)
    return row


def _trace(bug: Bug, launcher: Launcher, clear: Launcher | None) -> Trace:
    seconds = bug.job.limits.seconds
    replayer = Replayer(launcher, bug, seconds, clear=clear)
    try:
        return Trace(bug, launcher, bug.calls_to_vary(replayer, seconds * PATIENCE if clear else seconds))
    except NoSingleCall as shortfall:
        return Trace(bug, launcher, shortfall.partial, shortfall)


def _described(row: BuildResult, trace: Trace, measures_conditions: bool) -> BuildResult:
    if trace.shortfall:
        return _noted(row, trace.shortfall) if trace.bug.is_named_on_each_build else row
    row = trace.bug.named_in(row, trace.culprits)
    if not measures_conditions:
        return row
    culprit = trace.culprits[0].on_random_values()
    if culprit.relative_error is None and row.divergence:
        culprit = replace(culprit, relative_error=row.divergence.relative_error)
    replayer = Replayer(trace.launcher, trace.bug, trace.bug.job.limits.seconds, culprit)
    return replace(row, conditions=find_needs(replayer, culprit))


def _with_neighbours(row: BuildResult, launcher: Launcher, trace: Trace) -> tuple[BuildResult, list[Culprit]]:
    """Returns a clear build's row with the neighbours of a fault's calls, and the calls that pass there unchanged."""
    passing: list[Culprit] = []
    if isinstance(trace.shortfall, SearchTimedOut):
        return replace(row, outcome="unsure", reason="the program passes, but its faulty op was not found in time"), []
    if trace.shortfall and not trace.culprits:
        row = _noted(row, trace.shortfall)
    for culprit in trace.culprits:
        op, replayer = culprit.call.op, Replayer(launcher, trace.bug, trace.bug.job.limits.seconds, culprit)
        trials = try_neighbours(replayer, culprit, trace.launcher)
        row = replace(row, neighbours_of=row.neighbours_of or op, neighbours=[*row.neighbours, *trials.neighbours])
        if trials.passes_alone:
            passing.append(culprit)
        if any(neighbour.still_shows for neighbour in row.neighbours):
            continue
        if trials.new_failures:
            failure = trials.new_failures[0]
            reason = f"the reported symptom is gone, but {op} fails {failure.change}: {failure.detail[:300]}"
            return replace(row, outcome="other_failure", reason=reason), passing
        if not trials.is_whole:
            reason = f"the program passes, but {op} could not be tried in other dtypes, layouts and sizes"
            return replace(row, outcome="unsure", reason=reason), passing
        if not trials.neighbours:
            row = replace(row, isolation_note="the op's call could not be varied")
    return row, passing


def _with_isolated_call(row: BuildResult, trace: Trace, passing: list[Culprit]) -> BuildResult:
    """Adds the first call as a program, if it showed the bug alone on this build and passes on the newest."""
    if trace.shortfall or not trace.bug.is_named_on_each_build or trace.culprits[0] not in passing:
        return row
    culprit = trace.culprits[0]
    call = culprit.call.with_named_flags() if culprit.call.is_op else culprit.call
    return replace(row, isolated=isolated_call(trace.bug, culprit, Spelling(call)))


def _noted(row: BuildResult, shortfall: NoSingleCall) -> BuildResult:
    return replace(row, isolation_note=shortfall.reason, isolation_skipped=isinstance(shortfall, SearchTimedOut))
