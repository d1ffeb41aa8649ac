"""Follows the slow counters that pick a loop's work, such as `step // 2000` in `stages[step // 2000]`.

Each new value may bring other work, so a loop that is cut short has shown all its work only once the counter has
settled. `Branches` makes that a branch, and `Stage` says when it is taken.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

from repro_runner.probe.loops import LoopFinder, called_name
from repro_runner.probe.memory.steering import Steering
from repro_runner.probe.work import Work, assigned_names, name_of

MOST_STAGES = 24  # a counter that changes more often is a size or an offset
ROUNDING_CALLS = {"int", "floor", "ceil", "round"}


class Stage:
    """One counter in one run of a loop."""

    def __init__(self) -> None:
        self.bound: Any = None
        self.has_settled = self._has_fallen = False
        self._value: float | None = None
        self._last_milestone: float | None = None
        self._changes = 0

    @property
    def only_rises(self) -> bool:
        return self._changes > 0 and not self._has_fallen

    def note(self, value: object) -> None:
        """Settles once the counter starts again, reaches its bound, or has changed too often to count stages."""
        if not isinstance(value, (int, float)):
            self.has_settled = True
            return
        last, self._value = value if self._value is None else self._value, value
        self._changes += value != last
        self._has_fallen |= value < last
        if self._last_milestone is not None:  # the schedule has been read once the counter moves on
            is_through = value > last >= self._last_milestone
        else:
            is_through = self._changes > MOST_STAGES or (isinstance(self.bound, (int, float)) and value >= self.bound)
        is_a_rate = value != last and value % 1 != 0  # a fraction picks no stage, and has only to begin to vary
        self.has_settled |= is_through or is_a_rate or self._has_fallen

    def note_milestone(self, milestone: object) -> None:
        if isinstance(milestone, (int, float)):
            self._last_milestone = max(milestone, self._last_milestone or 0)


@dataclass
class SlowCounter:
    value: ast.expr
    bound: ast.expr | None = None
    milestone: ast.expr | None = None
    dividends: list[ast.expr] = field(default_factory=list)
    """If there are any, one has to rise through the loop. `len(data) // 8`, for one, only looks like a counter."""


def lookup_indices(steering: Steering) -> Iterator[ast.AST]:
    """Finds the values that pick work from a table, or say how many of its parts run."""
    for node in steering.nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            yield node.slice
        elif isinstance(node, ast.Call) and called_name(node) in ("get", "range"):
            yield from node.args


def counts_outer_turns(loop: ast.AST, finder: LoopFinder) -> bool:
    """Says whether a loop counts, and has another inside it."""
    if not isinstance(loop, ast.For) or not {"range", "trange"} & set(map(called_name, ast.walk(loop.iter))):
        return False
    return any(node in finder.loops for node in finder.reached_from(loop.body))


class SlowCounters:
    """A slow counter is an epoch, a whole quotient of the step, or a name that a branch counts up.

    `kind_of` gives the kind of an `Arm` that a plain value would make, and `other` for any other value.
    """

    def __init__(
        self, tree: ast.Module, work: Work, steering: Steering, finder: LoopFinder, kind_of: Callable[[Any], str]
    ) -> None:
        self._work, self._steering, self._kind_of = work, steering, kind_of
        nodes: list[Any] = list(ast.walk(tree))
        counting = {node: self._counted_up_by(node) for node in nodes if isinstance(node, ast.If)}
        by_hand = {name for names in counting.values() for name in names}
        outer = [node for node in nodes if node in finder.loops and counts_outer_turns(node, finder)]
        self._own_counts = by_hand.union(*(assigned_names(loop.target) for loop in outer))
        self._slow = work.spread(self._own_counts, self._is_slow)
        self.picking = Steering(tree, work, list(lookup_indices(steering)), self._has_an_end)
        """What picks the work with nothing to bound it."""
        self.all = [counter for node in nodes if node in self.picking.stops for counter in self._limited_in(node)]
        for branch, names in counting.items():
            if names & self.picking.names:
                guards = [counter for node in ast.walk(branch.test) for counter in self._guarded_by(node, names)]
                self.all += guards
                by_hand -= names if guards else set()
        for node in nodes:
            is_read = name_of(node) in by_hand and isinstance(node.ctx, ast.Load)
            if node in self.picking.nodes and (is_read or self._dividend_of(node)):
                self.all.append(SlowCounter(node, dividends=self._dividends_in(node)))

    def _advances(self, value: ast.AST) -> bool:
        return self._kind_of(value) == "once"

    def _counted_up_by(self, branch: ast.If) -> set[str]:
        """Gives `stage` for `if step % 2000 == 0: stage += 1`."""
        increments = [each for each in branch.body if isinstance(each, ast.AugAssign)]
        names = {name_of(each.target) for each in increments if getattr(each.value, "value", None) == 1} - {""}
        return names if names and self._kind_of(branch.test) != "other" else set()

    def _dividend_of(self, node: Any) -> ast.expr | None:
        """Gives `step` for a whole quotient such as `step // 2000`, and None for any other node."""
        dividend, name = None, called_name(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):
            dividend = node.left
        elif name in ROUNDING_CALLS and len(node.args) == 1 and self._steering.is_a_float(node.args[0]):
            dividend = node.args[0]
        elif name.startswith("bisect") and len(node.args) > 1:
            dividend = node.args[1]
        return dividend if dividend and self._advances(node) else None

    def _dividends_in(self, counter: ast.AST) -> list[ast.expr]:
        """Lists those of the quotients that a counter is made from. It lists none if a count of its own has a part."""
        parts = list(ast.walk(counter))
        for part in parts:  # which grows meanwhile
            if name_of(part) in self._own_counts:
                return []
            values = self._work.values_of(name_of(part)) if name_of(part) in self._slow else []
            parts += [node for value in values if value not in parts for node in ast.walk(value)]
        return list(filter(None, map(self._dividend_of, parts)))

    def _is_slow(self, value: ast.AST, names: set[str]) -> bool:
        return any(name_of(node) in names or self._dividend_of(node) for node in ast.walk(value))

    def _is_bounded_by(self, counter: ast.expr, bound: ast.expr) -> bool:
        return self._is_slow(counter, self._slow) and self._advances(counter) and not self._advances(bound)

    def _has_an_end(self, node: ast.AST) -> bool:
        """Says whether this bounds a counter, or is a comparison, which is a branch of its own."""
        return isinstance(node, ast.Compare) or any(self._limited_in(node))

    def _limited_in(self, node: Any) -> Iterator[SlowCounter]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and self._is_bounded_by(node.left, node.right):
            yield SlowCounter(node, dividends=self._dividends_in(node))  # it settles by starting again
        elif called_name(node) == "min" and len(node.args) == 2:
            for counter, bound in (node.args, node.args[::-1]):
                if self._is_bounded_by(counter, bound):
                    yield SlowCounter(counter, bound, dividends=self._dividends_in(counter))

    def _guarded_by(self, test: ast.AST, names: set[str]) -> Iterator[SlowCounter]:
        """Finds the bound in `if is_due and stage < 7: stage += 1`."""
        if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Lt):
            return
        if names & set(map(name_of, ast.walk(test.left))):
            yield SlowCounter(test.left, test.comparators[0])

    def in_schedule(self, loop: Any, tests: list[ast.AST]) -> Iterator[SlowCounter]:
        """Finds the tests that stand for many, as in `for start in milestones: if step >= start`."""
        items = assigned_names(loop.target) if called_name(loop.iter) not in ("range", "trange") else set()
        for test in tests:
            if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Gt, ast.GtE, ast.Lt, ast.LtE)):
                for counter, item in ((test.left, test.comparators[0]), (test.comparators[0], test.left)):
                    if name_of(item) in items and self._advances(counter) and not self._advances(item):
                        yield SlowCounter(counter, milestone=item)
