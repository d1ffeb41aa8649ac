"""Makes the failing call run where the reporter only defined it, or commented it out."""

import ast
import itertools

from triagebot.report.prose.wording import inline_code, tone
from triagebot.report.python.lines import starts_statement
from triagebot.report.python.source import Source, arguments_of, callee, dotted, string
from triagebot.report.repairs.device import is_device_name
from triagebot.report.repairs.imports import Repaired

_TEST_RUNNERS = ("unittest.main", "pytest.main", "run_tests")  # each would swallow the failure
_MOST_CALLS = 20


def call_entry_points(source: Source, sentences: list[str], is_blamed: bool) -> Repaired:
    """Call the definitions that end the program and that nothing calls. A sentence may give the arguments."""
    runners = [node for node in source.all(ast.Expr) if callee(node) in _TEST_RUNNERS]
    ending = itertools.takewhile(_is_definition, reversed(source.tree.body))
    definitions = source.tree.body if runners else list(ending)[::-1]
    calls = []
    for node in definitions[-200:]:
        if isinstance(node, ast.FunctionDef) and "self" in _required(node) and not is_blamed:
            continue  # a quotation from a test suite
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
    arguments = []
    for name in _required(node):
        if name in looped:
            arguments.append(name)
        elif is_device_name(name):
            arguments.append('"mps"')
        elif name == "self" and node.name.startswith("test"):
            # Only torch's own test class can compare tensors.
            arguments.append("TestCase()" if "assertequal" in source.identifiers else "unittest.TestCase()")
        else:
            return []
    call = f"{node.name}({', '.join(arguments)})"
    lines = [*(f"for {names} in {values}:" for names, values in loops.items()), call]
    return ["\n".join("    " * depth + line for depth, line in enumerate(lines))]


def _call_in_a_sentence(node: ast.stmt, source: Source, sentences: list[str]) -> list[str]:
    if not isinstance(node, ast.FunctionDef) or node.name in source.loaded:
        return []
    spans = inline_code("\n".join(sentence for sentence in sentences if f"`{node.name}(" in sentence))
    for span in spans[:_MOST_CALLS]:
        call = Source.of(span)
        if call and span.startswith(f"{node.name}(") and call.loaded <= source.defined:
            given = arguments_of(call.called[node.name]) if node.name in call.called else []
            if len(given) >= len(_required(node)):  # people write `f()` for the function's name
                return [span]
    return []


def _required(function: ast.FunctionDef) -> list[str]:
    """List the parameters that have no default."""
    parameters = function.args
    positional = [*parameters.posonlyargs, *parameters.args]
    required = positional[: len(positional) - len(parameters.defaults)]
    required += [
        each for each, default in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True) if not default
    ]
    return [each.arg for each in required]


def _parametrized(function: ast.FunctionDef, source: Source) -> dict[str, str]:
    """Return the names in each of pytest's `parametrize` marks, with their values."""
    marks = [each for each in function.decorator_list[:10] if isinstance(each, ast.Call) and _is_pytest_mark(each)]
    pairs = [(string(mark.args[0]), mark.args[1]) for mark in marks if len(mark.args) > 1]
    return {names: source.segment(values) for names, values in pairs if names}


def _is_pytest_mark(node: ast.expr) -> bool:
    return (callee(node) or dotted(node)).startswith("pytest.mark.")


def uncomment_failing_line(source: Source) -> Repaired:
    """Uncomment the first line that is said to fail, unless a line that runs is said to fail too."""
    lines = source.text.split("\n")
    blamed = [number for number, pair in enumerate(zip(["", *lines], lines, strict=False)) if _is_blamed(*pair)]
    if not blamed or any(map(_fails_as_it_stands, lines)):
        return source, []
    margin, _, text = lines[blamed[0]].partition("#")
    lines[blamed[0]] = margin + text.removeprefix(" ")
    mended = Source.of("\n".join(lines))
    if not mended or mended.undefined != source.undefined:
        return source, []
    return mended, [f"Uncommented the line that the report says fails: {text.partition('#')[0].strip()}."]


def _is_blamed(above: str, line: str) -> bool:
    margin, _, text = line[:1000].partition("#")
    if margin.strip() or not starts_statement(text):
        return False
    code, _, remark = text.partition("#")
    if "uncomment" not in remark.lower() and "(" not in code and "[" not in code:
        return False  # another value for a setting, such as a second size that fails
    if not remark and "uncomment" in above.lower():
        remark = above
    return tone(remark) == "fails"


def _fails_as_it_stands(line: str) -> bool:
    code, _, remark = line.partition("#")
    return bool(code.strip()) and tone(remark) == "fails"
