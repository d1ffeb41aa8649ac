"""The statements that repeat an MPS call on the CPU for reference. Where MPS misses an error, they are what raises."""

import ast
import textwrap
from collections import Counter

from triagebot.report.blocks.failure import PastedFailure
from triagebot.report.prose.wording import MPS
from triagebot.report.python.source import Source, callee, dotted, names_in, string
from triagebot.report.repairs.imports import Repaired, applied

_NOT_OPERATIONS = {"print", "displayhook", "to", "cpu", "device", "tensor", "item", "tolist", "manual_seed"}


def is_raised_by_a_reference(failure: PastedFailure, printed: str, source: Source) -> bool:
    """Whether the traceback starts at a statement that repeats on the CPU what MPS has just let through."""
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
    """For a report that misses an error on MPS, whose program would otherwise end at the CPU's."""
    statements = _by_device(source)
    done_on_mps = {name for statement, is_on_mps in statements if is_on_mps for name in _operations(statement)}
    sharing_a_line = Counter(line for each, _ in statements for line in {each.lineno, each.end_lineno})
    references: list[ast.stmt] = []
    results: set[str] = set()
    for statement, is_on_mps in statements:
        is_alone = sharing_a_line[statement.lineno] == sharing_a_line[statement.end_lineno] == 1
        if is_on_mps or not is_alone or not isinstance(statement, ast.Expr | ast.Assign):
            continue
        repeats_mps = bool(_operations(statement) & done_on_mps) and not _only_makes_an_input(statement, source)
        if repeats_mps or names_in(statement, ast.Load) & results:
            references.append(statement)
            results |= names_in(statement, ast.Store)
    edits = [(each, f"try:\n    {source.segment(each)}\nexcept Exception:\n    pass") for each in references]
    loops = [each for each in source.tree.body if isinstance(each, ast.For) and _is_an_open_device_loop(each)]
    edits += [(loop, _catching_on_the_cpu(loop, source)) for loop in loops]
    return applied(source, edits, "Caught the error of the same call on the CPU, so that it does not end the program.")


def _devices(loop: ast.For) -> list[str | None]:
    return [string(each) for each in getattr(loop.iter, "elts", [])]


def _is_an_open_device_loop(loop: ast.For) -> bool:
    """Such as `for device in ["cpu", "mps"]:`, with no handler of its own."""
    is_plain = isinstance(loop.target, ast.Name) and not loop.orelse and loop.body[0].lineno > loop.lineno
    has_a_handler = any(isinstance(node, ast.Try) for node in ast.walk(loop))
    return is_plain and {"cpu", "mps"} <= set(_devices(loop)) and not has_a_handler


def _printed_mps_and_went_on(statement: ast.stmt, prints: list[ast.Call]) -> bool:
    """A loop over MPS and then the CPU, whose last step is the program's only print."""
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
    """Each top-level statement, and whether it may touch MPS: it names it, or uses what such a statement made."""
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
    """Those that it binds or writes into, and the object that it calls a method of, as `model.to("mps")` does."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = names_in(statement, ast.Store)
    if isinstance(statement, ast.Assign):
        names.update(*(names_in(target, ast.Load) for target in statement.targets))
    owner, dot, _ = callee(statement).partition(".")
    return names | {owner} if dot else names


def _only_makes_an_input(statement: ast.stmt, source: Source) -> bool:
    variables = names_in(statement, ast.Load) - source.imports.keys()
    return isinstance(statement, ast.Assign) and not variables and len(_operations(statement)) <= 1


def _operations(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    called = {dotted(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)}
    if any(isinstance(node, ast.Subscript) for node in nodes):
        called.add("__getitem__")
    return called - _NOT_OPERATIONS


def _lines(statement: ast.stmt, source: Source) -> set[str]:
    return {line.partition("#")[0].strip() for line in source.segment(statement).split("\n")}
