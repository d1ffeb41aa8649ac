"""How a program shows a wrong result to the person who runs it. A smaller program has to go on doing so."""

import ast
from typing import Literal

from repro_runner.judge.statements import checks_itself
from repro_runner.program.bindings import called_name

CheckPart = Literal["assertion", "comparison", "printed value"]
COMPARING_CALLS = ("allclose", "isclose", "equal", "array_equal", "isnan", "isinf", "isfinite", "dist")


def parts_of_its_check(program: str) -> set[CheckPart]:
    """An assertion is a whole check. A program without one prints a value, which may come from a comparison."""
    if checks_itself(program):
        return {"assertion"}
    nodes = list(ast.walk(ast.parse(program)))
    parts: set[CheckPart] = set()
    if any(map(_prints_a_value, nodes)):
        parts.add("printed value")
    if any(map(_compares_tensors, nodes)):
        parts.add("comparison")
    return parts


def _prints_a_value(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or called_name(node) != "print":
        return False
    return any(isinstance(part, ast.Name) for argument in node.args for part in ast.walk(argument))


def _compares_tensors(node: ast.AST) -> bool:
    """Such as `torch.allclose(a, b)` or `(a - b).abs()`."""
    if not isinstance(node, ast.Call):
        return False
    if called_name(node) in ("abs", "norm"):
        return any(isinstance(part, ast.Sub) for part in ast.walk(node))
    return called_name(node) in COMPARING_CALLS
