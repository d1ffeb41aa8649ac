"""What every verdict gets: its faulty ops, what the first one needs, and each one's neighbours before "fixed"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from repro_runner.isolation.bugs import Bug, bug_in
from repro_runner.isolation.bugs.wrong_result import WrongResult
from repro_runner.isolation.conditions import find_needs
from repro_runner.isolation.culprit import Culprit, NoSingleCall, SearchTimedOut
from repro_runner.isolation.neighbours import NeighbourTrials, try_neighbours
from repro_runner.isolation.replays import Replayer
from repro_runner.isolation.writing.isolated import Spelling, isolated_call
from repro_runner.judge.conclusion import Conclusion, Location, Objection, TriedNeighbours
from repro_runner.judge.examiner import examiner_class
from repro_runner.judge.launching import Launcher
from repro_runner.judge.values import wrong_ops_beside_a_measurement
from repro_runner.records.evidence import BuildResult, Conditions, IsolatedCall

PATIENCE = 10  # time budgets for finding a faulty call when "fixed" waits on it; otherwise it gets one


@dataclass(frozen=True)
class Trace:
    """What the search for one fault's calls found, on the newest build that has the fault."""

    bug: Bug
    launcher: Launcher
    culprits: list[Culprit]
    shortfall: NoSingleCall | None = None


def trace_ops_and_try_neighbours(builds: Sequence[tuple[Launcher, Conclusion]]) -> None:
    """Sets each conclusion's `location`, `tried` and `isolated`. `builds` are those that ran, oldest first."""
    launchers, conclusions = [launcher for launcher, _ in builds], [conclusion for _, conclusion in builds]
    showing = [position for position, conclusion in enumerate(conclusions) if conclusion.outcome == "shows"]
    if not showing:
        return
    last = showing[-1]
    clear = launchers[-1] if conclusions[-1].outcome == "clear" else None
    _look_ahead(conclusions[last].seen, launchers[last], launchers[last + 1 :] if clear else [])
    traces: list[Trace] = []
    for position in reversed(showing):
        launcher, conclusion = builds[position]
        if not conclusion.explanation:
            conclusion.location = _locate(conclusion.seen, launcher, clear, traces, is_newest=position == last)
    if clear is None:
        return
    for launcher, conclusion in builds[last + 1 :]:  # "fixed in stable" takes stable's neighbours too
        if conclusion.outcome == "clear":
            conclusion.tried, passing = _try_neighbours(launcher, traces)
            if launcher is clear and traces and traces[0].launcher is launchers[last]:
                conclusions[last].isolated = _isolated_call(traces[0], passing)


def _look_ahead(seen: BuildResult, showing: Launcher, later: Sequence[Launcher]) -> None:
    """Lets the next processes import torch while the calls are recorded, unless that would disturb a measurement."""
    job = showing.context.job
    if examiner_class(job.symptom).measures_time:
        showing.context.stop_looking_ahead()
    elif bug_in(job, seen).has_conditions_measured:
        # Before a "fixed", the values of a build that leaks take a process of their own.
        is_checked_first = bool(later) and examiner_class(job.symptom).prints_measurements
        showing.context.expect([showing, showing, *later] if is_checked_first else [showing, *later])
    else:
        showing.context.expect(later)


def _locate(
    seen: BuildResult, launcher: Launcher, clear: Launcher | None, traces: list[Trace], is_newest: bool
) -> Location:
    """Looks for the calls of each of a showing build's faults, and adds those that are new to `traces`.

    With no `clear` build, "fixed" is out of the question, and only what names the bug is looked for.
    """
    context, job = launcher.context, launcher.context.job
    bug = bug_in(job, seen)
    faults = [fault for fault in bug.faults() if fault.has_neighbours]
    if clear is None:
        faults = faults[:1] if bug.is_named_on_each_build or (is_newest and bug.has_conditions_measured) else []
    elif is_newest and (wrong := context.answer(lambda: wrong_ops_beside_a_measurement(launcher))):
        faults += WrongResult.of(job, replace(seen, divergence=wrong[0], other_divergences=wrong[1:])).faults()
    location = Location()
    for number, fault in enumerate(faults):
        trace = next((known for known in traces if fault.has_the_calls_of(known.bug)), None)
        if trace is None:
            trace = _trace(fault, launcher, clear)
            traces.append(trace)
        if number == 0 and type(fault) is type(bug):
            location = _location(seen, launcher, trace, measures_conditions=is_newest and bug.has_conditions_measured)
    return location


def _trace(bug: Bug, launcher: Launcher, clear: Launcher | None) -> Trace:
    seconds = bug.job.limits.seconds
    replayer = Replayer(launcher, bug, seconds, clear=clear)
    try:
        return Trace(bug, launcher, bug.calls_to_vary(replayer, seconds * PATIENCE if clear else seconds))
    except NoSingleCall as shortfall:
        return Trace(bug, launcher, shortfall.partial, shortfall)


def _location(seen: BuildResult, launcher: Launcher, trace: Trace, measures_conditions: bool) -> Location:
    shortfall = trace.shortfall
    conditions = _conditions(seen, trace) if measures_conditions and not shortfall else None
    cause = trace.bug.cause_on(launcher, seen, trace.launcher, [] if shortfall else trace.culprits)
    if shortfall and trace.bug.is_named_on_each_build:
        return Location(cause, note=shortfall.reason, ran_out_of_time=isinstance(shortfall, SearchTimedOut))
    return Location(cause, conditions)


def _conditions(seen: BuildResult, trace: Trace) -> Conditions | None:
    culprit = trace.culprits[0].on_random_values()
    if culprit.relative_error is None and seen.divergence:
        culprit = replace(culprit, relative_error=seen.divergence.relative_error)
    return find_needs(Replayer(trace.launcher, trace.bug, trace.bug.job.limits.seconds, culprit), culprit)


def _try_neighbours(launcher: Launcher, traces: Sequence[Trace]) -> tuple[TriedNeighbours, list[Culprit]]:
    """Varies each fault's calls on a clear build, up to the first objection. Also lists those that pass unchanged."""
    tried = TriedNeighbours()
    passing: list[Culprit] = []
    for trace in traces:
        if isinstance(trace.shortfall, SearchTimedOut):
            tried.objection = Objection("unsure", "the program passes, but its faulty op was not found in time")
            return tried, passing
        if trace.shortfall and not trace.culprits:
            tried.note = trace.shortfall.reason
        for culprit in trace.culprits:
            replayer = Replayer(launcher, trace.bug, trace.bug.job.limits.seconds, culprit)
            trials = try_neighbours(replayer, culprit, trace.launcher)
            tried.first_op = tried.first_op or culprit.call.op
            tried.neighbours += trials.neighbours
            if trials.passes_alone:
                passing.append(culprit)
            if any(neighbour.still_shows for neighbour in tried.neighbours):
                continue
            tried.objection = _objection_in(trials, culprit.call.op)
            if tried.objection:
                return tried, passing
            if not trials.neighbours:
                tried.note = "the op's call could not be varied"
    return tried, passing


def _objection_in(trials: NeighbourTrials, op: str) -> Objection | None:
    if trials.new_failures:
        failure = trials.new_failures[0]
        reason = f"the reported symptom is gone, but {op} fails {failure.change}: {failure.detail[:300]}"
        return Objection("other_failure", reason)
    if not trials.is_whole:
        reason = f"the program passes, but {op} could not be tried in other dtypes, layouts and sizes"
        return Objection("unsure", reason)
    return None


def _isolated_call(trace: Trace, passing: list[Culprit]) -> IsolatedCall | None:
    """Writes the first call as a program, if it showed the bug alone on its build and passes on the newest."""
    if trace.shortfall or not trace.bug.is_named_on_each_build or trace.culprits[0] not in passing:
        return None
    culprit = trace.culprits[0]
    call = culprit.call.with_named_flags() if culprit.call.is_op else culprit.call
    return isolated_call(trace.bug, culprit, Spelling(call))
