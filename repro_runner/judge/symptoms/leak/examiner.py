"""Which leak trial comes next: a short screen, a longer one to confirm growth, longer ones while in doubt."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from repro_runner.judge.completion import doubt, never_started, on_another_device
from repro_runner.judge.examiner import Examination, Examiner, TrialOutcome
from repro_runner.judge.symptoms.leak.growth import LoopGrowth
from repro_runner.judge.symptoms.leak.observation import SETTLE_SECONDS, Effort, Observation
from repro_runner.records.evidence import BuildResult, Memory

Cases = Sequence[Examination[Observation]]

CLEARING_ITERATIONS = 1000
SCREEN_SHARE = 6  # the screen gets this fraction of the time budget
CONFIRMING_FACTOR, DOUBTING_FACTOR = 2, 4
REMNANT = 0.01  # of another build's rate
SAME_RATE = 1.25  # two builds' rates within this factor are one leak
MAX_TRIALS = 6
MAX_DOUBTS = 3  # so a curve gets up to 16 times its first length to make up its mind
# What an ordinary program raises when a loop that it counted on was cut short.
_AFTER_A_CUT = {"IndexError", "KeyError", "ValueError", "ZeroDivisionError", "AssertionError", "SystemExit"}


def _is_the_same_leak(one: LoopGrowth, other: LoopGrowth | None) -> bool:
    if other is None or (one.curve.key, one.trend.counter) != (other.curve.key, other.trend.counter):
        return False
    slower, faster = sorted([one.trend.bytes_per_iteration, other.trend.bytes_per_iteration])
    return faster <= SAME_RATE * slower


class LeakExaminer(Examiner[Observation]):
    measures = True
    prints_measurements = True
    experiment = "kept"

    def advance(self, examination: Examination[Observation], examinations: Cases) -> bool:
        step = self._next_step(examination, examinations) if examination.evidence else ("screening", self._screen())
        if step is None or len(examination.evidence) >= min(MAX_TRIALS, max(self.limits.trials, 2)):
            return False
        purpose, effort = step
        settle = min(SETTLE_SECONDS, self.limits.seconds / 10) if purpose == "confirming" else 0
        examination.evidence.append(effort.run(examination.launcher, purpose, settle))
        examination.identify(examination.evidence[-1].trial)
        return True

    def conclude(self, examination: Examination[Observation], examinations: Cases) -> BuildResult:
        last, finding = examination.evidence[-1], self._finding(examination, examinations)
        counts = {"shown": sum(map(self._grew, examination.evidence)), "trials": len(examination.evidence)}
        if finding.outcome == "not_run":
            return examination.result(finding)
        memory = self._memory(last, self._leaks_elsewhere(examination, examinations))
        if memory and finding.outcome == "shows" and not self._is_confirmed(examination):
            # Only a confirming trial waits for Metal to give memory back.
            memory = replace(memory, returned_bytes=None, pattern=None)
        return examination.result(finding, memory=memory, **counts)

    def _screen(self) -> Effort:
        if self.limits.iterations:
            return Effort(self.limits.iterations, self.limits.seconds)
        return Effort(CLEARING_ITERATIONS, self.limits.seconds / SCREEN_SHARE)

    def _grew(self, seen: Observation) -> bool:
        if never_started(seen.trial) or on_another_device(seen.trial):
            return False
        return bool(seen.leaking) or (seen.hit_memory_error and self.claim.out_of_memory)

    def _is_confirmed(self, examination: Examination[Observation]) -> bool:
        return (
            bool(examination.evidence)
            and self._grew(examination.evidence[-1])
            and any(map(self._grew, examination.evidence[:-1]))
        )

    def _shows(self, examination: Examination[Observation], examinations: Cases) -> bool:
        """It grew in two trials, or in one just as a build did that grew in two."""
        return self._is_confirmed(examination) or any(map(self._is_confirmed, self._twins(examination, examinations)))

    def _twins(self, examination: Examination[Observation], examinations: Cases) -> list[Examination[Observation]]:
        """The other builds on which the same loop grew on the same counter at the same rate."""

        def setting(one: Examination[Observation]) -> object:
            return one.launcher.program, one.launcher.device, one.launcher.probe

        def leak_of(one: Examination[Observation]) -> LoopGrowth | None:
            return next(iter(one.evidence[-1].leaking), None) if one.evidence and self._grew(one.evidence[-1]) else None

        own = leak_of(examination)
        others = [
            other
            for other in examinations
            if other.launcher.build != examination.launcher.build and setting(other) == setting(examination)
        ]
        return [other for other in others if own and _is_the_same_leak(own, leak_of(other))]

    def _is_unconfirmed(self, examination: Examination[Observation], examinations: Cases) -> bool:
        is_open = 0 < len(examination.evidence) < min(MAX_TRIALS, max(self.limits.trials, 2))
        return is_open and self._grew(examination.evidence[-1]) and not self._shows(examination, examinations)

    def _showing(self, examination: Examination[Observation], examinations: Cases) -> list[Examination[Observation]]:
        return [other for other in examinations if other is not examination and self._shows(other, examinations)]

    def _leaks_elsewhere(self, examination: Examination[Observation], examinations: Cases) -> list[LoopGrowth]:
        alike = [
            other
            for other in self._showing(examination, examinations)
            if other.launcher.program == examination.launcher.program
        ]
        return [loop for other in alike for loop in other.evidence[-1].leaking[:1]]

    def _next_step(self, examination: Examination[Observation], examinations: Cases) -> tuple[str, Effort] | None:
        last = examination.evidence[-1]
        if self._grew(last):
            return (
                None
                if self._shows(examination, examinations)
                else ("confirming", self._longer(last, CONFIRMING_FACTOR))
            )
        if last.repetition_broke_it:
            return "repeating the whole program", replace(last.effort, repeat_program=True)
        if self.limits.iterations or any(self._is_unconfirmed(other, examinations) for other in examinations):
            return None
        full = replace(last.effort, seconds=self.limits.seconds)
        obstacle = self._obstacle(examination, examinations)
        if obstacle:
            may_be_ours = obstacle.outcome == "unsure" and last.was_cut and not last.effort.to_end
            return ("running", replace(full, to_end=True)) if may_be_ours else None
        if needed := self._effort_to_match(examination, examinations):
            return "running", needed
        can_go_on = not last.was_stopped_by("time") or last.effort != full
        is_in_doubt = self._open_question(examination, examinations) or self._may_hide_a_remnant(
            examination, examinations
        )
        if is_in_doubt and can_go_on and len(examination.evidence) < MAX_DOUBTS + last.effort.to_end:
            return "extending", self._longer(last, DOUBTING_FACTOR)
        return None

    def _may_hide_a_remnant(self, examination: Examination[Observation], examinations: Cases) -> bool:
        """One late step raises the noise floor, and may be the first of many. A longer look settles it."""
        rates = [leak.trend.bytes_per_iteration for leak in self._leaks_elsewhere(examination, examinations)]
        brief = [
            loop
            for loop in examination.evidence[-1].measured
            if loop.curve.count < CLEARING_ITERATIONS * DOUBTING_FACTOR
        ]
        return bool(rates) and any(loop.trend.interval[1] > min(rates) * REMNANT for loop in brief)

    def _longer(self, last: Observation, factor: int) -> Effort:
        if self.limits.iterations:
            return last.effort
        curves = [loop.curve for loop in last.leaking or last.loops]
        # Only the loop's own end, and what follows it, tells growing inputs and a cache of shapes from a leak.
        lengths = [curve.began.length or 0 for curve in curves if curve.began.varies and last.leaking]
        iterations = max([CLEARING_ITERATIONS, *lengths, *(curve.count for curve in curves)]) * factor
        return replace(last.effort, iterations=iterations, seconds=self.limits.seconds)

    def _effort_to_match(self, examination: Examination[Observation], examinations: Cases) -> Effort | None:
        """A build is clear only after as long a look as it took to see the leak; with none seen, the longest."""
        last, showing = examination.evidence[-1], self._showing(examination, examinations)
        firsts = [next(seen for seen in other.evidence if self._grew(seen)).effort for other in showing]
        to_end = (
            not firsts or any(effort.to_end for effort in firsts) or last.is_worth_finishing(self.limits.seconds / 2)
        )
        iterations = max([last.effort.iterations, *(effort.iterations for effort in firsts)])
        is_short = iterations > last.effort.iterations or (to_end and last.was_cut and not last.effort.to_end)
        if is_short or (last.was_stopped_by("time") and last.effort.seconds < self.limits.seconds):
            return Effort(iterations, self.limits.seconds, to_end or last.effort.to_end, last.effort.repeat_program)
        return None

    def _obstacle(self, examination: Examination[Observation], examinations: Cases) -> TrialOutcome | None:
        last = examination.evidence[-1]
        showing = [other.evidence[-1].trial for other in self._showing(examination, examinations)]
        found = doubt(last.trial, examination.launcher.program, showing, may_catch_by_design=not showing)
        if found and found.failure and found.failure.name in _AFTER_A_CUT and last.was_cut:
            return TrialOutcome("unsure", "it failed after we cut its loop short", found.failure)
        if found and found.outcome == "other_failure" and last.repetition_broke_it:
            return TrialOutcome("unsure", "its loop cannot be repeated", found.failure)
        if not found and last.was_stopped_by("memory"):
            return TrialOutcome("not_run", "it needs more memory than the ceiling allows")
        if not found and (failed := last.trial.raised("repetition_failed")):
            return TrialOutcome("unsure", "it is too short to judge, and cannot be repeated", failed[0].failure)
        return found

    def _open_question(self, examination: Examination[Observation], examinations: Cases) -> str | None:
        """Why curves without a leak do not clear the build."""
        last = examination.evidence[-1]
        if not last.measured:
            return "no loop ran for long enough"
        if any(loop.trend.kind == "unsure" for loop in last.measured):
            return "memory neither grows steadily nor stays level"
        if any(loop.curve.count < CLEARING_ITERATIONS and loop.curve.stopped_by != "time" for loop in last.measured):
            return f"clearing a build takes {CLEARING_ITERATIONS:,} iterations"
        for leak in self._leaks_elsewhere(examination, examinations):
            same = [loop for loop in last.loops if loop.curve.key == leak.curve.key]
            if not same and leak.curve.began.line:
                return "the loop that leaks on another build did not run"
            trends = [loop.trends.get(leak.trend.counter) for loop in same if loop in last.measured]
            if any(trend and trend.noise_floor > leak.trend.bytes_per_iteration / 2 for trend in trends):
                return "the other build's leak would be lost in this one's noise"
        return None

    def _finding(self, examination: Examination[Observation], examinations: Cases) -> TrialOutcome:
        last = examination.evidence[-1]
        if self._shows(examination, examinations):
            return TrialOutcome("shows", "" if last.leaking else "it runs out of memory", last.trial.failure)
        if self._grew(last):
            return TrialOutcome("unsure", "it grew in one trial, which no other confirmed")
        if obstacle := self._obstacle(examination, examinations):
            return obstacle
        question = self._open_question(examination, examinations)
        if not question and not self.limits.iterations and self._effort_to_match(examination, examinations):
            question = "the trials ran out before a long enough look"
        return TrialOutcome("unsure", question) if question else TrialOutcome("clear")

    @staticmethod
    def _memory(last: Observation, leaks_elsewhere: list[LoopGrowth]) -> Memory | None:
        keys = {leak.curve.key for leak in leaks_elsewhere}
        doubtful = [loop for loop in last.measured if loop.trend.kind == "unsure"]
        same = [loop for loop in last.measured if loop.curve.key in keys]
        highest = sorted(last.measured, key=lambda loop: -loop.trend.interval[1])
        loops = last.leaking or doubtful or same or highest
        return loops[0].memory() if loops else None
