"""Leaks, out-of-memory ends and high usage."""

from repro_runner.judge.symptoms.leak.examiner import LeakExaminer
from repro_runner.scripts import Probe

__all__ = ["LeakExaminer"]


EXAMINER = LeakExaminer
PROBE = Probe("memory.watcher", "MemoryWatcher")
