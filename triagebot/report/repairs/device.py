"""Putting the code of an MPS report on MPS, where as written it would never get there."""

import ast
import re
from collections.abc import Iterator

from triagebot.report.repairs.imports import Repaired, is_third_party
from triagebot.report.source import Edit, Source, dotted, keyword, string

_DEVICE_NAME = re.compile(r"(?:\w*_)?(?:device|dev|dvc|backend|accelerator)(?:_(?:name|type|str))?", re.IGNORECASE)
_MPS_SWITCH = re.compile(r"(?:use|on|with|enable|is)_?(?:mps|gpu)|mps", re.IGNORECASE)
_MPS = re.compile(r"mps(?::\d*)?")


def is_device_name(name: str) -> bool:
    return bool(_DEVICE_NAME.fullmatch(name)) and "cpu" not in name.lower() and "ref" not in name.lower()


def uses_mps(source: Source) -> bool:
    """Not if the name is only compared with, printed or offered as a choice."""
    mentions = {node for node in source.all(ast.Constant) if _names_mps(string(node) or "")}
    for compare in source.all(ast.Compare) if mentions else []:
        for side in (compare.left, *compare.comparators):
            mentions -= {side, *getattr(side, "elts", [])}
    for name, call in source.calls if mentions else []:
        if name == "print" or name.endswith(("add_argument", "attr")):
            choices = getattr(keyword(call, "choices"), "elts", [])
            mentions -= {*call.args, *choices, keyword(call, "help")}
    return bool(mentions) or "currentaccelerator" in source.identifiers


def _names_mps(text: str) -> bool:
    return bool(_MPS.fullmatch(text)) or "'mps'" in text or '"mps"' in text


def switch_to_mps(source: Source) -> Repaired:
    if uses_mps(source):
        switches = [(node.value, "True") for node in source.all(ast.Assign) if _is_switched_off(node)]
        return _applied(source, [*switches], "Turned on the switch that selects mps.")
    for device in ("cpu", "cuda"):
        if edits := [(node, '"mps"') for choice in _choices(source) for node in _constants(choice, device)]:
            return _applied(source, [*edits], f"Changed the device from {device} to mps.")
    moves: list[Edit] = [
        (call, f'{source.segment(call.func)[:-5]}.to("mps")')
        for name, call in source.calls
        if name.endswith(".cuda") and not call.args
    ]
    for device in ("cuda", "cpu"):
        if edits := [(node, '"mps"') for _, call in source.calls for node in _arguments(call, device)] or moves:
            return _applied(source, [*edits, *moves], f"Changed the device from {device} to mps.")
    return _as_default_device(source)


def define_device(source: Source) -> Repaired:
    names = [name for name in source.undefined if is_device_name(name) or name in ("mps", "cpu", "cpu_device")]
    if "mps" in names and any(name.startswith("mps.") for name, _ in source.calls):
        names.remove("mps")
    statements = [f'{name} = torch.device("{"cpu" if "cpu" in name else "mps"}")' for name in names]
    mended = _after_imports(source, statements) if names else None
    return (mended, [f"Added the missing definition: {each}." for each in statements]) if mended else (source, [])


def _as_default_device(source: Source) -> Repaired:
    chooses_itself = "mps" in source.identifiers or any(map(is_third_party, source.modules))
    if (
        chooses_itself
        or source.imports.get("torch") != "torch"
        or "mps" in source.text.replace("# ", "").split('"')[1::2]
    ):
        return source, []
    mended = _after_imports(source, ['torch.set_default_device("mps")'])
    return (mended, ["Made mps the default device, since the code names none."]) if mended else (source, [])


def _after_imports(source: Source, statements: list[str]) -> Source | None:
    ends = (node.end_lineno or 0 for node in source.tree.body if _imports_torch(node))
    lines, at = source.text.split("\n"), next(ends, 0)
    return Source.of("\n".join([*lines[:at], *statements, *lines[at:]]))


def _imports_torch(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import) and any(
        alias.name.split(".")[0] == "torch" and not alias.asname for alias in node.names
    )


def _applied(source: Source, edits: list[Edit], repair: str) -> Repaired:
    mended = source.edited(edits) if edits else None
    return (mended, [repair]) if mended else (source, [])


def _is_switched_off(node: ast.Assign) -> bool:
    is_off = isinstance(node.value, ast.Constant) and node.value.value is False
    return is_off and bool(_MPS_SWITCH.fullmatch(dotted(node.targets[0])))


def _choices(source: Source) -> Iterator[ast.expr]:
    """The expressions in which the program picks its device."""
    for node in source.nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            name = dotted(target).rpartition(".")[2]
            makes_device = isinstance(node.value, ast.Call) and dotted(node.value.func) == "torch.device"
            if is_device_name(name) or (makes_device and "cpu" not in name.lower()):
                yield node.value
        elif isinstance(node, ast.arguments):
            pairs = zip(reversed(node.args), reversed(node.defaults), strict=False)
            yield from (default for parameter, default in pairs if is_device_name(parameter.arg))
        elif isinstance(node, ast.Call) and dotted(node.func).endswith("add_argument"):
            yield from filter(None, [keyword(node, "default")])


def _constants(expression: ast.expr, device: str) -> list[ast.expr]:
    compared = {each for node in ast.walk(expression) if isinstance(node, ast.Compare) for each in node.comparators}
    return [
        node
        for node in ast.walk(expression)
        if isinstance(node, ast.Constant) and _is(node, device) and node not in compared
    ]


def _arguments(call: ast.Call, device: str) -> list[ast.expr]:
    given = [*call.args, *(each.value for each in call.keywords if each.arg != "map_location")]
    return [node for node in given if _is(node, device)] if dotted(call.func) != "print" else []


def _is(node: ast.expr, device: str) -> bool:
    return (string(node) or "").split(":")[0] == device
