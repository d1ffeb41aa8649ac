"""Imports that the reporter left out, and ones that the code does not use."""

import ast
import sys
from collections.abc import Mapping

from triagebot.report.python.source import Source, bindings

Repaired = tuple[Source, list[str]]

_FROM = {
    "torch": "nn optim Tensor tensor autocast einsum linalg mps",
    "torch.nn": "Module Parameter Sequential Linear Conv1d Conv2d Conv3d ReLU LSTM GRU LayerNorm Embedding",
    "torch.optim": "SGD Adam AdamW",
    "torch.autograd": "Variable Function gradcheck",
    "torch.testing": "assert_close make_tensor",
    "torch.nn.functional": "scaled_dot_product_attention",
    "torch.nn.utils.rnn": "pad_sequence pack_padded_sequence pad_packed_sequence",
    "torch.utils.data": "DataLoader Dataset TensorDataset",
    "torch.utils.benchmark": "Timer",
    "torch.profiler": "ProfilerActivity record_function",
    "typing": "Any Callable Dict Iterable List Optional Sequence Tuple Union",
    "collections": "OrderedDict defaultdict",
    "copy": "deepcopy",
    "math": "inf nan",
    "dataclasses": "dataclass",
    "functools": "partial",
    "pathlib": "Path",
    "time": "perf_counter sleep",
    "tqdm": "tqdm trange",
}
_MODULES = (
    "torch numpy psutil torchvision argparse contextlib copy functools gc itertools json logging math os platform "
    "random re resource statistics sys threading time timeit traceback unittest warnings"
)
_USUAL = {
    **{name: f"from {module} import {name}" for module, names in _FROM.items() for name in names.split()},
    **{module: f"import {module}" for module in _MODULES.split()},
    "F": "import torch.nn.functional as F",
    "np": "import numpy as np",
    "display": "from builtins import print as display",
    "th": "import torch as th",
    "plt": "import matplotlib.pyplot as plt",
}


def is_importable(name: str) -> bool:
    return name in _USUAL


def import_statements(source: Source) -> dict[str, str]:
    """For each imported name, a statement that imports it alone."""
    statements = {}
    for node in source.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
            for (name, _), alias in zip(bindings(node), node.names, strict=True):
                statements[name] = f"{prefix}import {ast.unparse(alias)}"
    return statements


def add_imports(source: Source, elsewhere: Mapping[str, str]) -> Repaired:
    """`elsewhere` holds the imports of the report's other blocks, which come before the usual meaning of a name."""
    called = {name for name, _ in source.calls}
    owners = {node.value.id for node in source.all(ast.Attribute) if isinstance(node.value, ast.Name)}
    added = [
        statement
        for name in source.undefined
        if (statement := elsewhere.get(name) or _usual(name, name in called, name in owners))
    ]
    added.sort(
        key=lambda statement: (statement.split()[1] not in sys.stdlib_module_names, statement[0] == "f", statement)
    )
    mended = with_preamble(source, added) if added else None
    return (mended, [f"Added the missing import: {statement}." for statement in added]) if mended else (source, [])


def _usual(name: str, is_called: bool, has_attributes: bool) -> str | None:
    if name in ("time", "timeit", "copy") and is_called:
        return f"from {name} import {name}"
    if name == "tensor" and (has_attributes or not is_called):
        return None  # a variable
    return None if name == "mps" and not has_attributes else _USUAL.get(name)


def with_preamble(source: Source, statements: list[str]) -> Source | None:
    future = [node for node in source.tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    lines, at = source.text.split("\n"), (future[-1].end_lineno or 0) if future else 0
    gap = [] if source.text.startswith(("import ", "from ", "\n")) else [""]
    return Source.of("\n".join([*lines[:at], *statements, *gap, *lines[at:]]))


def is_third_party(module: str) -> bool:
    return module not in sys.stdlib_module_names and module not in ("torch", "numpy", "functorch", "torchgen")


def drop_unused_imports(source: Source) -> Repaired:
    """Each would otherwise be a package to install."""
    unused = [
        node
        for node in source.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom) and all(_is_idle(source, *each) for each in bindings(node))
    ]
    mended = source.edited((node, "") for node in unused) if unused else None
    return (mended, [f"Dropped the unused import: {ast.unparse(node)}." for node in unused]) if mended else (source, [])


def _is_idle(source: Source, name: str, path: str) -> bool:
    if name.endswith("*"):
        return False
    return is_third_party(path.split(".")[0]) and name not in source.loaded
