"""Leaks, out-of-memory ends and high usage."""

from repro_runner.judge.symptoms.leak.examiner import LeakExaminer
from repro_runner.probe.memory.watcher import MemoryWatcher

__all__ = ["LeakExaminer"]


EXAMINER = LeakExaminer
PROBE = MemoryWatcher
