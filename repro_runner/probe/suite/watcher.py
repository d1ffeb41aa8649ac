"""PyTorch's tests: notes how each unittest test ended, since a skipped or missing one also exits with 0."""

from __future__ import annotations

import unittest
from types import CodeType
from typing import Any

from repro_runner.probe.watcher import Watcher


class SuiteWatcher(Watcher):
    def watch(self, code: CodeType) -> None:
        handlers = {
            "startTest": self._note_start,
            "addSuccess": lambda test: self._note(test, "passed", ""),
            "addFailure": self._note_error,
            "addError": self._note_error,
            "addSubTest": self._note_subtest,
            "addSkip": lambda test, reason: self._note(test, "skipped", str(reason)),
            "addExpectedFailure": lambda test, error: self._note(test, "skipped", "it is expected to fail, and does"),
            "addUnexpectedSuccess": lambda test: self._note(test, "skipped", "it is expected to fail, but passes"),
        }
        for method, handler in handlers.items():
            setattr(unittest.TestResult, method, self._noting(getattr(unittest.TestResult, method), handler))
        self.execute(code)

    @staticmethod
    def _noting(original: Any, handler: Any) -> Any:
        def method(result: Any, *arguments: Any) -> None:
            handler(*arguments)
            original(result, *arguments)

        return method

    def _note_start(self, test: unittest.TestCase) -> None:
        """Looking only afterwards would miss a test that empties the device's cache as it ends."""
        if self.witness and not self.witness.seen:
            self.witness.observe_each_call()

    def _note_subtest(self, test: Any, subtest: Any, error: Any) -> None:
        if error is not None:
            self._note_error(test, error)

    def _note_error(self, test: Any, error: Any) -> None:
        message = f"{error[0].__name__}: {error[1]}"
        if isinstance(test, unittest.TestCase):
            self._note(test, "failed", message)
        else:
            self._note(test, "skipped", f"its class could not be set up ({message})")

    def _note(self, test: Any, status: str, message: str) -> None:
        whole_test = getattr(test, "test_case", test)  # a subtest's id ends in its parameters
        self.journal.note("test", id=whole_test.id(), status=status, message=message[:2000])
