"""Finds the program's loops, and routes each through a hook that can sample, bound and repeat it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any, Iterator

from repro_runner.probe.failures import placed

LOOP_HOOK = "__loop__"
REPORTING_CALLS = {"print", "len", "sleep", "write", "info", "debug", "set_postfix", "set_description"}
FILLING_CALLS = {"append", "extend", "insert", "add", "add_module", "update"}
ENLARGING_CALLS = {"cat", "concat", "concatenate", "stack", "hstack", "vstack", "repeat", "pad", "interpolate"}
# A loop in one of these is part of a model or a data set, not the reporter's repetition.
PARTS_OF_A_STEP = {"forward", "backward", "__init__", "__getitem__", "__call__"}
NOT_IN_A_LAMBDA = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


@dataclass
class Site:
    """What the source says about one loop."""

    line: int
    varies: bool = False  # its work changes from one iteration to the next
    enlarges: bool = False  # it makes a tensor larger each time
    feeds: bool = False  # it does nothing but collect what later code uses
    feeds_a_loop: bool = False
    has_inner: bool = False


def called_name(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def working_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """All nodes below these, except those that only decide on, or produce, a progress report."""
    for node in nodes:
        if called_name(node) in REPORTING_CALLS or isinstance(node, (ast.JoinedStr, ast.Delete)):
            continue
        yield node
        children = [*node.body, *node.orelse] if isinstance(node, ast.If) else list(ast.iter_child_nodes(node))
        yield from working_nodes(children)


def names_in(nodes: Any) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def filled_names(body: list[ast.AST]) -> set[str]:
    receivers: list[ast.AST] = [node.func for node in body if isinstance(node, ast.Call)]
    receivers = [function for function in receivers if getattr(function, "attr", "") in FILLING_CALLS]
    receivers += [node.value for node in body if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)]
    receivers += [node.target for node in body if isinstance(node, ast.AugAssign)]
    return names_in(node for receiver in receivers for node in ast.walk(receiver))


def enlarged_names(body: list[ast.AST]) -> set[str]:
    """`x` in `x = torch.cat([x, y])`."""
    growths = [node for node in body if isinstance(node, ast.Assign) and called_name(node.value) in ENLARGING_CALLS]
    return {name for node in growths for name in names_in(node.targets) & names_in(ast.walk(node.value))}


class LoopFinder:
    def __init__(self, tree: ast.Module) -> None:
        self._functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        self._working = list(working_nodes(tree.body))
        self.loops = list(self._loops_in(tree))

    def site(self, loop: ast.For | ast.While) -> Site:
        body, reached = list(working_nodes(loop.body)), self._reached_from(loop)
        after = [node for node in self._working if getattr(node, "lineno", 0) > (loop.end_lineno or 0)]
        counters = names_in(ast.walk(loop.target if isinstance(loop, ast.For) else loop.test))
        used = names_in(node for node in body if isinstance(getattr(node, "ctx", None), ast.Load))
        draws_sizes = "random" in names_in(reached) or any(called_name(node) == "randint" for node in reached)
        statements = [called_name(node.value) for node in body if isinstance(node, ast.Expr)]
        only_collects = set(statements) <= FILLING_CALLS | REPORTING_CALLS
        collected = filled_names(body) | enlarged_names(body) if only_collects else set()
        return Site(
            line=loop.lineno,
            varies=bool(counters & used) or draws_sizes,
            enlarges=bool(enlarged_names(body)),
            feeds=bool(collected & names_in(after)),
            feeds_a_loop=self._reaches_a_loop(collected, after),
            has_inner=any(node in self.loops for node in reached),
        )

    def _reaches_a_loop(self, collected: set[str], after: list[ast.AST]) -> bool:
        made_from = set(collected)
        for node in after:
            if isinstance(node, ast.Assign) and made_from & names_in(ast.walk(node.value)):
                made_from |= names_in(part for target in node.targets for part in ast.walk(target))
            loops = node in self.loops or any(inner in self.loops for inner in self._body_of(node))
            if loops and made_from & names_in([*working_nodes([node]), *self._body_of(node)]):
                return True
        return False

    def _body_of(self, call: ast.AST) -> list[ast.AST]:
        function = self._functions.get(called_name(call))
        return list(working_nodes(function.body)) if function else []

    def _reached_from(self, loop: ast.For | ast.While) -> list[ast.AST]:
        """The loop's body, and those of the program's functions that it calls."""
        reached, entered = list(working_nodes(loop.body)), set()
        for node in reached:
            if called_name(node) not in entered:
                entered.add(called_name(node))
                reached.extend(self._body_of(node))
        return reached

    def _loops_in(self, parent: ast.AST) -> Iterator[ast.For | ast.While]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, (ast.For, ast.While)) and not isinstance(parent, ast.ClassDef) and is_markable(node):
                yield node
            if not is_opaque(node):
                yield from self._loops_in(node)


def is_opaque(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return isinstance(node, (ast.AsyncFunctionDef, ast.expr))
    decorators = " ".join(ast.dump(decorator) for decorator in node.decorator_list)
    is_generator = any(isinstance(inner, (ast.Yield, ast.YieldFrom)) for inner in ast.walk(node))
    return node.name in PARTS_OF_A_STEP or is_generator or "compile" in decorators or "jit" in decorators


def is_markable(loop: ast.For | ast.While) -> bool:
    operations = (ast.Call, ast.BinOp, ast.AugAssign, ast.Subscript, ast.Compare, ast.UnaryOp, ast.Attribute)
    # `print(model(x))` is work, but a loop that prints numbers from a list is not.
    calls = [called_name(node) for node in ast.walk(ast.Module(loop.body, [])) if isinstance(node, ast.Call)]
    works = bool(set(calls) - REPORTING_CALLS) or any(isinstance(n, operations) for n in working_nodes(loop.body))
    if isinstance(loop, ast.While):
        return works and not loop.orelse
    header = list(ast.walk(loop.iter))
    return works and not any(isinstance(n, NOT_IN_A_LAMBDA) or called_name(n) in ("super", "locals") for n in header)


class MarkLoops(ast.NodeTransformer):
    """`for x in xs` becomes `for x in __loop__(0, lambda: xs)`, and `while` a `for` with its test inside."""

    def __init__(self, tree: ast.Module) -> None:
        finder = LoopFinder(tree)
        self._numbers = {loop: number for number, loop in enumerate(finder.loops)}
        self.sites = [finder.site(loop) for loop in finder.loops]

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if node in self._numbers:
            marked: Any = placed(f"{LOOP_HOOK}({self._numbers[node]}, lambda: None)", node.iter)
            marked.value.args[1].body, node.iter = node.iter, marked.value
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if node not in self._numbers:
            return node
        marked: Any = placed(f"for __turn__ in {LOOP_HOOK}({self._numbers[node]}):\n if not None: break", node.test)
        marked.body[0].test.operand = node.test
        marked.body += node.body
        return ast.copy_location(marked, node)  # type: ignore[no-any-return]
