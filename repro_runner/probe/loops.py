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
PARTS_OF_A_STEP = {"forward", "backward", "__getitem__", "__call__"}
NOT_IN_A_LAMBDA = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
# A generator that is given to one of these runs there and then, as a comprehension does.
CONSUMING_CALLS = {"sum", "list", "tuple", "set", "sorted", "max", "min"}
# A loop with no other calls starts workers, or waits for them. The work is in their own loops.
STARTING_CALLS, JOINING_CALLS = {"Thread", "start", "submit"}, {"join", "result"}


@dataclass
class Site:
    """What the source says about one loop."""

    line: int
    varies: bool = False  # its work changes from one iteration to the next
    enlarges: bool = False  # it makes a tensor larger each time
    assigns: frozenset[str] | None = None  # the variables that it rebinds; None if it may enlarge a part of any
    feeds: bool = False  # it does nothing but collect what later code uses
    feeds_a_loop: bool = False
    has_inner: bool = False
    is_comprehension: bool = False
    is_in_a_constructor: bool = False

    @property
    def only_prepares(self) -> bool:
        """It is never the reporter's count of steps within another loop, and is never lengthened."""
        return self.is_comprehension or self.is_in_a_constructor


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


def assigned_names(nodes: list[ast.AST]) -> frozenset[str]:
    return frozenset(names_in(node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)))


def may_enlarge_a_part(node: ast.AST) -> bool:
    """Says whether it joins tensors, or stores a call's result inside an object, as `self.mask = ones(n)` does."""
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        return any(isinstance(target, (ast.Attribute, ast.Subscript)) for target in node.targets)
    return called_name(node) in ENLARGING_CALLS


def draws_sizes(reached: list[ast.AST]) -> bool:
    return "random" in names_in(reached) or any(called_name(node) == "randint" for node in reached)


def entry_of(comprehension: Any) -> list[ast.expr]:
    if isinstance(comprehension, ast.DictComp):
        return [comprehension.key, comprehension.value]
    return [comprehension.elt]


def comprehensions_in(parent: ast.AST, statement: Any = None) -> Iterator[tuple[ast.AST, ast.stmt]]:
    """Finds the outermost comprehensions that do work, each with its statement."""
    for node in ast.iter_child_nodes(parent):
        is_consumed = isinstance(node, ast.GeneratorExp) and called_name(parent) in CONSUMING_CALLS
        if is_consumed or isinstance(node, (ast.ListComp, ast.SetComp, ast.DictComp)):
            found: Any = node
            items = found.generators[0].iter
            if does_something([*entry_of(found), items]) and fits_a_lambda(items):
                yield node, statement
        elif isinstance(parent, ast.ClassDef) and not isinstance(node, ast.FunctionDef):
            continue  # a lambda could not see the class's names
        elif isinstance(node, ast.stmt):
            if not is_opaque(node):
                yield from comprehensions_in(node, node)
        elif not isinstance(node, (ast.Lambda, ast.GeneratorExp)):
            yield from comprehensions_in(node, statement)


class LoopFinder:
    def __init__(self, tree: ast.Module) -> None:
        self._functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        self._working = list(working_nodes(tree.body))
        constructors = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name == "__init__"]
        self._in_constructors = {node for constructor in constructors for node in ast.walk(constructor)}
        functions = [node for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.Lambda))]
        in_functions = {node for function in functions for node in ast.walk(function)}
        self._has_enlarging_function = any(map(may_enlarge_a_part, in_functions - self._in_constructors))
        self.loops = list(self._loops_in(tree))
        self.comprehensions = dict(comprehensions_in(tree))
        """Each with the statement that it is in."""

    def site(self, loop: ast.For | ast.While) -> Site:
        if loop in self._in_constructors:
            return Site(loop.lineno, feeds=True, feeds_a_loop=True, is_in_a_constructor=True)
        body, reached = list(working_nodes(loop.body)), self.reached_from(loop.body)
        after = [node for node in self._working if getattr(node, "lineno", 0) > (loop.end_lineno or 0)]
        counters = names_in(ast.walk(loop.target if isinstance(loop, ast.For) else loop.test))
        used = names_in(node for node in body if isinstance(getattr(node, "ctx", None), ast.Load))
        statements = [called_name(node.value) for node in body if isinstance(node, ast.Expr)]
        only_collects = set(statements) <= FILLING_CALLS | REPORTING_CALLS
        collected = filled_names(body) | enlarged_names(body) if only_collects else set()
        may_enlarge_any = self._has_enlarging_function or any(map(may_enlarge_a_part, body))
        return Site(
            line=loop.lineno,
            varies=bool(counters & used) or draws_sizes(reached),
            enlarges=bool(enlarged_names(body)),
            assigns=None if may_enlarge_any else assigned_names(reached),
            feeds=bool(collected & names_in(after)),
            feeds_a_loop=self._reaches_a_loop(collected, after),
            has_inner=any(node in self.loops for node in reached),
        )

    def site_of_comprehension(self, comprehension: Any) -> Site:
        statement: Any = self.comprehensions[comprehension]
        parts = entry_of(comprehension)
        counters = names_in(node for each in comprehension.generators for node in ast.walk(each.target))
        varies = bool(counters & names_in(working_nodes(parts))) or draws_sizes(self.reached_from(parts))
        value: Any = getattr(statement, "value", None)
        if called_name(value) in CONSUMING_CALLS | REPORTING_CALLS and statement.value.args:
            value = statement.value.args[0]
        # Only a result that is dropped, or merely printed, can be cut short with no harm to later code.
        feeds = value is not comprehension or not isinstance(statement, (ast.Expr, ast.Assign))
        used = names_in(node for node in self._working if isinstance(getattr(node, "ctx", None), ast.Load))
        for target in getattr(statement, "targets", []):
            feeds = feeds or not isinstance(target, ast.Name) or target.id in used
        return Site(comprehension.lineno, varies=varies, feeds=feeds, is_comprehension=True)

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

    def reached_from(self, body: list[Any]) -> list[ast.AST]:
        """Lists the working nodes of a body, and those of the program's functions that it calls."""
        reached, entered = list(working_nodes(body)), set()
        for node in reached:
            if called_name(node) not in entered:
                entered.add(called_name(node))
                reached.extend(self._body_of(node))
        return reached

    def _loops_in(self, parent: ast.AST) -> Iterator[ast.For | ast.While]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.While) and node in self._in_constructors:
                continue  # it has no items to hand back whole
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


def does_something(body: list[Any]) -> bool:
    """`print(model(x))` is work, but printing numbers from a list is not, and neither is handling threads."""
    calls = {called_name(node) for part in body for node in ast.walk(part) if isinstance(node, ast.Call)}
    calls -= REPORTING_CALLS
    others = calls - {"append"}
    if others and (others <= STARTING_CALLS or others <= JOINING_CALLS):
        return False
    operations = (ast.Call, ast.BinOp, ast.AugAssign, ast.Subscript, ast.Compare, ast.UnaryOp, ast.Attribute)
    return bool(calls) or any(isinstance(node, operations) for node in working_nodes(body))


def fits_a_lambda(header: ast.expr) -> bool:
    nodes = ast.walk(header)
    return not any(isinstance(node, NOT_IN_A_LAMBDA) or called_name(node) in ("super", "locals") for node in nodes)


def is_markable(loop: ast.For | ast.While) -> bool:
    if isinstance(loop, ast.While):
        return does_something(loop.body) and not loop.orelse
    return does_something(loop.body) and fits_a_lambda(loop.iter)


class MarkLoops(ast.NodeTransformer):
    """`for x in xs` becomes `for x in __loop__(0, lambda: xs)`, and `while` a `for` with its test inside."""

    def __init__(self, tree: ast.Module) -> None:
        self.finder = finder = LoopFinder(tree)
        self._numbers = {loop: number for number, loop in enumerate([*finder.loops, *finder.comprehensions])}
        self.sites = [*map(finder.site, finder.loops), *map(finder.site_of_comprehension, finder.comprehensions)]

    def _hooked(self, loop: ast.AST, items: ast.expr) -> ast.expr:
        marked: Any = placed(f"{LOOP_HOOK}({self._numbers[loop]}, lambda: None)", items)
        marked.value.args[1].body = items
        return marked.value  # type: ignore[no-any-return]

    def _visit_comprehension(self, node: Any) -> Any:
        self.generic_visit(node)
        if node in self._numbers:
            node.generators[0].iter = self._hooked(node, node.generators[0].iter)
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if node in self._numbers:
            node.iter = self._hooked(node, node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if node not in self._numbers:
            return node
        marked: Any = placed(f"for __turn__ in {LOOP_HOOK}({self._numbers[node]}):\n if not None: break", node.test)
        marked.body[0].test.operand = node.test
        marked.body += node.body
        return ast.copy_location(marked, node)  # type: ignore[no-any-return]
