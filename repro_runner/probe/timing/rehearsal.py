"""Slowness: runs the program briefly before it is timed, since MPS compiles each graph on its first use."""

from __future__ import annotations

import ast
import contextlib
import gc
import os
import sys
from pathlib import Path
from typing import Iterator

from repro_runner.probe.failures import CAUGHT_HOOK
from repro_runner.probe.first_iterations import FirstIterations, shortened_timeit
from repro_runner.probe.loops import LOOP_HOOK
from repro_runner.probe.watcher import Watcher

REHEARSED_ITERATIONS = 16  # enough for a list of sizes or dtypes, and too few to hide a cost that each new shape brings
REHEARSAL_SHARE = 20  # after this fraction of the time budget, loops end early
STDOUT = 1


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """At the descriptor, since a logger that the program sets up outlives the rehearsal."""
    kept, nowhere = os.dup(STDOUT), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, STDOUT)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, STDOUT)
        os.close(kept)
        os.close(nowhere)


@contextlib.contextmanager
def torch_settings_restored() -> Iterator[None]:
    """A program may time one side, change a setting, and time the other."""
    import torch

    settings = [
        *(("is_grad_enabled", "set_grad_enabled"), ("get_num_threads", "set_num_threads")),
        *(("get_default_dtype", "set_default_dtype"), ("get_float32_matmul_precision", "set_float32_matmul_precision")),
        ("are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    ]
    before = [(get, put, getattr(torch, get)()) for get, put in settings if hasattr(torch, get)]
    try:
        yield
    finally:
        for get, put, value in before:
            if getattr(torch, get)() != value:
                getattr(torch, put)(value)
        if hasattr(torch, "set_default_device"):
            torch.set_default_device(None)


class Rehearsal(Watcher):
    """It has a namespace of its own. Whatever goes wrong here is left for the timed run to report."""

    def rewrite(self, tree: ast.Module) -> ast.Module:
        self.hooks[LOOP_HOOK] = FirstIterations(tree, REHEARSED_ITERATIONS, self.plan.seconds / REHEARSAL_SHARE)
        self.hooks[CAUGHT_HOOK] = lambda: None
        return tree

    def warm_up(self, source: str, path: Path) -> None:
        self._has_exited = True
        with shortened_timeit(most=1), silenced(), torch_settings_restored(), contextlib.suppress(
            Exception, SystemExit
        ):
            self.execute(self.compile(source, path))
        if self._module:
            vars(self._module).clear()
        gc.collect()
        self.journal.note("warmed_up")
