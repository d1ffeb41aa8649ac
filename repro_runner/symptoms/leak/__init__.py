"""Leaks, out-of-memory ends and high usage."""

from repro_runner.scripts import Probe
from repro_runner.symptoms.leak.examiner import LeakExaminer

__all__ = ["LeakExaminer"]


EXAMINER = LeakExaminer
PROBE = Probe("memory", "MemoryWatcher")
