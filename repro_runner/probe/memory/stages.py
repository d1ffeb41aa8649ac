"""Follows the slow counters that choose a loop's work, such as `step // 2000` in `stages[step // 2000]`.

Each new value may bring other work, so a loop that is cut short has shown all its work only once the counter has
settled. `Branches` makes that a branch, and `Stage` says when it is taken.
"""

from __future__ import annotations

import ast
from typing import Any, Callable, Iterator

from repro_runner.probe.loops import called_name
from repro_runner.probe.memory.steering import Steering
from repro_runner.probe.work import Work, assigned_names, name_of

MOST_STAGES = 24  # a counter that changes more often is a size or an offset


class Stage:
    """One counter in one run of a loop."""

    def __init__(self) -> None:
        self.bound: Any = None
        self.has_settled = False
        self._value: float | None = None
        self._changes = 0

    def note(self, value: object) -> None:
        """Settles once the counter starts again, reaches its bound, or has changed too often to count stages."""
        if not isinstance(value, (int, float)):
            self.has_settled = True
            return
        last, self._value = value if self._value is None else self._value, value
        self._changes += value != last
        is_at_its_bound = isinstance(self.bound, (int, float)) and value >= self.bound
        self.has_settled |= value < last or is_at_its_bound or self._changes > MOST_STAGES


def names_an_epoch(loop: ast.AST) -> bool:
    return isinstance(loop, ast.For) and "epoch" in name_of(loop.target).lower()


def counted_up_by(branch: ast.If) -> set[str]:
    """Gives `stage` for `if step % 2000 == 0: stage += 1`."""
    increments = [each for each in branch.body if isinstance(each, ast.AugAssign)]
    return {name_of(each.target) for each in increments if getattr(each.value, "value", None) == 1} - {""}


class SlowCounters:
    """A slow counter is an epoch, a whole quotient of the step, or a name that a branch counts up.

    `advances` says whether a value follows the loop's progress, and does not merely recur.
    """

    def __init__(self, tree: ast.Module, work: Work, steering: Steering, advances: Callable[[ast.expr], bool]) -> None:
        self._steering, self._advances = steering, advances
        nodes: list[Any] = list(ast.walk(tree))
        epochs = {name for node in nodes if names_an_epoch(node) for name in assigned_names(node.target)}
        counting = {node: counted_up_by(node) & steering.names for node in nodes if isinstance(node, ast.If)}
        by_hand = {name for names in counting.values() for name in names}
        self._names = work.spread(epochs | by_hand, self._is_slow)
        guards = [node for branch, names in counting.items() if names for node in ast.walk(branch.test)]
        limiting = [node for node in nodes if node in steering.nodes and not isinstance(node, ast.Compare)]
        limiting += [node for node in guards if isinstance(node, ast.Compare)]
        self.bounded = {node: pair for node in limiting for pair in self._counter_and_bound(node)}
        """Each counter that chooses work and has a bound, by the `min`, `%` or `<` that joins the two."""
        # Comparisons and `match` statements are branches of their own.
        ends = {*self.bounded, *(getattr(node, "subject", None) for node in nodes)}
        self.unbounded = Steering(tree, work, lambda node: node in ends or isinstance(node, ast.Compare))
        by_hand -= {name_of(node) for counter, _ in self.bounded.values() for node in ast.walk(counter)}
        choosing = [node for node in nodes if node in self.unbounded.nodes]
        self.free = [node for node in choosing if self._is_a_quotient(node) or is_read(node, by_hand)]
        """Each counter that chooses work with nothing to bound it."""

    def _is_a_quotient(self, node: Any) -> bool:
        name = called_name(node)
        is_rounded = name in ("int", "floor") and bool(node.args) and self._steering.is_a_float(node.args[0])
        is_whole = is_rounded or isinstance(getattr(node, "op", None), ast.FloorDiv) or name.startswith("bisect")
        return is_whole and isinstance(node, ast.expr) and self._advances(node)

    def _is_slow(self, value: ast.AST, names: set[str]) -> bool:
        return any(name_of(node) in names or self._is_a_quotient(node) for node in ast.walk(value))

    def _counter_and_bound(self, node: Any) -> Iterator[tuple[ast.expr, ast.expr]]:
        pairs = []
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            pairs = [(node.left, node.right)]
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt):
            pairs = [(node.left, node.comparators[0])]
        elif called_name(node) == "min" and len(node.args) == 2:
            pairs = [(node.args[0], node.args[1]), (node.args[1], node.args[0])]
        for counter, bound in pairs:
            if self._advances(counter) and self._is_slow(counter, self._names) and not self._advances(bound):
                yield counter, bound


def is_read(node: ast.AST, names: set[str]) -> bool:
    return name_of(node) in names and isinstance(getattr(node, "ctx", None), ast.Load)


def is_in_a_schedule(test: ast.expr, loop: ast.For) -> bool:
    """Says whether a test in this loop compares with its item, as in `for start in milestones: if step >= start`."""
    if called_name(loop.iter) in ("range", "enumerate", "tqdm", "trange") or not isinstance(test, ast.Compare):
        return False
    items, sides = assigned_names(loop.target), [test.left, *test.comparators]
    is_a_threshold = isinstance(test.ops[0], (ast.Gt, ast.GtE, ast.Lt, ast.LtE))
    return is_a_threshold and len([side for side in sides if name_of(side) in items]) == 1
