"""Finds the branches that work on the device, and counts how often a loop takes each.

A level curve says nothing about code that has not run yet, such as an evaluation at every 5,000th step.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any, Iterator

from repro_runner.probe.failures import placed
from repro_runner.probe.loops import LoopFinder, called_name, filled_names, is_opaque, working_nodes
from repro_runner.probe.work import (
    FREES_MEMORY,
    Flow,
    Work,
    assigned_names,
    assignments_of,
    name_of,
    nodes_below,
    targets_of,
)

BRANCH_HOOK, SWITCH_HOOK = "__branch__", "__switch__"
COUNTING_CALLS = {"range", "trange", "count"}
CHANCE_AND_CLOCKS = {"time", "perf_counter", "monotonic", "now", "random"}
EVICTING_CALLS = {"pop", "popleft", "popitem"}
COMPILING_NAMES = {"compile", "jit", "export", "fx"}
_DECIDES_NO_WORK = (ast.If, ast.Assert, ast.Raise, ast.FunctionDef, ast.ClassDef)  # an `if` has arms of its own


@dataclass(frozen=True)
class Arm:
    """One way out of a test.

    Its `kind` is `once` if the test changes once as the loop advances, like `step >= 2000`, and `recurring` if it may
    do so again and again, like `step % 500 == 0`. An `other` test does not follow the loop's progress. An arm that
    `evicts` does no work, but keeps a cache of the program's within its bound. One that `frees` gives memory back.
    """

    line: int
    kind: str


def given_to(hook: str, number: int, value: ast.expr) -> ast.expr:
    call: Any = placed(f"{hook}({number}, None)", value)
    call.value.args[1] = value
    return call.value  # type: ignore[no-any-return]


def names_set_to_none(tree: ast.Module) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(tree):
        for targets, value in assignments_of(node):
            if isinstance(value, ast.Constant) and value.value is None:
                names |= targets
    return names


class Progress:
    """The names whose values follow a loop's progress."""

    def __init__(self, tree: ast.Module, finder: LoopFinder, work: Work) -> None:
        self._work = work
        repeated = [node for loop in finder.loops for node in finder.reached_from(loop.body)]
        self._filled = filled_names(repeated)
        counters = {name for node in ast.walk(tree) for name in self._counted_by(node)}
        for loop in finder.loops:
            if isinstance(loop, ast.For) and loop not in repeated:
                counters |= assigned_names(loop.target) - work.tensors
        # `if step == 2000: averages = True` makes the flag follow the step.
        flags: list[Flow] = []
        unset = names_set_to_none(tree)
        for branch in ast.walk(tree):
            if isinstance(branch, ast.If):
                for statement in branch.body + branch.orelse:
                    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant):
                        flags.append((targets_of(statement), branch.test))
                    elif isinstance(statement, ast.Assign):  # as does `ema = copy(model)`, for `if ema is not None`
                        flags.append((targets_of(statement) & unset, branch.test))
        self._names = work.spread(counters, self._is_a_number_that_follows, flags)
        self._recurring = work.spread(set(), self._recurs, flags)

    def kind_of(self, test: ast.expr, arms: list[ast.AST]) -> str:
        if not self._follows(test, self._names):
            return "other"
        below = [node for arm in arms for node in ast.walk(arm)]
        reset = {name for node in below if isinstance(node, ast.Assign) for name in targets_of(node)}
        reset |= {name_of(node.value) for node in below if isinstance(node, ast.Attribute) and node.attr == "clear"}
        # `if best is None: best = x` sets its own flag for good, whereas `if waited > 500: waited = 0` starts again.
        is_threshold = any(isinstance(node, (ast.Gt, ast.GtE, ast.Eq, ast.Lt, ast.LtE)) for node in ast.walk(test))
        tested = {name_of(node) for node in ast.walk(test) if is_threshold} - {""}
        return "recurring" if self._recurs(test, self._recurring) or tested & reset else "once"

    def _counted_by(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.For):
            calls = {called_name(inner) for inner in ast.walk(node.iter)}
            if "enumerate" in calls and isinstance(node.target, ast.Tuple):
                return assigned_names(node.target.elts[0])
            return assigned_names(node.target) if calls & COUNTING_CALLS else set()
        if isinstance(node, ast.AugAssign):
            is_a_count = isinstance(node.value, (ast.Constant, ast.Name)) or called_name(node.value) in ("len", "size")
            return targets_of(node) - self._work.tensors if is_a_count else set()
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.BinOp):
            return (targets_of(node) & {name_of(node.value.left)}) - self._work.tensors
        return set()

    def _plain_parts(self, value: ast.AST) -> Iterator[ast.AST]:
        return nodes_below(value, enters=lambda call: not self._work.is_foreign(call))

    def _is_a_number_that_follows(self, value: ast.AST, names: set[str]) -> bool:
        return self._follows(value, names) and not self._work.may_be_a_tensor(value, self._work.tensors)

    def _follows(self, value: ast.AST, names: set[str]) -> bool:
        for node in self._plain_parts(value):
            if name_of(node) in names or called_name(node) in CHANCE_AND_CLOCKS:
                return True
            if called_name(node) == "len" and self._filled & set(map(name_of, ast.walk(node))):
                return True
        return False

    def _recurs(self, value: ast.AST, names: set[str]) -> bool:
        for node in self._plain_parts(value):
            if name_of(node) in names or called_name(node) in CHANCE_AND_CLOCKS | {"divmod"}:
                return True
            if isinstance(node, (ast.Mod, ast.BitAnd, ast.In)):
                return True
        return False


def evicts(code: list[Any]) -> bool:
    for node in (node for part in code for node in ast.walk(part)):
        if called_name(node) in EVICTING_CALLS:
            return True
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Del):
            return True
        for names, value in assignments_of(node):
            if isinstance(getattr(value, "slice", None), ast.Slice) and assigned_names(value) <= names:
                return True  # as in `recent = recent[-100:]`
    return False


def traced_nodes(tree: ast.Module, finder: LoopFinder) -> set[ast.AST]:
    """Finds the code that a compiler may trace. It would trace our hook too."""
    if not any(name_of(node) in COMPILING_NAMES for node in ast.walk(tree)):
        return set()
    roots: list[Any] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and is_opaque(node):
            roots += node.body
        elif isinstance(node, ast.Call) and COMPILING_NAMES & set(map(name_of, ast.walk(node.func))):
            roots += [node, *(ast.Call(part, [], []) for part in ast.walk(node) if isinstance(part, ast.expr))]
    return set(finder.reached_from(roots))


def work_after_the_inner_loop(loop: ast.For | ast.While, finder: LoopFinder, work: Work) -> ast.stmt | None:
    has_looped = False
    for statement in loop.body:
        if has_looped and work.is_done_by([statement]):
            return statement
        has_looped = has_looped or any(node in finder.loops for node in finder.reached_from([statement]))
    return None


def header_of(statement: ast.AST) -> list[ast.AST]:
    """Returns the expressions that a statement evaluates itself, without those of the statements inside it."""
    if not isinstance(statement, ast.stmt) or isinstance(statement, _DECIDES_NO_WORK):
        return []
    return [part for part in ast.iter_child_nodes(statement) if isinstance(part, (ast.expr, ast.withitem))]


def switches_in(header: list[ast.AST], is_a_loops_test: bool) -> Iterator[tuple[ast.expr, tuple[bool, ...]]]:
    """Finds the values that can change a statement's work with no `if`, each with the answers that it has to give."""
    choices = [node for part in header for node in ast.walk(part) if isinstance(node, ast.IfExp)]
    read_already = {node for choice in choices for node in ast.walk(choice.test)}
    for node in working_nodes(header):
        if node in read_already:
            continue
        if isinstance(node, ast.BoolOp):  # `step % 500 or evaluate()`
            yield from ((operand, (isinstance(node.op, ast.And),)) for operand in node.values[:-1])
        elif isinstance(node, ast.Compare):  # `dropout(x, training=step > 2000)`
            yield node, (True,) if is_a_loops_test else (True, False)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):  # `layers[step // 2000](x)`
            yield node, (True,)


class Branches:
    """Read from the untouched tree. `mark` then turns `if test` into `if __branch__(0, test)`.

    A value that steers work in another way becomes `__switch__(0, value)`.
    """

    def __init__(self, tree: ast.Module, finder: LoopFinder, work: Work) -> None:
        self._work, self._progress = work, Progress(tree, finder, work)
        self.arms: dict[tuple[int, bool], Arm] = {}
        """By the test's number, and the answer that leads to the arm."""
        self._tests: list[Any] = []
        self._inserted: list[tuple[list[ast.stmt], ast.stmt, int, bool]] = []  # for branches that have no test
        self._switches: dict[ast.AST, int] = {}
        self._tree, self._traced = tree, traced_nodes(tree, finder)
        for node in ast.walk(tree):
            self._read_tests_below(node)
        for node in self._statements_that_steer_work():
            self._read_switches(node)
        for loop in finder.loops:
            if statement := work_after_the_inner_loop(loop, finder, work):
                self._add_end_of_epoch(loop.body, statement)

    def mark(self) -> None:
        MarkSwitches(self._switches).visit(self._tree)
        for number, node in enumerate(self._tests):
            if node:
                node.test = given_to(BRANCH_HOOK, number, node.test)
        for body, statement, number, answer in self._inserted:
            body.insert(body.index(statement), placed(f"{BRANCH_HOOK}({number}, {answer})", statement))

    def _read_tests_below(self, parent: ast.AST) -> None:
        if isinstance(parent, ast.IfExp):
            self._read_test(parent, [parent.body], [parent.orelse])
        if isinstance(parent, ast.Try) and parent not in self._traced:
            self._read_end_of_batches(parent)
        for _, block in ast.iter_fields(parent):
            for position, node in enumerate(block if isinstance(block, list) else []):
                if isinstance(node, ast.If):
                    # After `if step < 2000: continue`, the rest of the block is the other arm.
                    leaves = isinstance(node.body[-1], (ast.Continue, ast.Return))
                    self._read_test(node, node.body, node.orelse + block[position + 1 :] * leaves)

    def _read_test(self, node: ast.If | ast.IfExp, if_true: list[Any], if_false: list[Any]) -> None:
        if node in self._traced:
            return
        if self._work.reads_memory(node.test):
            return  # a build that leaks and one that does not are meant to differ here
        kind, number = self._progress.kind_of(node.test, if_true), len(self._tests)
        for answer, code in ((True, if_true), (False, if_false)):
            if self._work.is_done_by(code):
                self.arms[number, answer] = Arm(node.lineno, kind)
            elif kind != "other" and evicts(code):
                self.arms[number, answer] = Arm(node.lineno, "evicts")
            elif kind != "other" and any(called_name(call) in FREES_MEMORY for call in self._work.calls_in(code)):
                self.arms[number, answer] = Arm(node.lineno, "frees")
        if (number, True) in self.arms or (number, False) in self.arms:
            self._tests.append(node)

    def _statements_that_steer_work(self) -> list[ast.AST]:
        """Lists those that work, and those that give them a value, as `is_warm = step > 2000` may."""
        statements = [node for node in ast.walk(self._tree) if header_of(node) and node not in self._traced]
        working = {statement for statement in statements if self._work.is_done_by([statement])}
        used = {name_of(node) for statement in working for node in working_nodes(header_of(statement))}
        return [statement for statement in statements if statement in working or targets_of(statement) & used]

    def _read_switches(self, statement: ast.AST) -> None:
        for value, answers in switches_in(header_of(statement), isinstance(statement, ast.While)):
            is_plain = not self._work.may_be_a_tensor(value, self._work.tensors) and not self._work.reads_memory(value)
            kind = self._progress.kind_of(value, [])
            if is_plain and kind != "other" and value not in self._switches and value not in self._traced:
                self._switches[value] = len(self._tests)
                self.arms.update({(len(self._tests), answer): Arm(value.lineno, kind) for answer in answers})
                self._tests.append(None)

    def _read_end_of_batches(self, attempt: ast.Try) -> None:
        """A loop that calls `next` on its batches ends each epoch in a handler of `StopIteration`."""
        for handler in attempt.handlers:
            others = [
                each for each in handler.body if called_name(getattr(each, "value", each)) not in ("iter", "next")
            ]
            if handler.type and name_of(handler.type) == "StopIteration" and self._work.is_done_by(others):
                self._inserted.append((attempt.body, attempt.body[0], len(self._tests), False))
                self._add_end_of_epoch(handler.body, handler.body[0])

    def _add_end_of_epoch(self, body: list[ast.stmt], statement: ast.stmt) -> None:
        """What follows an epoch's batches runs only once in each epoch, so it is a branch too."""
        self.arms[len(self._tests), True] = Arm(statement.lineno, "recurring")
        self._inserted.append((body, statement, len(self._tests), True))
        self._tests.append(None)


class MarkSwitches(ast.NodeTransformer):
    def __init__(self, numbers: dict[ast.AST, int]) -> None:
        self._numbers = numbers

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        return given_to(SWITCH_HOOK, self._numbers[node], node) if node in self._numbers else node
