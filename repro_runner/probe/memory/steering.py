"""Finds the values that choose a program's work: which function it calls, with what arguments, and how often.

A float, such as a learning rate, only scales the same work, unless it can be zero, which may turn work off.
`schedules.py` follows those floats. A value that is merely printed changes nothing.
"""

from __future__ import annotations

import ast
from typing import Any, Callable, Iterator

from repro_runner.probe.loops import called_name, working_nodes
from repro_runner.probe.work import Work, name_of, targets_of

PASSING_A_FLOAT_ON = {"min", "max", "abs"}


def is_a_float(value: Any, floats: set[str]) -> bool:
    if isinstance(value, ast.Constant):
        return isinstance(value.value, float)
    if isinstance(value, ast.IfExp):
        return is_a_float(value.body, floats) or is_a_float(value.orelse, floats)
    if isinstance(value, ast.BinOp) and not isinstance(value.op, ast.FloorDiv):
        return isinstance(value.op, ast.Div) or is_a_float(value.left, floats) or is_a_float(value.right, floats)
    if isinstance(value, ast.Subscript):
        return is_a_float(value.value, floats)
    if isinstance(value, (ast.List, ast.Tuple)) and value.elts:  # a table of rates
        return all(is_a_float(entry, floats) and not is_zero(entry) for entry in value.elts)
    if called_name(value) in PASSING_A_FLOAT_ON:
        return any(is_a_float(argument, floats) for argument in value.args)
    return (called_name(value) or name_of(value)) in floats


def is_zero(value: ast.AST) -> bool:
    return isinstance(value, ast.Constant) and value.value == 0


class Steering:
    """Begins at what the work is given, and follows each name back to the values that it may have.

    With `roots` it begins there. It goes no further into a value that it `stops_at`, and lists those in `stops`.
    """

    def __init__(
        self,
        tree: ast.Module,
        work: Work,
        roots: list[ast.AST] | None = None,
        stops_at: Callable[[ast.AST], bool] = lambda node: False,
    ) -> None:
        self._work = work
        self._floats = work.spread(set(), self._only_scales)
        self._running = {
            name for node in ast.walk(tree) if isinstance(node, ast.AugAssign) for name in targets_of(node)
        }
        self._increments = {node.value for node in ast.walk(tree) if isinstance(node, ast.AugAssign)}
        self.nodes: set[ast.AST] = set()
        self.names: set[str] = set()
        self.stops: set[ast.AST] = set()
        self.scalars: set[ast.AST] = set()
        """The floats that the work is given."""
        given = (value for node in working_nodes(tree.body) for value in self._given_to_work(node))
        waiting = list(given if roots is None else roots)
        while waiting:
            node = waiting.pop()
            if node in self.nodes:
                continue
            if stops_at(node):
                self.stops.add(node)
                continue
            if self._only_scales(node, self._floats):
                self.scalars.add(node)
                choices = self._choices_of(node)
                if any(map(is_zero, choices)):
                    self.nodes.update(choice for choice in choices if not is_zero(choice))
                continue
            self.nodes.add(node)
            name = name_of(node)
            if name and name not in self.names:
                self.names.add(name)
                waiting += [value for value in work.values_of(name) if self._is_new(name, value)]
            if isinstance(node, ast.Call) and work.is_own(node):
                waiting.append(node.func)  # its arguments count only if its parameters do
            else:
                waiting += ast.iter_child_nodes(node)

    def is_changed_by(self, code: list[Any]) -> bool:
        # Operators and contexts are left out, since the whole tree shares one of each.
        return any(isinstance(node, ast.expr) and node in self.nodes for part in code for node in ast.walk(part))

    def is_a_float(self, value: ast.AST) -> bool:
        return is_a_float(value, self._floats)

    def indexes_by(self, names: set[str]) -> bool:
        indices = [node.slice for node in self.nodes if isinstance(node, ast.Subscript)]
        return any(name_of(part) in names for index in indices for part in ast.walk(index))

    def _given_to_work(self, node: Any) -> Iterator[ast.AST]:
        work = self._work
        is_arithmetic = isinstance(node, (ast.BinOp, ast.AugAssign)) and work.may_be_a_tensor(node, work.tensors)
        if is_arithmetic or (isinstance(node, ast.Call) and work.is_foreign(node)):
            yield node
        elif isinstance(node, ast.For) and work.is_done_by(node.body):
            yield node.iter
        elif isinstance(node, ast.BoolOp) and work.is_done_by(node.values[1:]):
            yield node
        elif hasattr(node, "generators") and work.is_done_by([node]):
            yield from node.generators
        elif hasattr(node, "subject") and work.is_done_by(node.cases):  # a `match` statement
            yield node.subject

    def _only_scales(self, value: ast.AST, floats: set[str]) -> bool:
        return is_a_float(value, floats) and not self._work.may_be_a_tensor(value, self._work.tensors)

    def _choices_of(self, value: ast.AST) -> list[Any]:
        """Lists what a float may be, such as 0.1 and 0.0 for `p` after `p = 0.1 if is_warm else 0.0`."""
        choices: list[Any] = [value]
        for choice in choices:  # which grows meanwhile
            name = called_name(choice) or name_of(choice)
            if isinstance(choice, ast.IfExp):
                more: list[Any] = [choice.body, choice.orelse]
            elif name == "max" and isinstance(choice, ast.Call):
                more = [argument for argument in choice.args if is_zero(argument)]
            else:
                more = self._work.values_of(name) if name and name not in self._running else []
            choices += [each for each in more if each not in choices]
        return choices

    def _is_new(self, name: str, value: ast.AST) -> bool:
        """Says whether a value is neither the name itself, handed on, nor where it began, as in `position = 0`."""
        if not isinstance(value, ast.Constant) or value in self._increments:
            return name_of(value) != name
        return value.value is not None and name not in self._running
