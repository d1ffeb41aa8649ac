"""Imports that the reporter left out, and ones that the code does not use."""

import ast
import copy
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from triagebot.report.python.source import Edit, Source, bindings, dotted

Repaired = tuple[Source, list[str]]

_FROM = {
    "torch": "nn optim Tensor tensor autocast linalg mps",
    "torch.nn": "Module",
    "torch.optim": "SGD Adam AdamW",
    "torch.autograd": "Variable Function gradcheck",
    "torch.export": "Dim",
    "torch.testing._internal.common_utils": "TestCase",
    "torch.testing": "assert_close make_tensor",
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
    "torch numpy scipy psutil torchvision argparse contextlib copy functools gc itertools json logging math os "
    "platform random re resource statistics sys threading time timeit traceback unittest warnings"
)
_DTYPES = {"float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "complex64"}
_USUAL = {
    **{name: f"from {module} import {name}" for module, names in _FROM.items() for name in names.split()},
    **{module: f"import {module}" for module in _MODULES.split()},
    "F": "import torch.nn.functional as F",
    "np": "import numpy as np",
    "display": "from builtins import print as display",
    "th": "import torch as th",
    "plt": "import matplotlib.pyplot as plt",
}


def applied(source: Source, edits: Sequence[Edit], *repairs: str) -> Repaired:
    """Apply the edits. The source stays as it was if there are none, or if the result does not compile."""
    mended = source.edited(edits) if edits else None
    return (mended, list(repairs)) if mended else (source, [])


def names_from(source: Source, *modules: str) -> set[str]:
    prefixes = tuple(f"{module}." for module in modules)
    return {name for name, path in source.imports.items() if f"{path}.".startswith(prefixes)}


def without_imports(source: Source, names: set[str]) -> list[Edit]:
    edits: list[Edit] = []
    for node in source.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            kept = copy.copy(node)
            kept.names = [
                alias for alias, bound in zip(node.names, bindings(node), strict=True) if bound[0] not in names
            ]
            if kept.names != node.names:
                edits.append((node, ast.unparse(kept) if kept.names else ""))
    return edits


def is_importable(name: str) -> bool:
    return name in _USUAL


def import_statements(source: Source) -> dict[str, str]:
    """Write, for each imported name, a statement that imports it alone."""
    statements = {}
    for node in source.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
            for (name, _), alias in zip(bindings(node), node.names, strict=True):
                statements[name] = f"{prefix}import {ast.unparse(alias)}"
    return statements


def add_imports(source: Source, elsewhere: Mapping[str, str]) -> Repaired:
    """Add the missing imports. Those of the report's other blocks, in `elsewhere`, come before the usual ones."""
    found = [elsewhere.get(name) or usual_import(name, source) for name in source.undefined]
    added = sorted(filter(None, found), key=_import_order)
    mended = with_preamble(source, added) if added else None
    if not mended:
        return source, []
    return mended, [f"Added the missing import: {statement}." for statement in added]


def _import_order(statement: str) -> tuple[bool, bool, str]:
    return statement.split()[1] not in sys.stdlib_module_names, statement.startswith("from"), statement


def usual_import(name: str, source: Source) -> str | None:
    """Guess the import that a name lacks from how the code uses it. Return None for a name of the reporter's own."""
    call = source.called.get(name)
    if name in ("time", "timeit", "copy") and call:
        return f"from {name} import {name}"
    if name == "grad" and call:  # one takes a function, and the other outputs and inputs
        takes_tensors = len(call.args) > 1 or any(each.arg == "inputs" for each in call.keywords)
        return "from torch.autograd import grad" if takes_tensors else "from torch.func import grad"
    if name in ("tensor", "mps"):  # a variable, unless it is called, or used as a module
        is_a_module = any(dotted(node.value) == name for node in source.all(ast.Attribute))
        is_imported = is_a_module if name == "mps" else call and not is_a_module
        return _USUAL[name] if is_imported else None
    if name in _USUAL:
        return _USUAL[name]
    if name in _DTYPES:
        return f"from torch import {name}"
    module = _torch_modules().get(name)
    if not module or not call:
        return None
    # `linear(x)` is a layer of the reporter's, since torch's function of that name takes weights too.
    needs_weights = name.startswith(("conv", "linear", "embedding")) or name.endswith(("_norm", "pool1d", "pool2d"))
    if needs_weights and len(call.args) + len(call.keywords) < 2:
        return None
    return f"from {module} import {name}"


@cache
def _torch_modules() -> dict[str, str]:
    """Map each public function and layer of torch to its module. The file has a paragraph for each module."""
    paragraphs = files(__package__).joinpath("torch_names.txt").read_text("ascii").split("\n\n")
    modules: dict[str, str] = {}
    for module, *names in map(str.split, paragraphs):
        modules |= dict.fromkeys(names, module.rstrip(":"))
    return modules


def with_preamble(source: Source, statements: list[str]) -> Source | None:
    future = [node for node in source.tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    lines, at = source.text.split("\n"), (future[-1].end_lineno or 0) if future else 0
    gap = [] if source.text.startswith(("import ", "from ", "\n")) else [""]
    return Source.of("\n".join([*lines[:at], *statements, *gap, *lines[at:]]))


def is_third_party(module: str) -> bool:
    return module not in sys.stdlib_module_names and module not in ("torch", "numpy", "functorch", "torchgen")


def drop_unused_imports(source: Source) -> Repaired:
    """Drop the unused imports of third parties, each of which would be a package to install."""
    foreign = names_from(source, *filter(is_third_party, source.modules))
    idle = {name for name in foreign - source.loaded if not name.endswith("*")}
    edits = [(node, text) for node, text in without_imports(source, idle) if node.col_offset == 0]
    repairs = [f"Dropped the unused {'part of' if text else 'import'}: {ast.unparse(node)}." for node, text in edits]
    return applied(source, edits, *repairs)
