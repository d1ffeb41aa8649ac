"""Putting the code of an MPS report on MPS, where as written it would never get there."""

import ast
from collections.abc import Iterator

from triagebot.report.patterns import phrase
from triagebot.report.python.source import Edit, Source, callee, dotted, keyword, string
from triagebot.report.repairs.imports import Repaired, applied, is_third_party

_DEVICE_NAME = phrase(
    r"^(?!.*(?:cpu|ref))(?:\w{0,40}_)?(?:device|dev|dvc|backend|accelerator)(?:_(?:name|type|str|mps))?$",
    "torch_device",
    "ref_device",
)
_ON_MPS = {
    "torch.cuda.synchronize": "torch.mps.synchronize()",
    "torch.cuda.empty_cache": "torch.mps.empty_cache()",
    "torch.cuda.memory_allocated": "torch.mps.current_allocated_memory()",
    "torch.cuda.memory_reserved": "torch.mps.driver_allocated_memory()",
}


def is_device_name(name: str) -> bool:
    return bool(_DEVICE_NAME.match(name))


def can_define(name: str) -> bool:
    return is_device_name(name) or name in ("mps", "cpu", "cpu_device")


def uses_mps(source: Source) -> bool:
    """Whether the code names MPS as a device, and does not only compare with it, print it or list it as a choice."""
    if "mps" not in source.text:
        return "currentaccelerator" in source.identifiers
    mentions: set[ast.expr | None] = {node for node in source.all(ast.Constant) if _names_mps(string(node) or "")}
    for compare in source.all(ast.Compare):
        for side in (compare.left, *compare.comparators):
            mentions -= {side, *getattr(side, "elts", [])}
    for name, call in source.calls:
        if name == "print" or name.endswith(("add_argument", "attr")):
            mentions -= {*call.args, *getattr(keyword(call, "choices"), "elts", []), keyword(call, "help")}
    return bool(mentions - {node.value for node in source.all(ast.Expr)})


def only_offers_mps(source: Source) -> bool:
    """Whether the code names MPS only in a ladder, which takes whatever device the machine has."""
    ladders = [node for node in source.nodes if isinstance(node, ast.If | ast.IfExp) and _asks_for_mps(node)]
    in_ladders = {node for ladder in ladders[:20] for node in ast.walk(ladder)}
    return bool(ladders) and in_ladders.issuperset(_constants(source.tree, "mps"))


def takes_a_device(source: Source) -> bool:
    """Whether any call is given a device. Without one, a ladder's choice has no effect."""
    return any(name.endswith((".to", "_device")) or keyword(call, "device") for name, call in source.calls)


def _asks_for_mps(choice: ast.If | ast.IfExp) -> bool:
    asks = any(getattr(node, "attr", "") in ("mps", "has_mps") for node in ast.walk(choice.test))
    otherwise = choice.orelse if isinstance(choice.orelse, list) else [choice.orelse]
    return asks and any(_constants(branch, "cpu") for branch in otherwise)


def uses_cuda(source: Source) -> bool:
    """Whether the code needs CUDA: it names it, and never asks whether it is available."""
    names_it = any(name.endswith(".cuda") or _arguments(call, "cuda") for name, call in source.calls)
    return names_it and "isavailable" not in source.identifiers


def _names_mps(text: str) -> bool:
    return text in ("mps", "mps:0") or "'mps'" in text or '"mps"' in text


def switch_to_mps(source: Source) -> Repaired:
    if uses_mps(source):
        return source, []
    for device in ("cpu", "cuda"):
        chosen = [(node, '"mps"') for choice in _choices(source) for node in _constants(choice, device)]
        if chosen:
            return applied(source, chosen, f"Changed the device from {device} to mps.")
    moves = [call for name, call in source.calls if name.endswith(".cuda") and not call.args]
    edits: list[Edit] = [(call, f'{source.segment(call.func)[:-5]}.to("mps")') for call in moves]
    for device in ("cuda", "cpu"):
        edits += [(node, '"mps"') for _, call in source.calls for node in _arguments(call, device)]
        if edits:
            return applied(source, edits, f"Changed the device from {device} to mps.")
    return _as_default_device(source)


def replace_cuda_calls(source: Source) -> Repaired:
    """For a script that its writer ported by hand, and pasted as it was before."""
    if uses_mps(source):
        return source, []
    edits = [(call, _ON_MPS[name]) for name, call in source.calls if name in _ON_MPS]
    return applied(source, edits, "Replaced torch.cuda's calls with those of torch.mps.")


def define_device(source: Source) -> Repaired:
    is_module = any(name.startswith("mps.") for name, _ in source.calls)
    names = [name for name in source.undefined if can_define(name) and not (name == "mps" and is_module)]
    if not names:
        return source, []
    statements = []
    for name in names:
        device = "cpu" if "cpu" in name else "mps"
        statements.append(f'{name} = torch.device("{device}")')
    mended = _after_imports(source, statements)
    return (mended, [f"Added the missing definition: {each}." for each in statements]) if mended else (source, [])


def _as_default_device(source: Source) -> Repaired:
    chooses_itself = "mps" in source.identifiers or any(map(is_third_party, source.modules))
    is_named = any(string(node) == "mps" for node in source.all(ast.Constant))
    if chooses_itself or is_named or "torch" not in source.modules:
        return source, []
    mended = _after_imports(source, ['torch.set_default_device("mps")'])
    return (mended, ["Made mps the default device, since the code names none."]) if mended else (source, [])


def _after_imports(source: Source, statements: list[str]) -> Source | None:
    at = next((node.end_lineno or 0 for node in source.tree.body if _imports_torch(node)), 0)
    lines = source.text.split("\n")
    return Source.of("\n".join([*lines[:at], *statements, *lines[at:]]))


def _imports_torch(node: ast.stmt) -> bool:
    aliases = node.names if isinstance(node, ast.Import) else []
    return any(alias.name.split(".")[0] == "torch" and not alias.asname for alias in aliases)


def _choices(source: Source) -> Iterator[ast.expr]:
    """The expressions in which the program picks its device."""
    for node in source.nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = dotted(node.targets[0] if isinstance(node, ast.Assign) else node.target).rpartition(".")[2]
            if is_device_name(name) or (callee(node.value) == "torch.device" and "cpu" not in name.lower()):
                yield node.value
        elif isinstance(node, ast.arguments):
            pairs = zip(reversed(node.args), reversed(node.defaults), strict=False)
            yield from (default for parameter, default in pairs if is_device_name(parameter.arg))
        elif isinstance(node, ast.Call) and dotted(node.func).endswith("add_argument"):
            yield from filter(None, [keyword(node, "default")])


def _constants(tree: ast.AST, device: str) -> list[ast.expr]:
    compared = {each for node in ast.walk(tree) if isinstance(node, ast.Compare) for each in node.comparators}
    named = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and _is(node, device))
    return [node for node in named if node not in compared]


def _arguments(call: ast.Call, device: str) -> list[ast.expr]:
    if dotted(call.func) == "print":
        return []
    given = [*call.args, *(each.value for each in call.keywords if each.arg != "map_location")]
    return [node for node in given if _is(node, device)]


def _is(node: ast.expr, device: str) -> bool:
    return (string(node) or "").split(":")[0] == device
