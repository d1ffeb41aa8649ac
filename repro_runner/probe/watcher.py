"""Runs the program as `python program.py` would.

Each way of watching it is a subclass. An experiment is a function that makes a watcher and plugs something into it.
"""

from __future__ import annotations

import ast
import sys
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Callable, ContextManager

from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.device import MOVED_HOOK, GpuWitness, ToDevice
from repro_runner.probe.failures import CAUGHT_HOOK, CaughtErrors, MarkHandlers, describe_exit
from repro_runner.probe.journal import Journal
from repro_runner.probe.plan import Plan


class Watcher:
    skips_teardown = False
    """Other trials show whether the program crashes at its exit, so this one need not wait for that."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.plan, self.journal = plan, journal
        self.backend = BACKENDS[plan.device]
        self.witness = GpuWitness(journal) if self.backend.is_gpu else None
        self.hooks: dict[str, object] = {CAUGHT_HOOK: CaughtErrors(journal)}
        self.edits: list[Callable[[ast.Module], object]] = []
        """For an experiment: each changes the program's tree in place, after the watcher's own `rewrite`."""
        self.surroundings: list[Callable[[], ContextManager[object]]] = []
        """For an experiment: each run of the program happens inside these, the first outermost."""
        self.source = ""
        self._script = sys.modules["__main__"]  # stays alive while the program takes its name
        self._module: ModuleType | None = None
        self._has_exited = False

    def compile(self, source: str, path: Path) -> CodeType:
        self.source = source
        tree = ast.parse(source, str(path))
        mover = ToDevice(self.backend)
        if mover.leaving:
            tree, self.hooks[MOVED_HOOK] = mover.visit(tree), SimpleNamespace(**mover.stand_ins)
        tree = self.rewrite(tree)
        for edit in self.edits:
            edit(tree)
        tree = MarkHandlers().visit(tree)
        return compile(ast.fix_missing_locations(tree), str(path), "exec", dont_inherit=True)

    def rewrite(self, tree: ast.Module) -> ast.Module:
        return tree

    def watch(self, code: CodeType) -> None:
        if self.witness:
            self.witness.observe_each_call()
        self.execute(code)
        self.synchronize()  # an error in queued GPU work surfaces only here

    def execute(self, code: CodeType) -> None:
        """A second call runs in the namespace that the first one left."""
        with ExitStack() as stack:
            for surrounding in self.surroundings:
                stack.enter_context(surrounding())
            self._execute(code)

    def _execute(self, code: CodeType) -> None:
        if self._module is None:
            self._module = sys.modules["__main__"] = ModuleType("__main__")
        namespace = vars(self._module)
        namespace.update(self.hooks, __file__=code.co_filename)
        try:
            exec(code, namespace)
        except SystemExit as ending:
            if ending.code:
                raise
            if not self._has_exited:  # the runner decides whether it left early
                self._has_exited = True
                self.journal.note("exit", status=0, **describe_exit(ending))
        finally:
            if self.witness:
                self.witness.observe(*namespace.values())

    def synchronize(self) -> None:
        self.backend.synchronize()


Probe = Callable[[Plan, Journal], Watcher]
"""A watcher's class, or an experiment's function. A trial's process imports it by its module and name."""
