"""Checks the calls that follow a refused one: each statement that raises is noted, and the program goes on."""

from __future__ import annotations

import ast
from typing import Any

from repro_runner.probe.failures import placed
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.values import checking_values
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher


def expects_an_error(block: ast.Try | ast.With) -> bool:
    """Such a block has to see its error, or else it concludes that none was raised."""
    if isinstance(block, ast.Try):
        return bool(block.handlers)
    return "raises" in " ".join(ast.dump(item.context_expr) for item in block.items).lower()


class GuardStatements(ast.NodeTransformer):
    def guarded(self, statement: ast.stmt) -> Any:
        guard: Any = placed("try: pass\nexcept Exception: pass", statement)
        guard.body = [statement]
        return guard

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Try, ast.With)) and expects_an_error(node):
            return self.guarded(node)
        works = isinstance(node, (ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Assert))
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        return self.guarded(node) if works and not is_docstring else self.generic_visit(node)  # type: ignore[arg-type]


def carrying_on(plan: Plan, journal: Journal) -> Watcher:
    watcher = checking_values(plan, journal)
    watcher.edits.append(GuardStatements().visit)
    return watcher
