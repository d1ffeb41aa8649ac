"""Where a program names the ops that are under suspicion."""

import ast
from collections.abc import Collection

from repro_runner.program.bindings import called_name


def plain_name(name: str) -> str:
    """What `aten::avg_pool2d_backward`, `F.avg_pool2d` and `nn.AvgPool2d` have in common: `avgpool2d`."""
    last = name.replace("::", ".").rpartition(".")[2].lower()
    return last.removesuffix("_backward").removeprefix("native_").replace("_", "")


def named_in(node: ast.AST, suspects: Collection[str]) -> set[str]:
    """The plain names of the suspects that this code calls. An op that it reaches by another name is not found."""
    called = {plain_name(called_name(call)) for call in ast.walk(node) if isinstance(call, ast.Call)}
    return called & set(map(plain_name, suspects))
