"""Disabled tests: notes how each unittest test ended, since a skipped or missing one also exits with 0."""

from __future__ import annotations

import unittest
from types import CodeType
from typing import Any

from repro_runner.probe.watcher import Watcher


class SuiteWatcher(Watcher):
    def watch(self, code: CodeType) -> None:
        for method, status in {
            "addSuccess": "passed",
            "addFailure": "failed",
            "addError": "failed",
            "addSkip": "skipped",
            "addExpectedFailure": "skipped",
        }.items():
            setattr(unittest.TestResult, method, self._noting(getattr(unittest.TestResult, method), status))
        self.execute(code)

    def _noting(self, original: Any, status: str) -> Any:
        def add(result: Any, test: Any, *details: Any) -> None:
            detail = details[0] if details else ""
            message = f"{detail[0].__name__}: {detail[1]}" if isinstance(detail, tuple) else str(detail)
            self.journal.note("test", id=test.id(), status=status, message=message[:2000])
            original(result, test, *details)

        return add
