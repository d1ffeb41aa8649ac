"""Turns a script into the body of a function."""

import ast
import re
import symtable
from collections.abc import Collection
from dataclasses import dataclass

from repro_runner.probe.backends import REPORTED_BACKEND
from repro_runner.program.tidy import blocks, source_of


@dataclass(frozen=True)
class Body:
    imports: list[str]
    code: str


def body_of(tree: ast.Module, device: str) -> Body:
    _unwrap_main_guards(tree)
    if device != REPORTED_BACKEND.name:
        tree = WithDevice(repr(device)).visit(tree)
    _return_in_place_of_exit(tree)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    settings = [node for node in tree.body if "os.environ" in ast.unparse(node) and _is_constant_setting(node)]
    hoisted = [node for node in tree.body if node in imports or node in settings]  # torch reads variables on import
    tree.body = [node for node in tree.body if node not in hoisted]
    code = source_of(tree).strip() or "pass"
    return Body([*map(ast.unparse, hoisted)], _globals_statement(code) + code)


def _is_constant_setting(node: ast.stmt) -> bool:
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return isinstance(node, ast.Assign | ast.Expr) and names == {"os"}


def _unwrap_main_guards(tree: ast.Module) -> None:
    def unwrapped(node: ast.stmt) -> list[ast.stmt]:
        return node.body if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" else [node]

    tree.body = [statement for node in tree.body for statement in unwrapped(node)]


def _return_in_place_of_exit(tree: ast.Module) -> None:
    """A closing `sys.exit(main())` would fail the test even with status 0."""
    match tree.body[-1:]:
        case [ast.Expr(ast.Call(func, args))] if ast.unparse(func) in ("sys.exit", "exit", "quit"):
            tree.body[-1:] = [ast.Assert(ast.UnaryOp(ast.Not(), status)) for status in args]


def _globals_statement(code: str) -> str:
    """Code that reaches its variables as globals, as timeit's strings do, needs them to stay that."""
    if not any(word in code for word in ("global ", "globals()", "__main__", "pickle", "num_workers", "torch.save")):
        return ""
    symbols = symtable.symtable(code, "<repro>", "exec").get_symbols()
    names = [symbol.get_name() for symbol in symbols if symbol.is_assigned() and not symbol.is_annotated()]
    return f"global {', '.join(names)}\n" if names else ""


def let_errors_through(tree: ast.Module, lines: Collection[int]) -> None:
    """Reporters often catch the error to print it, and a test has to fail on it."""
    for block in reversed(list(blocks(tree))):
        for index, node in reversed(list(enumerate(block))):
            if isinstance(node, ast.Try) and any(_holds(statement, lines) for statement in node.body):
                block[index : index + 1] = [*node.body, *node.orelse, *node.finalbody]


def _holds(node: ast.stmt, lines: Collection[int]) -> bool:
    return any(node.lineno <= line <= (node.end_lineno or 0) for line in lines)


def loops_from(tree: ast.Module, line: int) -> list[ast.For | ast.While]:
    """The loop at this line, and then the loops inside it."""
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While)]
    return [inner for loop in loops if loop.lineno == line for inner in ast.walk(loop) if inner in loops]


def sample_in(tree: ast.Module, line: int, depth: int, repeats: bool) -> None:
    """Call `sample_memory()` in each iteration. With `repeats`, the loop starts again whenever it ends."""
    loops = loops_from(tree, line)
    loops[depth].body.insert(0, ast.parse("sample_memory()").body[0])
    for block in list(blocks(tree)) if repeats and isinstance(loops[0], ast.For) else []:
        if loops[0] in block:
            block[block.index(loops[0])] = ast.While(ast.Constant(True), [loops[0]], [])


@dataclass
class WithDevice(ast.NodeTransformer):
    """Puts this expression wherever the program names the MPS device."""

    source: str

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_device = isinstance(node.value, str) and re.fullmatch(rf"{REPORTED_BACKEND.name}(:\d+)?", node.value)
        return ast.parse(self.source, mode="eval").body if is_device else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node if ast.unparse(node.func) in ("getattr", "hasattr") else self.generic_visit(node)
