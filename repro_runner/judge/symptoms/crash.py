"""Crashes: the same last words, or the same signal where there were none. A Metal assertion has no traceback."""

from __future__ import annotations

from repro_runner.judge.counting import Attempt, Cases
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.memory_errors import DAMAGED_HEAP
from repro_runner.judge.output.messages import shares_a_line, telling_lines
from repro_runner.judge.symptoms.exception import ExceptionExaminer
from repro_runner.judge.trial import Trial
from repro_runner.probe.watcher import Watcher
from repro_runner.records.evidence import Failure

# A wild pointer gives either signal, or damages the heap so that the allocator aborts, depending on where it lands.
_WILD_POINTER = {"SIGBUS", "SIGSEGV"}


def crashed_alike(trial: Trial, signal: str | None, last_words: str) -> bool:
    """Say whether the trial crashed with these last words, or with this signal if there are none."""
    crash = trial.crash
    if crash is None:
        return False
    if DAMAGED_HEAP.search(last_words) or (signal in _WILD_POINTER and not telling_lines(last_words)):
        return bool(trial.signals & _WILD_POINTER or DAMAGED_HEAP.search(crash.message))
    if telling_lines(last_words):
        return any(shares_a_line(last_words, text) for text in (trial.exit.stderr, trial.exit.stdout, crash.message))
    return signal in (None, crash.name, *trial.signals)


class CrashExaminer(ExceptionExaminer):
    experiment = None

    def is_reported(self, failure: Failure) -> bool:
        return False  # an exception is never the crash, though it may be the clean error that replaces it

    def failing_lines(self, trial: Trial) -> list[int]:
        return trial.crash.lines[-1:] if trial.crash else []

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        crash = attempt[0].crash
        if crash is None or self._is_in_set_up(crash, examination.launcher.program):
            return None
        is_same = crashed_alike(attempt[0], self.claim.signal, self.claim.error_message or "")
        return TrialOutcome("shows", failure=crash) if is_same else None


EXAMINER = CrashExaminer
PROBE = Watcher
