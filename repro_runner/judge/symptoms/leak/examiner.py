"""Which leak trial comes next, and what the trials add up to.

Every build is screened. Growth is then confirmed in a second trial, which may be the next build's screen. A level curve
is followed to the end of the reporter's loop, and further while `shortfalls.py` finds something lacking.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from repro_runner.judge.completion import doubt, never_started, on_another_device
from repro_runner.judge.examiner import Examination, Examiner, TrialOutcome
from repro_runner.judge.symptoms.leak.growth import LoopGrowth
from repro_runner.judge.symptoms.leak.observation import EarlyEnd, Effort, Observation
from repro_runner.judge.symptoms.leak.shortfalls import (
    CLEARING_ITERATIONS,
    REMNANT,
    Shortfall,
    curves_in_doubt,
    effort_to_make_up,
    may_hide_a_remnant,
    unlike_the_baseline,
    work_not_done,
)
from repro_runner.records.evidence import IMPROVED_FACTOR, BuildResult, Memory

Leak = Examination[Observation]

SCREEN_SHARE = 6  # the screen gets this fraction of the time budget
PLAIN_GROWTH = 2**28  # bytes; a second trial need only be long enough to leak this much, which no warm-up does
# Iterations. A healthy process has been seen to grow through its first 150, and torch's counters settle within a few.
PAST_WARM_UP = {"allocated": 100, "driver": 100, "process": 500}
SAME_RATE = 1.25  # two builds' rates within this factor are one leak
COMPARABLE_RATE = 4  # the CPU's tensors and scratch memory differ from a GPU's, but not by more than this
OTHER_FINDING = 100  # a leak this many times smaller than the report's is not the reported one
MOST_EPOCHS = 200  # an outer loop that is longer counts the reporter's steps
MAX_TRIALS = 6
MAX_LEVEL_TRIALS = 4  # which leaves room to confirm growth that the last of them finds
# What an ordinary program raises when a loop that it counted on was cut short.
_AFTER_A_CUT = {"IndexError", "KeyError", "ValueError", "ZeroDivisionError", "AssertionError", "SystemExit"}


class LeakExaminer(Examiner[Observation]):
    prints_measurements = True
    may_catch_by_design = True
    counts_trials = False
    trials_to_assess = MAX_TRIALS
    experiment = "kept"

    def advance(self, examination: Leak, examinations: Sequence[Leak]) -> bool:
        step = self._next_step(examination, examinations) if self._has_trials_left(examination) else None
        if step is None:
            return False
        purpose, effort = step
        examination.evidence.append(effort.run(examination.launcher, purpose))
        examination.identify(examination.evidence[-1].trial)
        return True

    def conclude(self, examination: Leak, examinations: Sequence[Leak]) -> BuildResult:
        finding = self._finding(examination, examinations)
        if finding.outcome == "not_run":
            return examination.result(finding)
        shown, trials = sum(map(self._grew, examination.evidence)), len(examination.evidence)
        return examination.result(finding, memory=self._memory(examination, examinations), shown=shown, trials=trials)

    def screening_limits(self) -> dict[str, Any]:
        if self.limits.iterations:
            return {}
        return {"iterations": CLEARING_ITERATIONS, "seconds": self.limits.seconds / SCREEN_SHARE}

    # The next trial

    def _next_step(self, examination: Leak, examinations: Sequence[Leak]) -> tuple[str, Effort] | None:
        if not examination.evidence:
            return "screening", self._screen(examination, examinations)
        last = examination.evidence[-1]
        if self._grew(last):
            effort = self._effort_after_growth(examination, examinations)
            return ("confirming", replace(effort, confirms=True)) if effort else None
        if last.repetition_broke_it:
            return "repeating the whole program", replace(last.effort, repeat_program=True)
        if self.limits.iterations or len(examination.evidence) >= MAX_LEVEL_TRIALS:
            return None
        if any(self._is_unconfirmed(other, examinations) for other in examinations):
            return None  # what this build has to match is not known yet
        obstacle = self._obstacle(examination, examinations)
        if obstacle:
            if obstacle.outcome == "unsure" and last.was_cut and not last.effort.to_end:
                return "running", replace(last.effort, seconds=self.limits.seconds, to_end=True)
            return None
        if self._leak_on_the_gpu(examination, examinations):
            return None
        effort = effort_to_make_up(self._shortfalls(examination, examinations), last, self.limits.seconds)
        if effort is None:
            remnants = list(may_hide_a_remnant(last, self._leaks_elsewhere(examination, examinations)))
            effort = effort_to_make_up(remnants, last, self.limits.seconds, overtime=1)
        return ("running", effort) if effort else None

    def _screen(self, examination: Leak, examinations: Sequence[Leak]) -> Effort:
        if self.limits.iterations:
            return Effort(self.limits.iterations, self.limits.seconds)
        on_the_gpu = self._leak_on_the_gpu(examination, examinations)
        if on_the_gpu:
            return Effort(_length_to_show(on_the_gpu), self.limits.seconds / 2)
        alike = _alike(examination, examinations)
        is_confirmed = any(self._is_confirmed(other, examinations) for other in alike)
        for other in alike:
            screen = other.evidence[0]
            cut = [loop for loop in screen.loops if loop.curve.was_cut]
            if len(cut) == 1 and cut[0].trend.kind == "leak" and screen.trial.finished:
                # A level screen would be followed by the whole loop, so this one goes on unless it grows too.
                length = max(cut[0].curve.count, _length_to_show(cut[0]))
                early_end = EarlyEnd(cut[0].curve.began.line, length, REMNANT * cut[0].rate)
                confirms = length == cut[0].curve.count and not is_confirmed and not _may_level_off(screen)
                return Effort(CLEARING_ITERATIONS, self.limits.seconds, True, confirms=confirms, early_end=early_end)
        return Effort(**self.screening_limits())

    def _effort_after_growth(self, examination: Leak, examinations: Sequence[Leak]) -> Effort | None:
        last = examination.evidence[-1]
        if self._is_unlike_the_gpu(examination, examinations):
            return None
        if self._is_lesser(examination, examinations) and not self.limits.iterations:
            # A small leak must not stand in for a large one that begins later.
            effort = effort_to_make_up(self._work_not_done(last), last, self.limits.seconds)
            if effort:
                return effort
        if self._shows(examination, examinations):
            return None
        return self._effort_to_confirm(last)

    def _effort_to_confirm(self, last: Observation) -> Effort:
        if self.limits.iterations:
            return last.effort
        effort = replace(last.effort, seconds=max(self.limits.seconds, last.effort.seconds))
        if not last.leaking or _may_level_off(last):
            # Only the loop's own end, and what follows it, tells a cache that fills from a leak.
            curves = [loop.curve for loop in last.leaking or last.loops]
            lengths = [max(curve.count, curve.began.length or 0) for curve in curves]
            return replace(effort, iterations=2 * max([CLEARING_ITERATIONS, *lengths]), to_end=True)
        # Code after a loop that ran whole may count on all of it.
        whole = [loop.curve.own_length for loop in last.loops if loop.curve.ended and not loop.curve.was_cut]
        least = int(min(max(whole, default=0), effort.iterations))
        return replace(effort, iterations=max(least, *map(_length_to_show, last.leaking)))

    def _has_trials_left(self, examination: Leak) -> bool:
        return len(examination.evidence) < min(MAX_TRIALS, max(self.limits.trials, 2))

    # The outcome

    def _finding(self, examination: Leak, examinations: Sequence[Leak]) -> TrialOutcome:
        last = examination.evidence[-1]
        if self._grew(last):
            return self._finding_of_growth(examination, examinations)
        obstacle = self._obstacle(examination, examinations)
        if obstacle:
            return obstacle
        lacking = self._shortfalls(examination, examinations)
        return TrialOutcome("unsure", lacking[0].reason) if lacking else TrialOutcome("clear")

    def _finding_of_growth(self, examination: Leak, examinations: Sequence[Leak]) -> TrialOutcome:
        last = examination.evidence[-1]
        if self._is_unlike_the_gpu(examination, examinations):
            return TrialOutcome("unsure", "it grows at quite another rate here, which is not the same leak")
        if not self._shows(examination, examinations):
            return TrialOutcome("unsure", "it grew in one trial, which no other confirmed")
        showing = [examination, *self._baselines(examination, examinations)]
        if all(map(self._is_far_below_the_report, showing)):
            reason = f"this leak is over {OTHER_FINDING} times smaller than the reported one, so it is another finding"
            return TrialOutcome("unsure", reason)
        if _is_given_back(last) and not all(_is_given_back(other.evidence[-1]) for other in showing):
            return TrialOutcome("unsure", "it grows only until the program waits for the GPU, unlike another build")
        return TrialOutcome("shows", "" if last.leaking else "it runs out of memory", last.trial.failure)

    def _obstacle(self, examination: Leak, examinations: Sequence[Leak]) -> TrialOutcome | None:
        """Says why the program did not run as it should, if it did not."""
        last = examination.evidence[-1]
        showing = [other.evidence[-1].trial for other in self._showing(examination, examinations)]
        found = doubt(last.trial, examination.launcher.program, showing, may_catch_by_design=not showing)
        if found and found.failure and found.failure.name in _AFTER_A_CUT and last.was_cut:
            return TrialOutcome("unsure", "it failed after we cut its loop short", found.failure)
        if found and found.outcome == "other_failure" and last.repetition_broke_it:
            return TrialOutcome("unsure", "its loop cannot be repeated", found.failure)
        if not found and last.was_stopped_by("memory"):
            return TrialOutcome("not_run", "it needs more memory than the ceiling allows")
        failed = last.trial.raised("repetition_failed")
        if not found and failed:
            return TrialOutcome("unsure", "it is too short to judge, and cannot be repeated", failed[0].failure)
        return found

    def _shortfalls(self, examination: Leak, examinations: Sequence[Leak]) -> list[Shortfall]:
        """Lists why curves without a leak do not clear the build."""
        last, leaks = examination.evidence[-1], self._leaks_elsewhere(examination, examinations)
        unlike = list(unlike_the_baseline(last, leaks))
        on_the_gpu = self._leak_on_the_gpu(examination, examinations)
        if on_the_gpu is None:
            return [*unlike, *curves_in_doubt(last, leaks), *self._work_not_done(last)]
        # The control has only to rule out that one leak.
        if not last.measured or any(
            loop.trend.interval[1] * COMPARABLE_RATE > on_the_gpu.rate for loop in last.measured
        ):
            return [*unlike, *curves_in_doubt(last, leaks)]
        return unlike

    def _work_not_done(self, seen: Observation) -> list[Shortfall]:
        return list(work_not_done(seen, None if self.limits.iterations else self.limits.seconds))

    def _memory(self, examination: Leak, examinations: Sequence[Leak]) -> Memory | None:
        last = examination.evidence[-1]
        if last.leaking:
            memory = replace(
                last.leaking[0].memory(),
                leaking_lines=list(dict.fromkeys(loop.curve.began.line for loop in last.leaking)),
                total_bytes=last.total_bytes,
                may_be_more=bool(self._work_not_done(last)),
            )
            if self._is_confirmed(examination, examinations):
                return memory
            # Only a confirming trial waits for Metal to give memory back.
            return replace(memory, returned_bytes=None, pattern=None)
        keys = {leak.curve.key for leak in self._leaks_elsewhere(examination, examinations)}
        same = [loop for loop in last.measured if loop.curve.key in keys]
        main = [loop for loop in last.measured if not loop.curve.is_set_up] or last.measured
        doubtful = [loop for loop in main if loop.trend.kind == "unsure"]
        loops = doubtful or same or sorted(main, key=lambda loop: -loop.trend.interval[1])
        return loops[0].memory() if loops else None

    # Which builds leak

    def _grew(self, seen: Observation) -> bool:
        if never_started(seen.trial) or on_another_device(seen.trial):
            return False
        return bool(seen.leaking) or (seen.hit_memory_error and self.claim.out_of_memory)

    def _last_grew(self, examination: Leak) -> bool:
        return bool(examination.evidence) and self._grew(examination.evidence[-1])

    def _is_confirmed(self, examination: Leak, examinations: Sequence[Leak]) -> bool:
        """Says whether its last trial bears out growth that was seen before, on this build or on another."""
        if not self._last_grew(examination):
            return False
        *earlier, last = examination.evidence
        if any(map(self._grew, earlier)):
            return True
        if not last.effort.confirms or _may_level_off(last):
            return False
        others = [other.evidence[-1] for other in _alike(examination, examinations)]
        return any(_bears_out(last, seen) for seen in others if self._grew(seen))

    def _shows(self, examination: Leak, examinations: Sequence[Leak]) -> bool:
        """Says whether its growth is confirmed, or is just like the confirmed growth of another build."""
        if self._is_confirmed(examination, examinations):
            return True
        if not self._last_grew(examination):
            return False
        if _may_level_off(examination.evidence[-1]):
            return False  # a fix may be a bound on the cache, which then fills just as fast
        confirmed = [other for other in _alike(examination, examinations) if self._is_confirmed(other, examinations)]
        return any(_is_one_leak(examination.evidence[-1], other.evidence[-1]) for other in confirmed)

    def _is_unconfirmed(self, examination: Leak, examinations: Sequence[Leak]) -> bool:
        if not self._last_grew(examination):
            return False
        is_open = self._has_trials_left(examination) and not self._is_unlike_the_gpu(examination, examinations)
        return is_open and not self._shows(examination, examinations)

    def _showing(self, examination: Leak, examinations: Sequence[Leak]) -> list[Leak]:
        return [other for other in examinations if other is not examination and self._shows(other, examinations)]

    def _baselines(self, examination: Leak, examinations: Sequence[Leak]) -> list[Leak]:
        """Lists the other builds that show a leak in the same program."""
        showing = self._showing(examination, examinations)
        return [other for other in showing if other.launcher.program == examination.launcher.program]

    def _leaks_elsewhere(self, examination: Leak, examinations: Sequence[Leak]) -> list[LoopGrowth]:
        return [loop for other in self._baselines(examination, examinations) for loop in other.evidence[-1].leaking]

    # How a leak compares

    def _leak_on_the_gpu(self, examination: Leak, examinations: Sequence[Leak]) -> LoopGrowth | None:
        """Finds the leak that a CPU control is asked about. None for any other examination."""
        if not self.is_control(examination.launcher):
            return None
        for other in self._baselines(examination, examinations):
            if other.launcher.build == examination.launcher.build and other.evidence[-1].leaking:
                return other.evidence[-1].leaking[0]
        return None

    def _is_unlike_the_gpu(self, examination: Leak, examinations: Sequence[Leak]) -> bool:
        on_the_gpu, leaking = self._leak_on_the_gpu(examination, examinations), examination.evidence[-1].leaking
        if on_the_gpu is None or not leaking:
            return False
        same = [loop for loop in leaking if loop.curve.key == on_the_gpu.curve.key]
        return not same or not _is_within(COMPARABLE_RATE, same[0].rate, on_the_gpu.rate)

    def _is_lesser(self, examination: Leak, examinations: Sequence[Leak]) -> bool:
        """Says whether this leak would count as an improvement on another build's, or as another finding."""
        leaking, own = examination.evidence[-1].leaking, examination.launcher
        if not leaking or self.is_control(own):
            return False
        for other in self._baselines(examination, examinations):
            faster = [loop for loop in other.evidence[-1].leaking[:1] if loop.rate > IMPROVED_FACTOR * leaking[0].rate]
            if faster and other.launcher.probe == own.probe:
                return True
        return self._is_far_below_the_report(examination)

    def _is_far_below_the_report(self, examination: Leak) -> bool:
        last = examination.evidence[-1]
        is_the_reporters = examination.launcher.program == self.job.program and not self.claim.named_op
        if not is_the_reporters or not last.leaking or any(loop.ran_out_of_memory for loop in last.leaking):
            return False
        if self.claim.grown_bytes:
            grown = sum(loop.rate * loop.curve.own_length for loop in last.leaking)
            return grown * OTHER_FINDING < self.claim.grown_bytes
        per_step = max(loop.rate * _iterations_in_a_step(loop) for loop in last.leaking)
        return per_step * OTHER_FINDING < (self.claim.bytes_per_iteration or 0)


def _alike(examination: Leak, examinations: Sequence[Leak]) -> list[Leak]:
    """Lists the other builds that have had a trial of the same program, run in the same way."""
    own = examination.launcher
    return [
        other
        for other in examinations
        if other.evidence
        and other.launcher.build != own.build
        and (other.launcher.program, other.launcher.device, other.launcher.probe)
        == (own.program, own.device, own.probe)
    ]


def _length_to_show(leak: LoopGrowth) -> int:
    """Says how many iterations show a leak plainly, now that its rate is known."""
    by_rate = min(PLAIN_GROWTH / max(min(leak.rates.values()), 1), 2 * CLEARING_ITERATIONS)
    return int(max(by_rate, 2 * leak.iterations_needed, *(PAST_WARM_UP[counter] for counter in leak.rates)))


def _may_level_off(seen: Observation) -> bool:
    """Says whether what grew may be a cache, or the program has yet to free it."""
    curves = [loop.curve for loop in seen.leaking]
    is_yet_to_free = any(each.kind == "frees" and not each.last for curve in curves for each in curve.branches)
    return is_yet_to_free or any(curve.began.may_level_off for curve in curves)


def _iterations_in_a_step(loop: LoopGrowth) -> float:
    """Gives the most that a reporter may mean by one step: a turn of a long outer loop, or one of its evaluations."""
    curve = loop.curve
    counts = [curve.count / branch.times for branch in curve.branches if branch.kind == "recurring" and branch.times]
    if curve.began.length is None or curve.began.length > MOST_EPOCHS:
        counts.append(curve.iterations_per_turn)
    return max([1, *counts])


def _is_given_back(seen: Observation) -> bool:
    return bool(seen.leaking) and all(loop.lasts_only_until_a_wait for loop in seen.leaking)


def _is_one_leak(one: Observation, other: Observation) -> bool:
    if not one.leaking or not other.leaking:
        return False
    first, second = one.leaking[0], other.leaking[0]
    is_alike = (first.curve.key, first.trend.counter) == (second.curve.key, second.trend.counter)
    # A fix may give the memory back every so often, so a short look does not stand in for a long one.
    enough = min(second.curve.count, max(CLEARING_ITERATIONS, _length_to_show(second)))
    is_as_long = not first.curve.was_cut or first.curve.count >= enough
    return is_alike and is_as_long and _is_within(SAME_RATE, first.rate, second.rate)


def _bears_out(later: Observation, earlier: Observation) -> bool:
    """Says whether the same loops leak alike, in both trials for as long as their rates call for."""
    if {loop.curve.key for loop in later.leaking} != {loop.curve.key for loop in earlier.leaking}:
        return False
    are_plain = all(loop.curve.count >= _length_to_show(loop) for loop in [*earlier.leaking, *later.leaking])
    return are_plain and _is_one_leak(later, earlier)


def _is_within(factor: float, rate: float, other: float) -> bool:
    return max(rate, other) <= factor * min(rate, other)
