"""Exceptions: the same type and message, from the same statement."""

from __future__ import annotations

from repro_runner.judge.completion import OUR_ERRORS, is_out_of_memory, what_is_lacking
from repro_runner.judge.counting import Attempt, Cases, CountingExaminer
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.output.messages import same_exception_family, same_message
from repro_runner.judge.trial import Trial
from repro_runner.probe.watcher import Watcher
from repro_runner.records.evidence import Failure

# With no error quoted, these are more likely a build that lacks the API than the bug.
WRONG_API = {"AttributeError", "TypeError", "SystemExit"}


def exceptions_in(trial: Trial) -> list[Failure]:
    return trial.exceptions


class ExceptionExaminer(CountingExaminer):
    may_be_misread = True
    experiment: str | None = "usage"

    def is_reported(self, failure: Failure) -> bool:
        claim = self.claim
        if failure.name in OUR_ERRORS and not (claim.error_message and failure.name != "NameError"):
            return False
        lacking = what_is_lacking(failure)
        if lacking and lacking not in (claim.error_message or ""):
            return False
        if not claim.error_type and not claim.error_message:
            return failure.name not in WRONG_API and not is_out_of_memory(failure)
        reported_type = (claim.error_type or failure.name).rpartition(".")[2]
        if not claim.error_message:
            return reported_type == failure.name
        return same_exception_family(reported_type, failure.name) and same_message(claim.error_message, failure.message)

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        failures = exceptions_in(attempt[0])
        if self.claim.named_op and not self.claim.error_message:
            # One sample of our draft may be refused for any reason. The draft ends in an error only if all are.
            failures = [event.failure for event in attempt[0].raised("exception")]
        for failure in failures:
            if self.is_reported(failure) and not self._is_in_set_up(failure, examination.launcher.program):
                return TrialOutcome("shows", failure=failure)
        return None

    def failing_lines(self, trial: Trial) -> list[int]:
        return [line for failure in trial.exceptions if self.is_reported(failure) for line in failure.lines[-1:]]

    def without_symptom(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]
    ) -> TrialOutcome:
        finding = super().without_symptom(attempt, examination, examinations, showing)
        failure = finding.failure
        if finding.outcome != "other_failure" or failure is None or failure.kind != "exception":
            return finding
        if self.is_reported(failure) and self._is_in_set_up(failure, examination.launcher.program):
            return TrialOutcome("other_failure", "the same error, but before the reported statement", failure)
        return finding


EXAMINER = ExceptionExaminer
PROBE = Watcher
