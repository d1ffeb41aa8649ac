"""Calling a repro that the reporter defined and never called."""

import ast
import itertools

from triagebot.report.prose.wording import inline_code
from triagebot.report.python.source import Source, callee, dotted, string
from triagebot.report.repairs.device import is_device_name
from triagebot.report.repairs.imports import Repaired

_TEST_RUNNERS = ("unittest.main", "pytest.main", "run_tests")  # each would swallow the failure
_MOST_CALLS = 20


def call_entry_points(source: Source, sentences: list[str]) -> Repaired:
    """Calls the definitions that end the program, as a sentence does if one does. One above other code is unused."""
    runners = [node for node in source.all(ast.Expr) if callee(node) in _TEST_RUNNERS]
    ending = itertools.takewhile(_is_definition, reversed(source.tree.body))
    definitions = source.tree.body if runners else list(ending)[::-1]
    calls = []
    for node in definitions[-200:]:
        calls += _calls_for(node, source) or _call_in_a_sentence(node, source, sentences)
    del calls[_MOST_CALLS:]
    kept = source.edited((node, "") for node in runners) if calls else None
    if not kept:
        return source, []
    marks = [mark for node in kept.all(ast.FunctionDef) for mark in node.decorator_list if _is_pytest_mark(mark)]
    bare = kept.without_lines_of(marks) or kept
    mended = Source.of("\n".join([bare.text.rstrip(), "", "", *calls]))
    repairs = [f"Added a call that the report leaves out: {call.splitlines()[-1].strip()}." for call in calls]
    return (mended, repairs) if mended else (source, [])


def _is_definition(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef | ast.ClassDef)


def _calls_for(node: ast.stmt, source: Source) -> list[str]:
    if isinstance(node, ast.ClassDef) and any(dotted(base).endswith("TestCase") for base in node.bases):
        tests = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name.startswith("test")]
        return [f'{node.name}("{test.name}").debug()' for test in tests if len(test.args.args) == 1]
    if not isinstance(node, ast.FunctionDef) or node.name in source.loaded:
        return []
    loops = _parametrized(node, source)
    looped = {name.strip() for names in loops for name in names.split(",")}
    required = [each.arg for each in node.args.args[: len(node.args.args) - len(node.args.defaults)]]
    if not all(name in looped or is_device_name(name) for name in required):
        return []
    arguments = ", ".join(name if name in looped else '"mps"' for name in required)
    lines = [*(f"for {names} in {values}:" for names, values in loops.items()), f"{node.name}({arguments})"]
    return ["\n".join("    " * depth + line for depth, line in enumerate(lines))]


def _call_in_a_sentence(node: ast.stmt, source: Source, sentences: list[str]) -> list[str]:
    if not isinstance(node, ast.FunctionDef) or node.name in source.loaded:
        return []
    spans = inline_code("\n".join(sentence for sentence in sentences if f"`{node.name}(" in sentence))
    for span in spans[:_MOST_CALLS]:
        call = Source.of(span)
        if call and span.startswith(f"{node.name}(") and call.loaded <= source.defined:
            return [span]
    return []


def _parametrized(function: ast.FunctionDef, source: Source) -> dict[str, str]:
    """The names in each of pytest's `parametrize` marks, and their values."""
    marks = [each for each in function.decorator_list[:10] if isinstance(each, ast.Call) and _is_pytest_mark(each)]
    pairs = [(string(mark.args[0]), mark.args[1]) for mark in marks if len(mark.args) > 1]
    return {names: source.segment(values) for names, values in pairs if names}


def _is_pytest_mark(node: ast.expr) -> bool:
    return (callee(node) or dotted(node)).startswith("pytest.mark.")
