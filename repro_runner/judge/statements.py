"""Questions about where in a program something happened."""

from __future__ import annotations

import ast
import re
from typing import Iterator

_ABOUT_THE_SET_UP = re.compile(r"'(is_(available|built|contiguous|mps)|__version__|device|shape|dtype|argv)'")
_PRINTER = re.compile(r"Name\(id='print'|.*attr='displayhook'")
_COMPARES = re.compile(r"close'|equal'|Compare\(|Sub\(")
_CONVERSIONS = {"tolist", "item", "numpy", "cpu", "detach", "flatten"}
_MOST_PRINTS = 50


def _parsed(program: str) -> ast.Module:
    try:
        return ast.parse(program)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _span(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _tail(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements after which the body does no more work, and at most says how it went."""
    for statement in reversed(body):
        if isinstance(statement, (ast.If, ast.With, ast.Try)):
            yield from _tail(statement.body)
            yield from _tail(getattr(statement, "orelse", []))
        elif not isinstance(statement, (ast.For, ast.While)):
            yield statement
        if not _only_reports(statement):
            return


def _only_reports(statement: ast.stmt) -> bool:
    """Say whether it prints or exits with what is already computed."""
    if not isinstance(statement, (ast.Expr, ast.Raise)):
        return False
    nodes = list(ast.walk(statement))
    calls = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = {getattr(called, "attr", None) or getattr(called, "id", "") for called in calls}
    computes = any(isinstance(node, (ast.BinOp, ast.Subscript, ast.Compare)) for node in nodes)
    return names <= {"print", "exit", "SystemExit"} and not computes


def is_at_the_end(program: str, stack: list[int]) -> bool:
    """Whether nothing was left to run in any frame of this stack, as in `sys.exit(main())`."""
    tree = _parsed(program)
    bodies = [node.body for node in ast.walk(tree) if isinstance(node, (ast.Module, ast.FunctionDef))]
    return set(stack) <= {line for body in bodies for statement in _tail(body) for line in _span(statement)}


def statement_lines(program: str, lines: list[int]) -> set[int]:
    """These lines, and the other lines of the simple statements that they are part of."""
    simple = [node for node in ast.walk(_parsed(program)) if isinstance(node, ast.stmt) and not hasattr(node, "body")]
    return {*lines, *(line for node in simple if any(at in _span(node) for at in lines) for line in _span(node))}


def lines_holding(program: str, text: str) -> list[int]:
    wanted = "".join(text.partition("#")[0].split())
    return [n for n, line in enumerate(program.split("\n"), 1) if wanted and wanted in "".join(line.split())]


def checks_itself(program: str) -> bool:
    def is_check(node: ast.AST) -> bool:
        name = getattr(node, "attr", None) or getattr(node, "id", "")
        return isinstance(node, ast.Assert) or str(name).startswith(("assert", "Assert", "gradcheck"))

    return any(map(is_check, ast.walk(_parsed(program))))


def asserts_a_nan(program: str) -> bool:
    """Say whether an assertion holds when a value is NaN. People write one to show the bug, as often as to test."""
    assertions = [node.test for node in ast.walk(_parsed(program)) if isinstance(node, ast.Assert)]
    calls = [ast.dump(test) for test in assertions if isinstance(test, ast.Call)]
    return any("'isnan'" in call and "Invert()" not in call for call in calls)


def asserts_on_values(program: str) -> bool:
    """Whether it fails by its own choice on something other than the machine, or a tensor's form."""
    tests: list[ast.AST] = []
    for node in ast.walk(_parsed(program)):
        if isinstance(node, ast.Assert) or (
            isinstance(node, ast.If) and any(isinstance(statement, ast.Raise) for statement in node.body)
        ):
            tests.append(node.test)
        elif isinstance(node, ast.Call):
            name = str(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))
            if name.startswith(("assert", "gradcheck")):
                return True
            if name == "exit":
                tests += [status.test for status in node.args if isinstance(status, ast.IfExp)]
    return any(not _ABOUT_THE_SET_UP.search(ast.dump(test)) for test in tests)


def catches_by_design(program: str, stack: list[int]) -> bool:
    """Whether the error was caught by its own name or answered with other work, rather than swept aside."""

    def text_of(node: ast.AST) -> str:
        return ast.get_source_segment(program, node) or ""

    def is_deliberate(handler: ast.ExceptHandler) -> bool:
        names = set(re.findall(r"\w+", text_of(handler.type))) if handler.type else {"Exception"}
        calls = {text_of(node.func) for node in ast.walk(handler) if isinstance(node, ast.Call)}
        return not names & {"Exception", "BaseException"} and (
            "RuntimeError" not in names or bool(calls - {"print", "str"})
        )

    attempts = [
        node for node in ast.walk(_parsed(program)) if isinstance(node, ast.Try) and set(stack[:1]) & set(_span(node))
    ]
    return bool(attempts) and all(map(is_deliberate, attempts[-1].handlers))


def draws_data(program: str) -> bool:
    """Whether its numbers differ from run to run, or from machine to machine."""
    return bool(
        re.search(r"rand|normal|uniform|bernoulli|multinomial|dropout|exponential_|\.r?sample\(|nn\.[A-Z]", program)
    )


def writes_a_nan(program: str) -> bool:
    """Say whether its code, apart from comments and tests for NaN, names one. A printed NaN may then be meant."""
    return "nan" in re.sub(r"#.*|isnan", "", program.lower())


def prints_a_comparison(program: str) -> bool:
    return re.search(r"print.*\b(allclose|equal)\(", program) is not None


def prints_of_inputs(program: str) -> list[bool]:
    """Say of each print of a value whether it only shows a variable from which another print's value is computed."""
    tree = _parsed(program)
    assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign)]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    prints = [call for call in calls if _PRINTER.match(ast.dump(call.func)) and _names_in(*call.args)]
    prints = sorted((call for call in prints if "__version__" not in ast.dump(call)), key=lambda call: call.lineno)
    prints = prints[:_MOST_PRINTS]
    shown = [_variables_shown_by(call) for call in prints]
    all_shown = {name for names in shown for name in names}
    origins = []
    for call, own in zip(prints, shown):
        names = _names_in(*call.args)
        steps = [call, *(node for node in assignments if own & _names_in(*node.targets))]
        for node in reversed(assignments):
            if names & _names_in(*node.targets):
                names |= _names_in(node.value)
        is_a_comparison = len(names & all_shown - own) > 1 and any(_COMPARES.search(ast.dump(each)) for each in steps)
        origins.append(set() if is_a_comparison else names)
    return [
        any(own & names for other, names in enumerate(origins) if other != position)
        for position, own in enumerate(shown)
    ]


def _names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _variables_shown_by(call: ast.Call) -> set[str]:
    """Find the variables that a print shows as they are: `x` in `print(x)`, `print(x.tolist())` or `print(f"{x}")`."""
    values = [*call.args, *(node.value for node in ast.walk(call) if isinstance(node, ast.FormattedValue))]
    names = set()
    for value in values:
        while isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr in _CONVERSIONS:
            value = value.func.value
        if isinstance(value, ast.Name):
            names.add(value.id)
    return names


def fills_a_container(program: str) -> bool:
    """Whether anything in it could add to a list or dict, or make a longer one as `kept + [x]` does."""
    fills = r"\.(append|appendleft|extend|insert|add|update|setdefault)\(|\]\s*=[^=]|\+="
    joins = r"[+|] ?[\[{]|[\]}] ?[+|]|[\[{]\*"
    return bool(re.search(f"{fills}|{joins}", program))


def fixed_texts(program: str) -> list[str]:
    """Return the lines of its string literals, cut apart where a value is filled in."""
    constants = [node.value for node in ast.walk(_parsed(program)) if isinstance(node, ast.Constant)]
    return [part for text in constants if isinstance(text, str) for part in re.split(r"\n|%[a-z]|\{\w*\}", text)]
