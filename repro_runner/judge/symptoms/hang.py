"""Hangs: one statement of the program stalls."""

from __future__ import annotations

from repro_runner.judge.counting import Attempt, Cases, CountingExaminer
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.launching import Launcher
from repro_runner.judge.statements import lines_holding
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan
from repro_runner.probe.timing.stalls import StallWatcher


class HangExaminer(CountingExaminer):
    measures_time = True

    def failing_lines(self, trial: Trial) -> list[int]:
        return trial.stall.lines[-1:] if trial.stall else []

    def attempt(self, launcher: Launcher, purpose: str) -> Attempt:
        stall = self.limits.stall_seconds
        return (launcher.trial(purpose, Plan(stall_seconds=stall), seconds=self.limits.seconds + stall),)

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        stall = attempt[0].stall
        if stall is None or set(stall.lines[-1:]) & set(lines_holding(examination.launcher.program, "sleep(")):
            return None
        if self.claim.named_op and self._is_in_set_up(stall, examination.launcher.program):
            return None  # loading the samples of our draft is slow on a cold disk
        return TrialOutcome("shows", f"no progress for {self.limits.stall_seconds:g} s", stall)


EXAMINER = HangExaminer
PROBE = StallWatcher
