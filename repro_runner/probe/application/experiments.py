"""The experiments that the runner can order in a running application, and the proof of its suspects elsewhere."""

from __future__ import annotations

import os
import pickle
import site
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any

from repro_runner.probe.application.gauge import Gauge
from repro_runner.probe.application.variables import OwnFiles, growing_variables, weigh
from repro_runner.probe.backends import Backend
from repro_runner.probe.leaks.allocations import Allocations
from repro_runner.probe.leaks.causes import CauseFinder, OutOfTimeForReplays
from repro_runner.probe.leaks.one_pass import OpPass
from repro_runner.probe.leaks.tally import Tally
from repro_runner.probe.watcher import Watcher

SUSPECTS_FILE = "suspects.pickle"
WEIGHINGS = 4
COLD_SHARE = 1 / 16  # of the pass; in it, every shape is new to us
NOMINAL_STEPS = 8  # of the pass, so that a wait counts as the application's habit once it has come four times
TORCH_READS = ("PYTORCH_", "TORCH_", "CUDA_", "OMP_", "MKL_", "MALLOC_", "LD_", "DYLD_")


class Experiments:
    """Each lets the application work for so many `calls` or `seconds`, leaves it paused, and returns its facts."""

    def __init__(self, gauge: Gauge, backend: Backend, own: OwnFiles, folder: Path) -> None:
        self._gauge, self._backend, self._own, self._folder = gauge, backend, own, folder

    def weigh_variables(self, calls: int, seconds: float) -> dict[str, Any]:
        self._gauge.let_it_work(1, seconds / WEIGHINGS)
        weighings, began = [weigh(self._own)], self._gauge.calls
        while len(weighings) < WEIGHINGS:
            self._gauge.let_it_work(calls / WEIGHINGS, seconds / WEIGHINGS)
            weighings.append(weigh(self._own))
        return {"variables": growing_variables(weighings, max(self._gauge.calls - began, 1))}

    def find_suspects(self, calls: int, seconds: float) -> dict[str, Any]:
        """Makes the one pass over the ops, and saves its suspects with how often each comes in a torch call."""
        gauge, tally, began = self._gauge, Tally(), self._gauge.calls
        one_pass = OpPass(self._backend.name, lambda: tally, self._own.has)
        with one_pass.watching():
            gauge.around_each_call = one_pass.watching_thread
            gauge.let_it_work(calls * COLD_SHARE, seconds * COLD_SHARE)
            tally.is_warm = True
            gauge.let_it_work(calls, seconds)
            gauge.around_each_call = None  # for the threads that are not paused
        scale = NOMINAL_STEPS / max(gauge.calls - began, 1)
        suspects = tally.suspects(NOMINAL_STEPS)
        suspects = [replace(each, calls_per_iteration=each.calls_per_iteration * scale) for each in suspects]
        (self._folder / SUSPECTS_FILE).write_bytes(pickle.dumps(suspects))
        return {"environment": environment_of_torch()}

    def wait_often(self, calls: int, seconds: float, wait: str | None) -> dict[str, Any]:
        """The working threads make the calls, since MPS does not take them from any other."""
        self._gauge.before_each_sample = getattr(self._backend, wait) if wait else None
        self._gauge.let_it_work(calls, seconds)
        return {}

    def track_allocations(self, calls: int, seconds: float, rate: float, memray: str | None) -> dict[str, Any]:
        sys.path += filter(None, [memray])  # last, so the application's own packages win
        allocations, began = Allocations(self._folder), self._gauge.calls
        allocations.start()
        self._gauge.let_it_work(calls, seconds)
        return allocations.stop(self._gauge.calls - began, rate)


def environment_of_torch() -> dict[str, str]:
    """Returns the variables with which a process in another folder gets this torch, as the application set it up."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(TORCH_READS)}
    variables["PYTHONUSERBASE"] = site.getuserbase()
    packages = Path(sys.modules["torch"].__file__ or "").parents[1]
    if "PYTHONPATH" in os.environ:
        variables["PYTHONPATH"] = str(packages)
    return variables


class SuspectsWatcher(Watcher):
    """Proves an application's suspects in a fresh process. Its task gives the `rates` by counter."""

    def watch(self, code: CodeType) -> None:
        suspects = pickle.loads(Path(self.journal.folder or "", SUSPECTS_FILE).read_bytes())
        finder = CauseFinder(self.plan.device, self.plan.task["rates"], self.plan.seconds)
        with suppress(OutOfTimeForReplays):
            for leak in finder.leaks_among(suspects):
                self.journal.note_call(**leak.as_fields(), message=leak.line)
