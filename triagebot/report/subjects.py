"""The torch functions, modules and operators that a report's words name."""

import ast
import re

from triagebot.report.source import Source

_QUALIFIED = re.compile(
    r"(?:\b(?:torch|nn|F|Tensor|linalg|functional)(?:\.\w{1,60}){0,4}?\.|\baten::)(?P<name>\w{1,60})(?!\.[A-Za-z_]{2,}(?<!out)\b(?<=[a-z]))\b"
)
_NOT_OPERATIONS = frozenset(
    ["torch", "nn", "f", "functional", "mps", "cpu", "cuda", "device", "dtype", "tensor", "print", "range", "len", "to", "backends", "is_available", "manual_seed", "empty_cache", "synchronize", "current_allocated_memory", "driver_allocated_memory", "__version__", "time", "item", "format", "main", "process", "collect", "append", "module", "autograd", "utils", "no_grad", "shape", "size", "grad", "float", "int", "bool", "long", "half", "out", "org", "py", "float16", "float32", "float64", "bfloat16", "int8", "int16", "int32", "int64", "uint8", "complex64", "contiguous"]
)
_EVERYDAY = frozenset(["all", "any", "where", "full", "empty", "ones", "zeros", "equal", "step", "eval", "train", "apply", "data", "mean", "values", "list"])
_MOST = 20


def words(text: str) -> frozenset[str]:
    """In the form of `Source.identifiers`."""
    found = {word.lower() for word in re.findall(r"[A-Za-z_]\w{2,60}", text)}
    return frozenset(word.replace("_", "") for word in found - _NOT_OPERATIONS - _EVERYDAY)


def read_subjects(title: str, sentences: list[str], source: Source | None) -> list[str]:
    """A plain word counts only if the code calls something of that name that it does not itself define."""
    called = _called(source) if source else {}
    subjects = []
    for text in [title, *sentences[:300]]:
        marked = " ".join(re.findall(r"`[^`]*`|[\w.]+\(", text))
        subjects += [found["name"].lower() for found in _QUALIFIED.finditer(text)]
        for word in re.findall(r"[A-Za-z_]\w{1,60}", text):
            name = called.get(word.lower().replace("_", ""))
            if name and (name not in _EVERYDAY or word in marked):
                subjects.append(name)
    return [name for name in dict.fromkeys(subjects) if name not in _NOT_OPERATIONS][:_MOST]


def _called(source: Source) -> dict[str, str]:
    own = {node.name for node in source.nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    names = [name.rpartition(".")[2] for name, _ in source.calls if "." in name or name in source.imports]
    called = {name.lower().replace("_", ""): name.lower() for name in names if name not in own}
    if any(isinstance(node, ast.MatMult) for node in source.nodes):
        called["matmul"] = "matmul"
    if "scaleddotproductattention" in called:
        called["sdpa"] = called["scaleddotproductattention"]
    return called
