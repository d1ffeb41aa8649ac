"""Ops that MPS lacks: the same op, whatever the overload or the release's wording."""

from dataclasses import replace

from repro_runner.contract import Failure
from repro_runner.symptoms.counting import Attempt, Cases
from repro_runner.symptoms.examiner import Case, Finding
from repro_runner.symptoms.exception import ExceptionExaminer
from repro_runner.symptoms.messages import operator_in
from repro_runner.trial import Trial


class UnsupportedOpExaminer(ExceptionExaminer):
    def is_reported(self, failure: Failure) -> bool:
        reported, ours = operator_in(self.claim.error_message or ""), operator_in(failure.message)
        if failure.name != "NotImplementedError" or ours is None:
            return super().is_reported(failure) and bool(self.claim.error_message or self.claim.error_type)
        if reported:
            return ours == reported
        subjects = {subject.rpartition(".")[2].replace("_", "") for subject in self.claim.subjects}
        return ours.replace("_", "") in subjects or not (subjects or self.claim.error_message)

    def without_symptom(self, attempt: Attempt, case: Case[Attempt], cases: Cases, showing: list[Trial]) -> Finding:
        finding = super().without_symptom(attempt, case, cases, showing)
        if finding.outcome == "clear" and finding.failure and finding.failure.name == "NotImplementedError":
            return replace(finding, outcome="other_failure", reason="another op is missing")
        return finding
