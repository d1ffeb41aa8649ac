"""Crashes: the same last words, or the same signal where there were none. A Metal assertion has no traceback."""

from __future__ import annotations

from repro_runner.judge.counting import Attempt, Cases
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.output.messages import shares_a_line, telling_lines
from repro_runner.judge.symptoms.exception import ExceptionExaminer
from repro_runner.judge.trial import Trial
from repro_runner.probe.watcher import Watcher
from repro_runner.records.evidence import Failure

# A wild pointer gives either, depending on where it lands.
_WILD_POINTER = {"SIGBUS", "SIGSEGV"}


class CrashExaminer(ExceptionExaminer):
    experiment = None

    def is_reported(self, failure: Failure) -> bool:
        return False  # an exception is never the crash, though it may be the clean error that replaces it

    def failing_lines(self, trial: Trial) -> list[int]:
        return trial.crash.lines[-1:] if trial.crash else []

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        trial, message, signal = attempt[0], self.claim.error_message or "", self.claim.signal
        crash = trial.crash
        if crash is None or self._is_in_set_up(crash, examination.launcher.program):
            return None
        if telling_lines(message):
            said = (trial.exit.stderr, trial.exit.stdout, crash.message)
            is_same = any(shares_a_line(message, text) for text in said)
        else:
            is_same = signal is None or bool(trial.signals & (_WILD_POINTER if signal in _WILD_POINTER else {signal}))
        return TrialOutcome("shows", failure=crash) if is_same else None


EXAMINER = CrashExaminer
PROBE = Watcher
