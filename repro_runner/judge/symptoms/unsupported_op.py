"""Ops that MPS lacks: the same op, whatever the overload or the release's wording."""

from __future__ import annotations

from repro_runner.judge.output.messages import operator_in
from repro_runner.judge.symptoms.exception import ExceptionExaminer
from repro_runner.probe.watcher import Watcher
from repro_runner.records.evidence import Failure


class UnsupportedOpExaminer(ExceptionExaminer):
    def is_reported(self, failure: Failure) -> bool:
        reported, ours = operator_in(self.claim.error_message or ""), operator_in(failure.message)
        if failure.name != "NotImplementedError" or ours is None:
            return super().is_reported(failure) and bool(self.claim.error_message or self.claim.error_type)
        if reported:
            return ours == reported
        if self.claim.named_op and not self.claim.error_message:
            return True  # our draft calls nothing but the named op, whatever the dispatcher calls it
        subjects = {subject.rpartition(".")[2].replace("_", "") for subject in self.claim.subjects}
        return ours.replace("_", "") in subjects or not (subjects or self.claim.error_message)


EXAMINER = UnsupportedOpExaminer
PROBE = Watcher
