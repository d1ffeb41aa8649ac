"""An experiment on a leak: waits for the GPU after each iteration, and samples memory as before."""

from __future__ import annotations

from repro_runner.probe.loops import Site
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.memory.watcher import MemoryWatcher


class SynchronizingWatcher(MemoryWatcher):
    wait = "synchronize"

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        run = super()._begin(site, length)
        run.relief = (self.wait,)
        return run


class CacheEmptyingWatcher(SynchronizingWatcher):
    wait = "empty_cache"
