"""What a trial still lacks before its level curves clear a build, and how much longer a run would supply it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, Sequence

from repro_runner.judge.events import BranchMet
from repro_runner.judge.symptoms.leak.growth import LoopGrowth, well_past
from repro_runner.judge.symptoms.leak.observation import Effort, Observation
from repro_runner.judge.trend.judgement import LATE_STEP

CLEARING_ITERATIONS = 1000
RECURRENCES = 4  # the first may be warm-up, and the judge needs two more steps to doubt a curve
BLIND_FACTOR = 4  # how much further to run when nothing says where a branch will be taken
OVERTIME = 5  # time budgets that a slow build may take to do the work that clearing it needs
TIME_MARGIN = 1.2  # one run is slower than another
REMNANT = 0.01  # of another build's rate
SET_UP_REMNANT = 0.1  # the same in a loop that prepares data, whose curve is short and holds warm-up


@dataclass(frozen=True)
class Shortfall:
    reason: str
    loop: LoopGrowth | None = None
    iterations: float = 0
    """What that loop has to reach. With none, it is the reporter's whole loop or the full time."""


def work_not_done(seen: Observation, full_seconds: float | None) -> Iterator[Shortfall]:
    """Yields what the program would go on to do. `full_seconds` is None where a person has set the length."""
    for loop in seen.loops:
        curve = loop.curve
        is_early = curve.stopped_by == "iterations" and curve.was_cut
        if full_seconds and (is_early or (curve.stopped_by == "time" and seen.effort.seconds < full_seconds)):
            yield Shortfall("it ran neither the whole loop nor the full time")
        if curve.ended and curve.ended.misses_loops:
            yield Shortfall("it has too many loops to measure them all")
        if curve.was_cut:
            if curve.rate_varies_from:
                reason = "its loop was cut before its learning rate begins to change at each step"
                yield Shortfall(reason, loop, well_past(curve.rate_varies_from))
            for branch in curve.branches:
                wanted = _iterations_to_judge(branch, curve.count)
                if wanted:
                    reason = f"its loop was cut before the branch at line {branch.line} had run enough to be judged"
                    yield Shortfall(reason, loop, wanted)


def _iterations_to_judge(branch: BranchMet, count: int) -> float:
    """Says how long a loop has to be for a leak in this branch to show, or 0 if it is that long."""
    if branch.kind in ("other", "frees"):
        return 0
    if not branch.times:
        return BLIND_FACTOR * count
    if branch.kind == "recurring" and branch.times < RECURRENCES:
        return count * RECURRENCES / branch.times
    if branch.kind == "recurring" and branch.last < count / 2:
        return BLIND_FACTOR * count
    return well_past(branch.first) if well_past(branch.first) > count else 0


def curves_in_doubt(seen: Observation, leaks: Sequence[LoopGrowth]) -> Iterator[Shortfall]:
    """Yields each curve that is no leak, and yet is not level. `leaks` are those of the builds that show."""
    if not seen.measured:
        yield Shortfall("no loop ran for long enough")
    for loop in seen.loops:
        if loop.outgrows_what_it_keeps:
            yield Shortfall(f"the loop at line {loop.curve.began.line} grows by more than the program keeps")
    leaking_keys = {leak.curve.key for leak in leaks}
    for loop in seen.measured:
        curve = loop.curve
        if curve.is_set_up and curve.key not in leaking_keys:
            continue  # it is all warm-up, and no run can make it longer
        if loop.trend.kind == "unsure":
            yield Shortfall("memory neither grows steadily nor stays level", loop, 2 * curve.count)
        for trend in loop.trends.values():
            if trend.step_at:
                reason = "memory rose by one step, which may be the first of many"
                yield Shortfall(reason, loop, trend.step_at / LATE_STEP)
        if loop.is_still_filling and not leaks:
            yield Shortfall("a bounded cache of the program's is still filling", loop, 2 * curve.count)
        if curve.count < CLEARING_ITERATIONS and curve.stopped_by != "time":
            yield Shortfall(f"clearing a build takes {CLEARING_ITERATIONS:,} iterations")


def unlike_the_baseline(seen: Observation, leaks: Sequence[LoopGrowth]) -> Iterator[Shortfall]:
    """Yields where this trial did less than the one in which another build showed its leak."""
    for leak in leaks:
        loop = next((loop for loop in seen.loops if loop.curve.key == leak.curve.key), None)
        if loop is None:
            began = leak.curve.began
            is_within_a_loop = began.rest_of and any(each.curve.began.line == began.rest_of for each in seen.loops)
            if began.line and not is_within_a_loop:
                yield Shortfall("the loop that leaks on another build did not run")
            continue
        is_program_repeated = any(not each.curve.began.line for each in seen.measured)
        if loop.curve.is_set_up and not is_program_repeated and _has_a_part_of(leak, loop):
            yield Shortfall(f"a part of the leak may remain in the loop at line {loop.curve.began.line}")
        if loop not in seen.measured:
            continue  # it cannot be lengthened
        if loop.curve.count < leak.iterations_needed:
            reason = f"another build took {leak.iterations_needed:,} iterations to show the leak, and this ran fewer"
            yield Shortfall(reason, loop, leak.iterations_needed)
        taken = {branch.number for branch in loop.curve.branches if branch.times}
        for branch in leak.curve.branches:
            if branch.times >= RECURRENCES and branch.number not in taken:
                reason = f"it never took the branch at line {branch.line}, as a build that leaks did"
                yield Shortfall(reason, loop, well_past(branch.first))
        for counter, rate in leak.rates.items():
            is_large = rate >= leak.rate / 2  # a lesser one is often only the bookkeeping of the largest
            if is_large and counter in loop.trends and loop.trends[counter].noise_floor > rate / 2:
                yield Shortfall("the other build's leak would be lost in this one's noise", loop, 2 * loop.curve.count)


def _has_a_part_of(leak: LoopGrowth, loop: LoopGrowth) -> bool:
    trends = [trend for counter, trend in loop.trends.items() if counter in leak.rates]
    return any(trend.bytes_per_iteration > SET_UP_REMNANT * leak.rate for trend in trends)


def may_hide_a_remnant(seen: Observation, leaks: Sequence[LoopGrowth]) -> Iterator[Shortfall]:
    """Yields each brief curve that could still grow at a small part of another build's rate. It is worth one look."""
    least = min([leak.rate for leak in leaks], default=0)
    for loop in seen.measured:
        curve = loop.curve
        is_brief = curve.count < 4 * CLEARING_ITERATIONS and curve.stopped_by != "time" and not curve.is_set_up
        if least and is_brief and loop.trend.interval[1] > least * REMNANT:
            yield Shortfall("a small part of the leak may remain", loop, 2 * curve.count)


def effort_to_make_up(
    shortfalls: Sequence[Shortfall], seen: Observation, full_seconds: float, overtime: float = OVERTIME
) -> Effort | None:
    """Plans a run to the end of each loop that is long enough for the shortfalls. None if no run would do more."""
    if not shortfalls:
        return None
    last = seen.effort
    iterations, seconds = max(last.iterations, CLEARING_ITERATIONS), max(last.seconds, full_seconds)
    for shortfall in shortfalls:
        curve = shortfall.loop.curve if shortfall.loop else None
        if curve is None or curve.ended is None or shortfall.iterations <= curve.count:
            continue
        wanted = min(shortfall.iterations, curve.own_length) if curve.was_cut else shortfall.iterations
        # A loop late in the program gets only a part of the budget, so its own seconds would mislead.
        spent = last.seconds if curve.stopped_by == "time" else curve.ended.seconds
        needed = TIME_MARGIN * spent * wanted / max(curve.count, 1)
        if needed > overtime * full_seconds:
            continue
        seconds = max(seconds, round(needed, 1))
        if not curve.was_cut:
            iterations = max(iterations, int(2 * wanted))  # time permitting, so that one more trial is enough
    goes_further = (
        (seen.was_cut and not last.to_end)
        or (seen.was_stopped_by("time") and seconds > last.seconds)
        or iterations > last.iterations
    )
    return Effort(iterations, seconds, True, last.repeat_program) if goes_further else None
