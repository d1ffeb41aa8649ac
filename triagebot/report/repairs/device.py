"""Puts the code of an MPS report on MPS, and keeps its calls on the CPU, which are for reference, from ending it."""

import ast
import textwrap
from collections import Counter
from collections.abc import Iterator

from triagebot.report.blocks.failure import PastedFailure
from triagebot.report.patterns import phrase
from triagebot.report.prose.wording import MPS
from triagebot.report.python.source import Edit, Source, callee, dotted, keyword, names_in, string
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

_NOT_OPERATIONS = {"print", "displayhook", "to", "cpu", "device", "tensor", "item", "tolist", "manual_seed"}
_NOT_OPERATIONS |= {"rand", "randn", "randint", "ones", "zeros", "arange", "full"}  # these only make an input


def is_device_name(name: str) -> bool:
    return bool(_DEVICE_NAME.match(name))


def can_define(name: str) -> bool:
    return is_device_name(name) or name in ("mps", "cpu", "cpu_device")


def uses_mps(source: Source) -> bool:
    """Say whether the code names MPS as a device, and does not only compare with it, print it or offer it."""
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
    """Say whether the code names MPS only in a ladder, which takes whatever device the machine has."""
    ladders = [node for node in source.nodes if isinstance(node, ast.If | ast.IfExp) and _asks_for_mps(node)]
    in_ladders = {node for ladder in ladders[:20] for node in ast.walk(ladder)}
    return bool(ladders) and in_ladders.issuperset(_constants(source.tree, "mps"))


def takes_a_device(source: Source) -> bool:
    """Say whether any call is given a device. Without one, a ladder's choice has no effect."""
    return any(name.endswith((".to", "_device")) or keyword(call, "device") for name, call in source.calls)


def _asks_for_mps(choice: ast.If | ast.IfExp) -> bool:
    asks = any(getattr(node, "attr", "") in ("mps", "has_mps") for node in ast.walk(choice.test))
    otherwise = choice.orelse if isinstance(choice.orelse, list) else [choice.orelse]
    return asks and any(_constants(branch, "cpu") for branch in otherwise)


def uses_cuda(source: Source) -> bool:
    """Say whether the code needs CUDA: it names it, and never asks whether it is available."""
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
    """Replace `torch.cuda`'s calls in a script that was pasted as it stood before its writer ported it."""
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
    """Return the expressions in which the program picks its device."""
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


def is_raised_by_a_reference(failure: PastedFailure, printed: str, source: Source) -> bool:
    """Say whether the traceback starts at a statement that repeats on the CPU what MPS has just let through."""
    if failure.symptom != "exception" or not failure.entry or MPS.search(failure.message or ""):
        return False
    prints = [call for name, call in source.calls if name == "print"]
    done_on_mps: set[str] = set()
    for statement, is_on_mps in _by_device(source):
        operations = _operations(statement)
        if "mps:0" in printed and _printed_mps_and_went_on(statement, prints):
            return failure.entry.partition("#")[0].strip() in _lines(statement, source)
        if is_on_mps:
            done_on_mps |= operations
        elif operations & done_on_mps and failure.entry.partition("#")[0].strip() in _lines(statement, source):
            return True
    return False


def catch_errors_of_references(source: Source) -> Repaired:
    """Catch the errors of calls that repeat an MPS call on the CPU, so that the program goes on."""
    statements = _by_device(source)
    done_on_mps = {name for statement, is_on_mps in statements if is_on_mps for name in _operations(statement)}
    sharing_a_line = Counter(line for each, _ in statements for line in {each.lineno, each.end_lineno})
    references: list[ast.stmt] = []
    results: set[str] = set()
    for statement, is_on_mps in statements:
        is_alone = sharing_a_line[statement.lineno] == sharing_a_line[statement.end_lineno] == 1
        if is_on_mps or not is_alone or not isinstance(statement, ast.Expr | ast.Assign):
            continue
        if _operations(statement) & done_on_mps or names_in(statement, ast.Load) & results:
            references.append(statement)
            results |= names_in(statement, ast.Store)
    edits = [(each, f"try:\n    {source.segment(each)}\nexcept Exception:\n    pass") for each in references]
    loops = [each for each in source.tree.body if isinstance(each, ast.For) and _is_an_open_device_loop(each)]
    edits += [(loop, _catching_on_the_cpu(loop, source)) for loop in loops]
    return applied(source, edits, "Caught the error of the same call on the CPU, so that it does not end the program.")


def _devices(loop: ast.For) -> list[str | None]:
    return [string(each) for each in getattr(loop.iter, "elts", [])]


def _is_an_open_device_loop(loop: ast.For) -> bool:
    """Say whether it is a loop such as `for device in ["cpu", "mps"]:`, with no handler of its own."""
    is_plain = isinstance(loop.target, ast.Name) and not loop.orelse and loop.body[0].lineno > loop.lineno
    has_a_handler = any(isinstance(node, ast.Try) for node in ast.walk(loop))
    return is_plain and {"cpu", "mps"} <= set(_devices(loop)) and not has_a_handler


def _printed_mps_and_went_on(statement: ast.stmt, prints: list[ast.Call]) -> bool:
    """Say whether it loops over MPS and then the CPU, and ends in the program's only print."""
    if not isinstance(statement, ast.For) or _devices(statement) != ["mps", "cpu"]:
        return False
    last = statement.body[-1]
    return isinstance(last, ast.Expr) and prints == [last.value]


def _catching_on_the_cpu(loop: ast.For, source: Source) -> str:
    lines = source.segment(loop).split("\n")
    start = loop.body[0].lineno - loop.lineno
    margin = lines[start][: loop.body[0].col_offset]
    body = textwrap.indent("\n".join(lines[start:]), margin)
    handler = f'except Exception:\n{margin}if {dotted(loop.target)} != "cpu":\n{margin * 2}raise'
    return "\n".join([*lines[:start], f"{margin}try:", body, textwrap.indent(handler, margin)])


def _by_device(source: Source) -> list[tuple[ast.stmt, bool]]:
    """Pair each top-level statement with whether it may touch MPS, by naming it or by using what is on it."""
    if "setdefaultdevice" in source.identifiers:
        return [(statement, True) for statement in source.tree.body]
    # A function may use a device that is chosen below it, so whatever is ever given MPS counts from the start.
    on_mps = {
        name
        for each in source.tree.body
        if any(map(_is_the_mps_device, ast.walk(each)))
        for name in _changed_names(each)
    }
    on_mps -= source.imports.keys()
    marked = []
    for statement in source.tree.body:
        is_on_mps = any(map(_is_the_mps_device, ast.walk(statement))) or bool(names_in(statement, ast.Load) & on_mps)
        if is_on_mps:
            on_mps |= _changed_names(statement) - source.imports.keys()
        elif isinstance(statement, ast.Assign):
            on_mps -= names_in(statement, ast.Store)
        marked.append((statement, is_on_mps))
    return marked


def _is_the_mps_device(node: ast.AST) -> bool:
    return (string(node) or "").partition(":")[0] == "mps" or getattr(node, "attr", "") == "current_accelerator"


def _changed_names(statement: ast.stmt) -> set[str]:
    """Return the names that the statement binds, writes into or calls a method of, as `model.to("mps")` does."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = names_in(statement, ast.Store)
    if isinstance(statement, ast.Assign):
        names.update(*(names_in(target, ast.Load) for target in statement.targets))
    owner, dot, _ = callee(statement).partition(".")
    return names | {owner} if dot else names


def _operations(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    called = {dotted(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)}
    if any(isinstance(node, ast.Subscript) for node in nodes):
        called.add("__getitem__")
    return called - _NOT_OPERATIONS


def _lines(statement: ast.stmt, source: Source) -> set[str]:
    return {line.partition("#")[0].strip() for line in source.segment(statement).split("\n")}
