"""Hangs: one statement of the program stalls."""

from repro_runner.bench import Bench
from repro_runner.program.statements import lines_holding
from repro_runner.symptoms.counting import Attempt, Cases, CountingExaminer
from repro_runner.symptoms.examiner import Case, Finding
from repro_runner.trial import Trial


class HangExaminer(CountingExaminer):
    measures = True

    def failing_lines(self, trial: Trial) -> list[int]:
        return trial.stall.lines[-1:] if trial.stall else []

    def attempt(self, bench: Bench, purpose: str) -> Attempt:
        stall = self.limits.stall_seconds
        return (bench.run(purpose, "--stall-seconds", stall, seconds=self.limits.seconds + stall),)

    def symptom_in(self, attempt: Attempt, case: Case[Attempt], cases: Cases) -> Finding | None:
        stall = attempt[0].stall
        if stall is None or set(stall.lines[-1:]) & set(lines_holding(case.bench.program, "sleep(")):
            return None
        return Finding("shows", f"no progress for {self.limits.stall_seconds:g} s", stall)
