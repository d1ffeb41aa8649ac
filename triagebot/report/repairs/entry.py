"""Calling a repro that the reporter defined and never called."""

import ast

from triagebot.report.repairs.device import is_device_name
from triagebot.report.repairs.imports import Repaired
from triagebot.report.source import Edit, Source, dotted, string


def call_entry_points(source: Source) -> Repaired:
    runners = [node for node in source.all(ast.Expr) if _runs_tests(node.value)]
    if not runners and _calls_its_own_code(source):
        return source, []
    calls = [call for node in source.tree.body for call in _calls_for(node, source)]
    edits: list[Edit] = [(node, "") for node in runners]
    kept = source.edited(edits) if calls else None
    text = kept.text.rstrip() if kept else ""
    for function in source.all(ast.FunctionDef) if kept else []:
        for mark in filter(_is_pytest_mark, function.decorator_list[:10]):
            text = text.replace(f"@{source.segment(mark)}\n", "", 1)
    mended = Source.of("\n".join([text, "", "", *calls])) if kept else None
    return (
        (mended, [f"Added a call that the report leaves out: {call.splitlines()[-1].strip()}." for call in calls])
        if mended
        else (source, [])
    )


def _runs_tests(node: ast.expr) -> bool:
    """A test runner would swallow the failure."""
    return isinstance(node, ast.Call) and dotted(node.func) in ("unittest.main", "pytest.main", "run_tests")


def _calls_its_own_code(source: Source) -> bool:
    own = {node.name for node in source.tree.body if isinstance(node, ast.FunctionDef)}
    outside = (node for node in source.tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    return any(
        (isinstance(node, ast.Name) and node.id in own)
        or isinstance(node, ast.For | ast.While | ast.Assert)
        or _is_backward(node)
        for statement in outside
        for node in ast.walk(statement)
    )


def _is_backward(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "backward"


def _calls_for(node: ast.stmt, source: Source) -> list[str]:
    if isinstance(node, ast.ClassDef) and any(dotted(base).endswith("TestCase") for base in node.bases):
        tests = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name.startswith("test")]
        return [f'{node.name}("{test.name}").debug()' for test in tests if len(test.args.args) == 1]
    if not isinstance(node, ast.FunctionDef) or node.name in source.loaded:
        return []
    loops = [
        (names, source.segment(mark.args[1]))
        for mark in node.decorator_list[:10]
        if isinstance(mark, ast.Call)
        and len(mark.args) > 1
        and _is_pytest_mark(mark)
        and (names := string(mark.args[0]))
    ]
    looped = {name.strip() for names, _ in loops for name in names.split(",")}
    required = [each.arg for each in node.args.args[: len(node.args.args) - len(node.args.defaults)]]
    if not all(name in looped or is_device_name(name) for name in required):
        return []
    arguments = ", ".join(name if name in looped else 'torch.device("mps")' for name in required)
    lines = [*(f"for {names} in {values}:" for names, values in loops), f"{node.name}({arguments})"]
    return ["\n".join("    " * depth + line for depth, line in enumerate(lines))]


def _is_pytest_mark(node: ast.expr) -> bool:
    return dotted(node.func if isinstance(node, ast.Call) else node).startswith("pytest.mark.")
