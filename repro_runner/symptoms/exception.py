"""Exceptions: the same type and message, from the same statement."""

import re

from repro_runner.contract import Failure
from repro_runner.program.statements import is_at_the_end, lines_holding, statement_lines
from repro_runner.symptoms.completion import OUR_ERRORS, is_out_of_memory
from repro_runner.symptoms.counting import Attempt, Cases, CountingExaminer
from repro_runner.symptoms.examiner import Case, Finding
from repro_runner.symptoms.messages import operator_in, same_message
from repro_runner.trial import Trial

_INTERNAL = re.compile(
    r"internal assert|report a bug|placeholder (storage|tensor)|failed to create|command buffer", re.I
)
# With no error quoted, these are more likely a build that lacks the API than the bug.
_WRONG_API = {"AttributeError", "TypeError", "SystemExit"}


def exceptions_in(trial: Trial) -> list[Failure]:
    """Those that the script caught too: reporters often catch the error to print it."""
    return [event.failure for event in trial.raised("exception") + trial.raised("caught")]


class ExceptionExaminer(CountingExaminer):
    def is_reported(self, failure: Failure) -> bool:
        claim = self.claim
        if failure.name in OUR_ERRORS and not (claim.error_message and failure.name != "NameError"):
            return False
        if not claim.error_type and not claim.error_message:
            return failure.name not in _WRONG_API and not is_out_of_memory(failure)
        same_type = claim.error_type is None or claim.error_type.rpartition(".")[2] == failure.name
        return same_type and (not claim.error_message or same_message(claim.error_message, failure.message))

    def symptom_in(self, attempt: Attempt, case: Case[Attempt], cases: Cases) -> Finding | None:
        for failure in exceptions_in(attempt[0]):
            if self.is_reported(failure) and not self._is_in_set_up(failure, case.bench.program):
                return Finding("shows", failure=failure)
        return None

    def without_symptom(self, attempt: Attempt, case: Case[Attempt], cases: Cases, showing: list[Trial]) -> Finding:
        finding = super().without_symptom(attempt, case, cases, showing)
        failure, program = finding.failure, case.bench.program
        if finding.outcome != "other_failure" or failure is None or failure.kind != "exception":
            return finding
        if self.is_reported(failure) and self._is_in_set_up(failure, program):
            return Finding("other_failure", "the same error, but before the reported statement", failure)
        if self.claim.wants_error and self._is_ordinary(failure) and self._is_from_the_call(failure, program, showing):
            return Finding("clear", "it raises an ordinary error, as the report asks", failure)
        return finding

    def _is_ordinary(self, failure: Failure) -> bool:
        """Neither an internal error, nor the lack of an op that the report is not about."""
        missing = operator_in(failure.message) if "not currently implemented" in failure.message else None
        is_another_op = missing is not None and not any(missing in subject for subject in self.claim.subjects)
        return (
            failure.name not in ("AttributeError", "SystemExit")
            and not _INTERNAL.search(failure.message)
            and not is_another_op
        )

    def _reported_lines(self, program: str) -> set[int]:
        return statement_lines(program, lines_holding(program, self.claim.failing_statement or ""))

    def _is_in_set_up(self, failure: Failure, program: str) -> bool:
        reported = self._reported_lines(program)
        return bool(reported and failure.lines) and max(failure.lines) < min(reported)

    def _is_from_the_call(self, failure: Failure, program: str, showing: list[Trial]) -> bool:
        failures = [seen for trial in showing for seen in [trial.crash, *exceptions_in(trial)] if seen and seen.lines]
        call = statement_lines(program, [seen.lines[-1] for seen in failures]) or self._reported_lines(program)
        if call:
            return bool(call & set(failure.lines))
        named = {line for subject in self.claim.subjects for line in lines_holding(program.lower(), subject)}
        return is_at_the_end(program, failure.lines) or bool(named & set(failure.lines[-1:]))
