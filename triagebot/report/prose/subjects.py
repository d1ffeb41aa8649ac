"""The torch functions, modules and operators that a report's words name."""

import ast
import re

from triagebot.report.patterns import pattern
from triagebot.report.python.source import Source, string

_QUALIFIED = pattern(
    r"\b(?:torch|nn|F|Tensor)(?:\.[A-Za-z_]\w{0,60}){1,4}|\baten::\w{1,60}", "torch.linalg.qr", "pytorch.org"
)
_NOT_OPERATIONS = pattern(
    r"^(?:torch|nn|f|functional|mps|cpu|cuda|device|dtype|tensor|print|range|len|to|backends|time|item|format|main"
    r"|process|collect|append|module|autograd|utils|no_grad|shape|size|grad|bool|long|half|out|org|py|contiguous"
    r"|is_available|is_built|manual_seed|empty_cache|synchronize|__version__|\w*memory\w*"
    r"|(?:b?float|u?int|complex)\d*)$",
    "float16",
    "float_power",
)
_EVERYDAY = {"all", "any", "where", "full", "empty", "ones", "zeros", "equal", "step", "eval", "train", "apply"}
_EVERYDAY |= {"data", "mean", "values", "list", "view"}
_MOST = 20


def words(text: str) -> frozenset[str]:
    """In the form of `Source.identifiers`."""
    found = {word.lower() for word in re.findall(r"[A-Za-z_]\w{2,60}", text)}
    kept = (word for word in found if not _NOT_OPERATIONS.fullmatch(word) and word not in _EVERYDAY)
    return frozenset(word.replace("_", "") for word in kept)


def read_subjects(said: list[str], source: Source) -> list[str]:
    """A plain word counts only if the code calls something of that name that it does not itself define."""
    called = _called(source)
    subjects = []
    for text in said:
        marked = " ".join(re.findall(r"`[^`]*+`|\w{1,60}\(", text))
        subjects += [re.split(r"[.:]", found[0])[-1].lower() for found in _QUALIFIED.finditer(text)]
        for word in re.findall(r"[A-Za-z_]\w{1,60}", text):
            name = called.get(word.lower().replace("_", ""))
            if name and (name not in _EVERYDAY or word in marked or text is said[0]):
                subjects.append(name)
    return [name for name in dict.fromkeys(subjects) if not _NOT_OPERATIONS.fullmatch(name)][:_MOST]


def is_called(subject: str, source: Source) -> bool:
    return subject.replace("_", "") in _called(source)


def _called(source: Source) -> dict[str, str]:
    own = {node.name for node in source.nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    names = [name.rpartition(".")[2] for name, _ in source.calls if "." in name or name in source.imports]
    names += [name for node in source.all(ast.Constant) for name in re.findall(r"\.(\w++)\(", string(node) or "")]
    called = {name.lower().replace("_", ""): name.lower() for name in names if name not in own}
    if any(isinstance(node, ast.MatMult) for node in source.nodes):
        called["matmul"] = "matmul"
    if "scaleddotproductattention" in called:
        called["sdpa"] = called["scaleddotproductattention"]
    return called
