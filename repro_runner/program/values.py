"""Give a program's own variables other values. The rest stays as written, on the same lines.

Two names serve programs that have no variable to vary: `size_32` is every 32 that is a size and has no name,
and `default_dtype` is torch's default dtype.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from repro_runner.program.bindings import DTYPES, FLOAT_DTYPES, Binding, bindings, dtype_of
from repro_runner.program.editing import ProgramText
from repro_runner.program.sizes import size_variables, written_sizes
from repro_runner.program.variation import Variation, parse_value, parse_variation

__all__ = ["Variation", "parse_variations", "suggest_variations", "with_values"]

DEFAULT_DTYPE = "default_dtype"
SUGGESTED_DTYPES = ("float32", "float16", "bfloat16")  # the floats that MPS has
MAX_SUGGESTED_SIZES = 4  # batch, channels, height and width


@dataclass(frozen=True)
class _Edit:
    node: ast.expr | ast.stmt
    text: str
    appends: bool = False


def parse_variations(program: str, texts: list[str]) -> list[Variation]:
    """Parse `--vary` flags, and check that the program has each variable. Raises ValueError."""
    variations = list(map(parse_variation, texts))
    names = [variation.name for variation in variations]
    for variation in variations:
        if names.count(variation.name) > 1:
            raise ValueError(f"{variation.name} is varied twice; list all of its values once")
        with_values(program, {variation.name: variation.values[0]})
    return variations


def with_values(program: str, values: Mapping[str, str]) -> str:
    """Each value is a literal or a dtype's name. Raises ValueError."""
    tree = _parsed(program)
    edits = [edit for name, value in values.items() for edit in _edits(tree, name, parse_value(value))]
    return _applied(program, edits)


def suggest_variations(program: str) -> list[Variation]:
    """The sizes and the dtype worth varying, one at a time. Empty when the program has neither."""
    tree = _parsed(program)
    bound, sizes = bindings(tree), size_variables(tree)
    numbers: dict[str, int] = {}
    for binding in bound:
        if binding.name in sizes and binding.kind != "keyword" and (size := _size(binding.value)):
            numbers.setdefault(binding.name, size)
    for size in sorted(filter(None, map(_size, written_sizes(tree))), reverse=True):
        numbers[f"size_{size}"] = size
    variations = [Variation(name, _around(size)) for name, size in numbers.items()][:MAX_SUGGESTED_SIZES]
    floats = [binding for binding in bound if _holds_float_dtype(binding)]
    dtypes = [binding.name for binding in sorted(floats, key=lambda binding: binding.kind == "keyword")]
    if variations and _torch_import(tree):
        dtypes.append(DEFAULT_DTYPE)
    return variations + [Variation(name, SUGGESTED_DTYPES) for name in dtypes[:1]]


def _around(size: int) -> tuple[str, ...]:
    """Kernels are chosen and tiled by powers of two, and have special cases for the smallest sizes."""
    power = min(2 ** size.bit_length(), 2 ** (size.bit_length() - 1), key=lambda power: abs(power - size))
    return tuple(map(str, sorted({1, 2, 3, size // 2, power - 1, power, power + 1, size} - {0})))


def _size(node: ast.expr) -> int | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def _holds_float_dtype(binding: Binding) -> bool:
    values = getattr(binding.value, "elts", []) if binding.kind == "loop" else [binding.value]
    return any(dtype_of(value) in FLOAT_DTYPES for value in values)


def _parsed(program: str) -> ast.Module:
    try:
        return ast.parse(program)
    except SyntaxError as error:
        raise ValueError(f"the program does not parse: line {error.lineno}: {error.msg}") from error


def _edits(tree: ast.Module, name: str, value: str) -> list[_Edit]:
    source = f"{_torch_name(tree)}.{value}" if value in DTYPES else value
    if places := _places([binding for binding in bindings(tree) if binding.name == name], value):
        return [
            _edit(place, repr(value) if _names_a_dtype(place.value) and value in DTYPES else source) for place in places
        ]
    if sizes := [size for size in written_sizes(tree) if name == f"size_{size.value!r}"]:
        return [_Edit(size, source) for size in sizes]
    if name == DEFAULT_DTYPE and (statement := _torch_import(tree)):
        return [_Edit(statement, f"; {_torch_name(tree)}.set_default_dtype({source})", appends=True)]
    raise ValueError(f"the program has no variable {name}; it has {', '.join(_names(tree))}")


def _places(named: list[Binding], value: str) -> list[Binding]:
    """Where the value comes from. `n = n * 2` and `f(n=n)` only pass it on, and are left alone."""
    own = [binding for binding in named if binding.kind != "keyword"]
    keywords = [binding for binding in named if binding.kind == "keyword" and binding.is_literal]
    if literal := [binding for binding in own if binding.is_literal]:
        return literal
    if own or not keywords:
        return sorted(named, key=lambda binding: (binding.kind == "keyword", binding.kind == "parameter"))[:1]
    # The `dtype=` of indices, or of a float64 reference, is another variable of the same name.
    first = next(filter(_holds_float_dtype, keywords), keywords[0]) if value in FLOAT_DTYPES else keywords[0]
    return [binding for binding in keywords if ast.dump(binding.value) == ast.dump(first.value)]


def _edit(place: Binding, source: str) -> _Edit:
    if place.shared_in:
        return _Edit(place.shared_in, f"; {place.name} = {source}", appends=True)
    return _Edit(place.value, f"[{source}]" if place.kind == "loop" else source)


def _names_a_dtype(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value in DTYPES


def _names(tree: ast.Module) -> list[str]:
    literal = sorted((b for b in bindings(tree) if b.is_literal), key=lambda binding: binding.kind == "keyword")
    sizes = [f"size_{size.value!r}" for size in written_sizes(tree)]
    names = [binding.name for binding in literal] + sizes + ([DEFAULT_DTYPE] if _torch_import(tree) else [])
    return list(dict.fromkeys(names)) or ["none"]


def _torch_import(tree: ast.Module) -> ast.stmt | None:
    for statement in tree.body:
        modules = [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []
        if any(name.split(".")[0] == "torch" for name in [*modules, getattr(statement, "module", None) or ""]):
            return statement
    return None


def _torch_name(tree: ast.Module) -> str:
    statement = _torch_import(tree)
    aliases = statement.names if isinstance(statement, ast.Import) else []
    return next((alias.asname or "torch" for alias in aliases if alias.name == "torch"), '__import__("torch")')


def _applied(program: str, edits: list[_Edit]) -> str:
    """A value that spanned several lines is replaced by one that does, so that no line number changes."""
    text = ProgramText(program)
    replacements = []
    for edit in edits:
        start, end = text.span(edit.node)
        if edit.appends:
            start = end
        line_breaks = "\n" * text.data.count(b"\n", start, end)
        replacements.append(((start, end), f"({edit.text}{line_breaks})" if line_breaks else edit.text))
    replacements.sort()
    for (earlier, _), (later, _) in pairwise(replacements):
        if earlier[1] > later[0]:
            raise ValueError("two of the variables are the same value in the program; vary one of them")
    return text.replaced(replacements)
