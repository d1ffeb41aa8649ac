"""The places where a program gives a value to a name."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

FLOAT_DTYPES = {"float16", "bfloat16", "float32", "float64", "half", "float", "double"}
DTYPES = FLOAT_DTYPES | {
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "short", "int", "long"),
    *("complex32", "complex64", "complex128", "chalf", "cfloat", "cdouble", "float8_e4m3fn", "float8_e5m2"),
}

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Binding:
    name: str
    kind: Literal["assignment", "loop", "parameter", "keyword"]
    value: ast.expr
    """For a loop, the literal list of values."""
    shared_in: ast.stmt | None = None
    """The assignment, when `value` is not this name's alone, as in `H = W = 32` or `N, C = shape`."""

    @property
    def is_literal(self) -> bool:
        return is_literal(self.value)


def bindings(tree: ast.Module) -> list[Binding]:
    """In source order. A keyword argument of the program's own function counts as that function's parameter."""
    parameters = _positional_parameters(tree)
    found = [binding for node in ast.walk(tree) for binding in _bindings_of(node, parameters)]
    return sorted(found, key=lambda binding: (binding.value.lineno, binding.value.col_offset))


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or str(getattr(call.func, "id", ""))


def dtype_of(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.attr in DTYPES:
        return None if node.value.id in ("np", "numpy", "self") else node.attr
    return None


def is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple | ast.List):
        return all(map(is_literal, node.elts))
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant)
    return isinstance(node, ast.Constant) or dtype_of(node) is not None


def _bindings_of(node: ast.AST, parameters: dict[str, list[str]]) -> Iterator[Binding]:
    match node:
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                yield from _unpacked(target, value, node, shared=len(targets) > 1)
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            yield Binding(name, "assignment", value)
        case ast.For(target=ast.Name(id=name), iter=ast.List() | ast.Tuple() as values):
            yield Binding(name, "loop", values)
        case ast.arguments():
            named = [*reversed(node.posonlyargs + node.args)]
            defaults = [
                *zip(named, reversed(node.defaults), strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            yield from (Binding(arg.arg, "parameter", value) for arg, value in defaults if value)
        case ast.Call():
            yield from _passed(node, parameters.get(called_name(node)))


def _unpacked(target: ast.expr, value: ast.expr, statement: ast.stmt, shared: bool) -> Iterator[Binding]:
    if isinstance(target, ast.Name):
        yield Binding(target.id, "assignment", value, statement if shared else None)
    elif isinstance(target, ast.Tuple | ast.List):
        parts = value.elts if isinstance(value, ast.Tuple | ast.List) else []
        pairs_up = len(parts) == len(target.elts) and not any(isinstance(n, ast.Starred) for n in parts + target.elts)
        for index, element in enumerate(target.elts):
            yield from _unpacked(element, parts[index] if pairs_up else value, statement, shared or not pairs_up)


def _passed(call: ast.Call, parameters: list[str] | None) -> Iterator[Binding]:
    for name, value in zip(parameters or [], call.args, strict=False):
        if isinstance(value, ast.Starred):
            break
        yield Binding(name, "parameter", value)
    for keyword in call.keywords:
        if keyword.arg:
            yield Binding(keyword.arg, "keyword" if parameters is None else "parameter", keyword.value)


def _positional_parameters(tree: ast.Module) -> dict[str, list[str]]:
    """By the name that the program's own functions and classes are called by."""
    found = {}
    for owner in ast.walk(tree):
        for node in ast.iter_child_nodes(owner):
            if isinstance(node, Function):
                names = [arg.arg for arg in node.args.posonlyargs + node.args.args]
                if not isinstance(owner, ast.ClassDef):
                    found[node.name] = names
                elif node.name == "__init__":
                    found[owner.name] = names[1:]
    return found
