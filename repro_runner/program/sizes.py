"""Which of a program's numbers are tensor sizes, as opposed to loop counts, seeds and axes."""

import ast
import re
from collections.abc import Iterator

from repro_runner.program.bindings import bindings, called_name

# The positional arguments that are sizes, by the function's name.
SIZE_ARGUMENTS = {
    r"randn?|zeros|ones|empty|eye|randperm|arange|new_(zeros|ones|empty)|view|reshape|expand|repeat|Size": slice(None),
    r"full|new_full|(Batch|Instance)Norm\dd|(Layer|RMS)Norm|MultiheadAttention|Transformer\w*Layer": slice(1),
    r"Linear|Conv\w*\dd|Embedding(Bag)?|(LSTM|GRU|RNN)(Cell)?": slice(2),
    r"randint|linspace": slice(-1, None),
}
SIZE_KEYWORD = re.compile(r"size|shape|(in|out)_(features|channels)|(input|hidden)_size|embed(ding)?_dim|d_model")


def size_variables(tree: ast.Module) -> set[str]:
    """The names whose values reach a size, directly or through arithmetic and other names."""
    names = {name for size in _size_arguments(tree) for name in _operands(size)}
    bound = [binding for binding in bindings(tree) if binding.kind != "keyword"]
    while more := {name for b in bound if b.name in names for name in _operands(b.value)} - names:
        names |= more
    return names


def written_sizes(tree: ast.Module) -> list[ast.Constant]:
    """The sizes that have no name of their own: they stand in a call, or in a shape such as `dims = (4, 8)`."""
    shapes = [value for value in _values_of_size_variables(tree) if not isinstance(value, ast.Constant)]
    return list(dict.fromkeys(number for size in [*_size_arguments(tree), *shapes] for number in _numbers(size)))


def all_sizes(tree: ast.Module) -> list[ast.Constant]:
    named = [number for value in _values_of_size_variables(tree) for number in _numbers(value)]
    return list(dict.fromkeys(written_sizes(tree) + named))


def _values_of_size_variables(tree: ast.Module) -> list[ast.expr]:
    names = size_variables(tree)
    return [binding.value for binding in bindings(tree) if binding.name in names and binding.kind != "keyword"]


def _size_arguments(tree: ast.Module) -> Iterator[ast.expr]:
    for call in ast.walk(tree):
        if isinstance(call, ast.Call):
            for pattern, positions in SIZE_ARGUMENTS.items():
                if re.fullmatch(pattern, called_name(call)):
                    yield from call.args[positions]
            yield from (keyword.value for keyword in call.keywords if SIZE_KEYWORD.fullmatch(keyword.arg or ""))


def _numbers(node: ast.expr) -> Iterator[ast.Constant]:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield node
    elif isinstance(node, ast.Tuple | ast.List):
        for element in node.elts:
            yield from _numbers(element)


def _operands(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute):
        yield node.attr  # `self.width` and `Config.width` nearly always hold the `width` that they were given
    elif isinstance(node, ast.BinOp | ast.Tuple | ast.List | ast.Starred):
        for child in ast.iter_child_nodes(node):
            yield from _operands(child)
