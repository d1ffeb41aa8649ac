"""Tests of PyTorch's suite: a failure shows the bug, and only a pass of the very tests that failed clears a build."""

from __future__ import annotations

from repro_runner.judge.completion import OUR_ERRORS, doubt
from repro_runner.judge.counting import Attempt, Cases, CountingExaminer
from repro_runner.judge.events import UnitTestEnded
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.launching import Launcher
from repro_runner.judge.statements import is_at_the_end
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan
from repro_runner.probe.suite.wanted_test import without_device
from repro_runner.probe.suite.watcher import SuiteWatcher
from repro_runner.records.evidence import Failure

LOADING_COST = 5  # time budgets; test_mps.py generates thousands of tests as it loads


def _tests_that(status: str, *trials: Trial) -> dict[str, UnitTestEnded]:
    """By their names, less the device, which some releases put differently."""
    ended = [test for trial in trials for test in trial.all(UnitTestEnded) if test.status == status]
    return {".".join(map(without_device, test.id.split("."))): test for test in ended}


def _failure_of(test: UnitTestEnded) -> Failure:
    name, _, message = test.message.partition(": ")
    return Failure(kind="exception", name=name, message=message)


class DisabledTestExaminer(CountingExaminer):
    checks_values = True
    runs_a_test_of_the_suite = True
    has_a_control = False
    least_showing_trials = 10  # tests are disabled for being flaky, so the answer is a rate
    least_clear_trials = 10

    def attempt(self, launcher: Launcher, purpose: str) -> Attempt:
        return (launcher.trial(purpose, Plan(), seconds=self.limits.seconds * LOADING_COST),)

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        trial = attempt[0]
        for failure in map(_failure_of, _tests_that("failed", trial).values()):
            if failure.name not in OUR_ERRORS:
                return TrialOutcome("shows", "the test fails", failure)
        # The program's last statement runs the tests. A crash before it is in loading their file.
        if trial.crash and trial.failure and is_at_the_end(examination.launcher.program, trial.crash.lines):
            return TrialOutcome("shows", "the test crashes", trial.failure)
        return None

    def without_symptom(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]
    ) -> TrialOutcome:
        trial = attempt[0]
        if trial.first(UnitTestEnded) is None and trial.failure:
            return TrialOutcome("not_run", "the test could not be loaded at this commit", trial.failure)
        for test in _tests_that("failed", trial).values():
            return TrialOutcome("not_run", "the test needs what this machine lacks or denies", _failure_of(test))
        if skipped := self._skipped_that_matter(trial, showing):
            return TrialOutcome("not_run", f"the test was skipped: {skipped[0].message}")
        if found := doubt(trial, examination.launcher.program, showing):
            return found
        passed = _tests_that("passed", trial)
        if gone := sorted(_tests_that("failed", *showing).keys() - passed.keys()):
            return TrialOutcome("not_run", f"the test that fails on another build is gone: {gone[0]}")
        return TrialOutcome("clear") if passed else TrialOutcome("unsure", "no test ran to its end")

    def _skipped_that_matter(self, trial: Trial, showing: list[Trial]) -> list[UnitTestEnded]:
        """Each skipped test might have failed, unless others passed and the builds that show skip it too.

        A test that a pull request adds has no reported variant, so one that passes is enough where none has failed.
        """
        skipped = _tests_that("skipped", trial)
        if not _tests_that("passed", trial):
            return list(skipped.values())
        if not showing and self.claim.test and self.claim.test.with_variants:
            return []
        always_skipped = _tests_that("skipped", *showing).keys() - _tests_that("failed", *showing).keys()
        return [test for name, test in skipped.items() if name not in always_skipped]


EXAMINER = DisabledTestExaminer
PROBE = SuiteWatcher
