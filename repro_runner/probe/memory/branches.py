"""Finds the branches that work on the device or choose its work, and counts how often a loop takes each.

A level curve says nothing about code that has not run yet, such as an evaluation at every 5,000th step.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

from repro_runner.probe.failures import placed
from repro_runner.probe.loops import LoopFinder, called_name, filled_names, is_opaque
from repro_runner.probe.memory.schedules import Scalars
from repro_runner.probe.memory.stages import SlowCounter, SlowCounters
from repro_runner.probe.memory.steering import Steering, is_zero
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
STAGE_HOOK, BOUND_HOOK, MILESTONE_HOOK, DIVIDEND_HOOK = "__stage__", "__bound__", "__milestone__", "__dividend__"
COUNTING_CALLS = {"range", "trange", "count"}
CHANCE_AND_CLOCKS = {"time", "perf_counter", "monotonic", "now", "random"}
EVICTING_CALLS = {"pop", "popleft", "popitem"}
COMPILING_NAMES = {"compile", "jit", "export", "fx"}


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
        for node in repeated:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and work.is_own(node.value):
                owner = getattr(node.value.func, "value", node)  # `replay` in `replay.push(row)`
                self._filled |= {name_of(owner)} - {"", "self"}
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
        if isinstance(node, ast.Assign):  # `n = n + 1`, or `n = min(n + 1, most)`
            changed = {name_of(part.left) for part in self._plain_parts(node.value) if isinstance(part, ast.BinOp)}
            return (targets_of(node) & changed) - self._work.tensors
        return set()

    def _plain_parts(self, value: ast.AST) -> Iterator[ast.AST]:
        for node in nodes_below(value, enters=lambda call: not self._work.is_foreign(call)):
            yield node
            if isinstance(node, ast.Call) and self._work.is_own(node):
                yield node.func  # which stands for what it returns, as in `agent.is_ready()`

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


def without_clamping(code: list[Any], test: ast.expr) -> list[Any]:
    """Leaves out what only keeps the tested value in its range, as in `if end > length: end = length`."""
    tested = set(map(name_of, ast.walk(test))) if isinstance(test, ast.Compare) else set()
    return [part for part in code if not (isinstance(part, ast.Assign) and targets_of(part) <= tested)]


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


def is_a_whole_quotient(value: Any) -> bool:
    if called_name(value) in ("int", "floor") and value.args:
        return isinstance(getattr(value.args[0], "op", None), ast.Div)
    return isinstance(getattr(value, "op", None), ast.FloorDiv)


def switches_in(tree: ast.Module, steering: Steering) -> Iterator[tuple[ast.expr, tuple[bool, ...]]]:
    """Finds the values that can change the work with no `if`, each with the answers that it has to give."""
    choices = [node for node in ast.walk(tree) if isinstance(node, ast.IfExp)]
    read_already = {node for choice in choices for node in ast.walk(choice.test)}
    for node in ast.walk(tree):
        if not isinstance(node, ast.expr) or node in read_already or node not in steering.nodes:
            continue
        if isinstance(node, ast.BoolOp):  # `step % 500 or evaluate()`
            yield from ((operand, (isinstance(node.op, ast.And),)) for operand in node.values[:-1])
        elif isinstance(node, ast.Compare):  # `dropout(x, training=step > 2000)`
            yield node, (True, False)
        elif is_a_whole_quotient(node):  # `torch.ones(1 + step // 2000)`
            yield node, (True,)


class Branches:
    """Read from the untouched tree. `mark` then turns `if test` into `if __branch__(0, test)`.

    A value that steers work in another way becomes `__switch__(0, value)`, and a slow counter
    `__stage__(0, counter)`.
    """

    def __init__(self, tree: ast.Module, finder: LoopFinder, work: Work, steering: Steering) -> None:
        self._work, self._steering, self._progress = work, steering, Progress(tree, finder, work)
        self._scalars = Scalars(tree, work, steering, finder, lambda value: self._kind_of_value(value) != "other")
        self.arms: dict[tuple[int, bool], Arm] = {}
        """By the test's number, and the answer that leads to the arm."""
        self._tests: list[Any] = []
        self._inserted: list[tuple[list[ast.stmt], ast.stmt, int, bool]] = []  # for branches that have no test
        self._switches: set[ast.AST] = set()
        self._hooks: dict[ast.AST, list[tuple[str, int]]] = defaultdict(list)  # each with its test's number
        self.dividends: dict[int, list[int]] = {}
        """For the test of a slow counter, the numbers of its dividends."""
        self._tree, self._traced = tree, traced_nodes(tree, finder)
        for node in ast.walk(tree):
            self._read_tests_below(node)
        for value, answers in switches_in(tree, steering):
            self._read_switch(value, answers)
        self.counters = SlowCounters(tree, work, steering, finder, self._kind_of_value)
        self._read_stages(finder)
        for loop in finder.loops:
            if isinstance(loop, ast.While) and work.is_done_by(loop.body):
                self._read_switch(loop.test, (True,))
            if statement := work_after_the_inner_loop(loop, finder, work):
                self._add_arm_before(statement, loop.body, "recurring")  # it runs only once in each epoch

    def mark(self) -> None:
        MarkValues(self._hooks).visit(self._tree)
        for number, node in enumerate(self._tests):
            if node:
                node.test = given_to(BRANCH_HOOK, number, node.test)
        for body, statement, number, answer in self._inserted:
            body.insert(body.index(statement), placed(f"{BRANCH_HOOK}({number}, {answer})", statement))

    def add_stages(self, line: int) -> int:
        """Adds the branch that a slow counter takes when it settles, and returns its test's number."""
        self.arms[len(self._tests), True] = Arm(line, "once")
        self._tests.append(None)
        return len(self._tests) - 1

    def _read_stages(self, finder: LoopFinder) -> None:
        counters = [*self.counters.all, *map(SlowCounter, self._scalars.that_may_wait())]
        choosing = [*self._steering.nodes, *(part for node in self._tests if node for part in ast.walk(node.test))]
        for node in dict.fromkeys(node for loop in finder.loops for node in finder.reached_from(loop.body)):
            for loop in [node] if isinstance(node, ast.For) else getattr(node, "generators", []):
                tests = set(ast.walk(node)).intersection(choosing)
                counters += self.counters.in_schedule(loop, [part for part in ast.walk(node) if part in tests])
        for counter in counters:
            if counter.value not in self._traced:
                self._add_counter(counter)
        for node in ast.walk(self._tree):  # `max(0, step - 2000)` turns on late, whereas `max(0, 8 - step % 9)` clamps
            is_a_ramp = isinstance(node, ast.Call) and called_name(node) == "max" and any(map(is_zero, node.args))
            if is_a_ramp and node in self._steering.nodes and self._kind_of_value(node) == "once":
                self._read_switch(node, (True,))

    def _add_counter(self, counter: SlowCounter) -> None:
        number = self.add_stages(counter.value.lineno)
        for hook, value in (
            (STAGE_HOOK, counter.value),
            (BOUND_HOOK, counter.bound),
            (MILESTONE_HOOK, counter.milestone),
        ):
            if value:
                self._hooks[value].append((hook, number))
        for dividend in set(counter.dividends) - self._traced:
            self.dividends.setdefault(number, []).append(len(self._tests))
            self._hooks[dividend].append((DIVIDEND_HOOK, len(self._tests)))
            self._tests.append(None)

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
                    self._read_test(node, node.body, node.orelse + block[position + 1 :] * leaves, block[:position])
                elif hasattr(node, "subject") and node not in self._traced:
                    self._read_match(node, block)

    def _read_test(
        self, node: ast.If | ast.IfExp, if_true: list[Any], if_false: list[Any], before: Sequence[Any] = ()
    ) -> None:
        """`before` are the statements that come before it in its block."""
        if node in self._traced:
            return
        if self._work.reads_memory(node.test):
            return  # a build that leaks and one that does not are meant to differ here
        kind, number = self._progress.kind_of(node.test, if_true), len(self._tests)
        part = self._part_that_follows(node.test)
        working = []
        stays_taken = kind == "once" and not any(isinstance(each, ast.Eq) for each in ast.walk(node.test))
        for answer, code, other in ((True, if_true, if_false), (False, if_false, if_true)):
            steers = kind != "other" and self._steering.is_changed_by(without_clamping(code, node.test))
            steers |= stays_taken and self._scalars.begin_to_vary_in(code, other, before)
            if steers or self._work.is_done_by(code):
                self.arms[number, answer] = Arm(node.lineno, "other" if part else kind)
                working.append(answer)
            elif kind != "other" and evicts(code):
                self.arms[number, answer] = Arm(node.lineno, "evicts")
            elif kind != "other" and any(called_name(call) in FREES_MEMORY for call in self._work.calls_in(code)):
                self.arms[number, answer] = Arm(node.lineno, "frees")
        if (number, True) in self.arms or (number, False) in self.arms:
            self._tests.append(node)
        if part and working:
            self._add_switch(part, working, kind)

    def _part_that_follows(self, test: ast.expr) -> ast.expr | None:
        """Finds `step > 2000` in `uses_ema and step > 2000`. No run is long enough to turn an option on."""
        if not isinstance(test, ast.BoolOp):
            return None
        places = [at for at, operand in enumerate(test.values) if self._progress.kind_of(operand, []) != "other"]
        span = slice(places[0], places[-1] + 1) if places else slice(None)
        operands = test.values[span]
        if len(operands) == len(test.values):
            return None
        if len(operands) > 1:  # brackets around them change nothing
            test.values[span] = [ast.copy_location(ast.BoolOp(test.op, operands), test)]
        return test.values[places[0]]

    def _read_switch(self, value: Any, answers: Sequence[bool]) -> None:
        kind = self._kind_of_value(value)
        if kind != "other" and value not in self._switches and value not in self._traced:
            self._add_switch(value, answers, kind)

    def _kind_of_value(self, value: Any) -> str:
        is_plain = not self._work.may_be_a_tensor(value, self._work.tensors) and not self._work.reads_memory(value)
        return self._progress.kind_of(value, []) if is_plain else "other"

    def _add_switch(self, value: ast.expr, answers: Sequence[bool], kind: str) -> None:
        self._switches.add(value)
        self._hooks[value].append((SWITCH_HOOK, len(self._tests)))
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
                self._add_arm_before(handler.body[0], handler.body, "recurring")

    def _read_match(self, match: Any, block: list[ast.stmt]) -> None:
        kind = self._progress.kind_of(match.subject, [])
        for case in match.cases:
            if isinstance(case.body[-1], ast.Raise):
                continue
            if self._work.is_done_by(case.body) or (kind != "other" and self._steering.is_changed_by(case.body)):
                self._inserted.append((block, match, len(self._tests), False))
                self._add_arm_before(case.body[0], case.body, kind)

    def _add_arm_before(self, statement: ast.stmt, body: list[ast.stmt], kind: str) -> None:
        """Counts how often a statement is reached, where no test leads to it."""
        self.arms[len(self._tests), True] = Arm(statement.lineno, kind)
        self._inserted.append((body, statement, len(self._tests), True))
        self._tests.append(None)


class MarkValues(ast.NodeTransformer):
    def __init__(self, hooks: dict[ast.AST, list[tuple[str, int]]]) -> None:
        self._hooks = hooks

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        for hook, number in self._hooks.get(node, []):
            node = given_to(hook, number, node)
        return node
