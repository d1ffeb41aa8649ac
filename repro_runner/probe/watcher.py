"""Runs the program as `python program.py` would. A symptom's watcher extends this."""

from __future__ import annotations

import ast
import sys
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace

from repro_runner.probe.counters import mps_call
from repro_runner.probe.device import MPS_HOOK, GpuWitness, ToCpu
from repro_runner.probe.failures import CAUGHT_HOOK, CaughtErrors, MarkHandlers
from repro_runner.probe.journal import Journal
from repro_runner.probe.plan import Plan


class Watcher:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.plan, self.journal = plan, journal
        self.witness = GpuWitness(journal) if plan.device == "mps" else None
        self.hooks: dict[str, object] = {CAUGHT_HOOK: CaughtErrors(journal)}
        self._script = sys.modules["__main__"]  # stays alive while the program takes its name

    def compile(self, source: str, path: Path) -> CodeType:
        tree = ast.parse(source, str(path))
        if self.plan.device == "cpu":
            to_cpu = ToCpu()
            tree, self.hooks[MPS_HOOK] = to_cpu.visit(tree), SimpleNamespace(**to_cpu.stand_ins)
        tree = MarkHandlers().visit(self.rewrite(tree))
        return compile(ast.fix_missing_locations(tree), str(path), "exec", dont_inherit=True)

    def rewrite(self, tree: ast.Module) -> ast.Module:
        return tree

    def watch(self, code: CodeType) -> None:
        if self.witness:
            self.witness.look_after_each_call()
        self.execute(code)
        self.synchronize()  # an error in queued GPU work surfaces only here

    def execute(self, code: CodeType) -> dict[str, object]:
        module = sys.modules["__main__"] = ModuleType("__main__")
        namespace = vars(module)
        namespace.update(self.hooks, __file__=code.co_filename)
        try:
            exec(code, namespace)
        finally:
            if self.witness:
                self.witness.look(*namespace.values())
        return namespace

    def synchronize(self) -> None:
        if self.witness:
            mps_call("deviceSynchronize")()
            mps_call("synchronize")()  # its name in torch 2.0
