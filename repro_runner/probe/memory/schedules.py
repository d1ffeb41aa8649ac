"""Finds a number, such as a learning rate, that is constant at first and later takes a new value at each step.

A cache that is keyed by a scalar stays level until then, so a loop that is cut earlier says nothing of it.
"""

from __future__ import annotations

import ast
import copy
import gc
import io
import sys
import time
import warnings
from collections import deque
from contextlib import redirect_stdout, suppress
from typing import Any, Callable, Sequence

from repro_runner.probe.loops import LoopFinder, called_name
from repro_runner.probe.memory.stages import ROUNDING_CALLS
from repro_runner.probe.memory.steering import Steering
from repro_runner.probe.work import Work, name_of, targets_of

MANY_RATES = 200  # a schedule by epochs as a rule has fewer, and they fill no cache far
LONGEST_GAP = 4  # steps; a rate that changes this often counts as changing at each


class Scalars:
    """What the floats that reach the device are computed from. `advances` says whether a value follows the loop."""

    def __init__(
        self, tree: ast.Module, work: Work, steering: Steering, finder: LoopFinder, advances: Callable[[Any], bool]
    ) -> None:
        self._finder, self._advances = finder, advances
        self._parts: set[Any] = set()
        waiting = [*steering.scalars, *(value for node in ast.walk(tree) for value in _rates_set_by(node))]
        while waiting:
            node = waiting.pop()
            if node not in self._parts and isinstance(node, ast.expr) and not _moves_in_stages(node):
                self._parts.add(node)
                waiting += ast.iter_child_nodes(node)
                waiting += work.values_of(name_of(node)) if name_of(node) else []
        repeated = [node for node in ast.walk(tree) if isinstance(node, (ast.For, ast.While, ast.FunctionDef))]
        assignments = [node for each in repeated for node in ast.walk(each) if isinstance(node, ast.Assign)]
        self._set_anew = {name for node in assignments for name in targets_of(node)}

    def begin_to_vary_in(self, arm: list[Any], other_arm: list[Any], before: Sequence[ast.stmt]) -> bool:
        """Says whether a float varies in this arm of a branch, and may be constant until that is taken."""
        replaced = {name for part in arm for node in ast.walk(part) for name in targets_of(node)}
        defaults = [statement for statement in before if targets_of(statement) & replaced]
        return self._are_varied_by(arm) and not self._always_vary_in([*other_arm, *defaults])

    def _always_vary_in(self, code: list[Any]) -> bool:
        for part in code:
            if not isinstance(part, ast.If):
                if self._are_varied_by([part]):
                    return True
            elif self._always_vary_in(part.body) and self._always_vary_in(part.orelse):
                return True
        return False

    def _are_varied_by(self, code: list[Any]) -> bool:
        """Says whether each run of this code may give a new float, as `lr *= 0.999` and `lr = 1 / step` do."""
        for node in self._finder.reached_from(code):
            if isinstance(node, ast.AugAssign) and node.value in self._parts and not targets_of(node) & self._set_anew:
                return True
            if name_of(node) and node in self._parts and self._advances(node):
                return True
        return False

    def that_may_wait(self) -> list[ast.expr]:
        """Lists values that may be constant at first with no branch, as `min(1.0, 9000 / step)` and `rates[step]`."""
        found: list[ast.expr] = []
        for node in filter(self._advances, self._parts):
            is_a_clamp = called_name(node) in ("min", "max") and self._are_varied_by(node.args)
            if is_a_clamp or (isinstance(node, ast.Subscript) and self._are_varied_by([node.slice])):
                found.append(node)
        return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def _moves_in_stages(node: ast.expr) -> bool:
    is_a_quotient = isinstance(getattr(node, "op", None), ast.FloorDiv) or called_name(node) in ROUNDING_CALLS
    return is_a_quotient or isinstance(node, ast.Compare)


def _rates_set_by(node: ast.AST) -> list[ast.expr]:
    """Gives the value in `group["lr"] = value` and in `group.update(lr=value)`."""
    if isinstance(node, ast.Call) and called_name(node) == "update":
        return [keyword.value for keyword in node.keywords if keyword.arg == "lr"]
    if not isinstance(node, (ast.Assign, ast.AugAssign)):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    keys = [part for target in targets if isinstance(target, ast.Subscript) for part in ast.walk(target.slice)]
    return [node.value] if any(getattr(key, "value", None) == "lr" for key in keys) else []


def when_a_rate_begins_to_vary(iterations: int, own_length: float, seconds: float) -> int:
    """Gives the iteration at which one of torch's schedulers would begin to change its rate at each step, or else 0.

    The loop was cut after `iterations` of its `own_length`. Each scheduler is followed for at most `seconds`.
    """
    module = sys.modules.get("torch.optim.lr_scheduler")
    if module is None or not iterations:
        return 0
    base = getattr(module, "LRScheduler", None) or module._LRScheduler
    objects = gc.get_objects()
    stepped = [each for each in objects if issubclass(type(each), base) and getattr(each, "last_epoch", 0) > 0]
    if not stepped:
        return 0
    parts = [part for each in stepped for part in getattr(each, "_schedulers", [])]
    torch = sys.modules["torch"]
    shared = {id(each): each for each in objects if issubclass(type(each), (torch.Tensor, torch.nn.Module))}
    beginnings = [0]
    for scheduler in stepped:
        if scheduler not in parts:
            taken = scheduler.last_epoch
            steps = _steps_until_it_varies(scheduler, shared, taken * (own_length / iterations - 1), seconds)
            beginnings.append(int(iterations * (taken + steps) / taken) if steps else 0)
    return max(beginnings)


def _steps_until_it_varies(scheduler: Any, shared: dict[int, Any], steps_left: float, seconds: float) -> int:
    """Steps a copy of all but the `shared` objects. Gives 0 if the rate varies already, or never does."""
    deadline, steps = time.monotonic() + seconds, 0
    changes: deque[int] = deque(maxlen=MANY_RATES)
    # A scheduler may need a metric, or refuse to go past its end.
    with suppress(Exception), warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        optimizer = copy.copy(scheduler.optimizer)
        optimizer.param_groups = [{**group, "lr": float(group["lr"])} for group in optimizer.param_groups]
        twin = copy.deepcopy(scheduler, {**shared, id(scheduler.optimizer): optimizer})
        while steps < steps_left and time.monotonic() < deadline:
            before = [group["lr"] for group in optimizer.param_groups]
            twin.step()
            if before != [group["lr"] for group in optimizer.param_groups]:
                changes.append(steps)
            steps += 1
            if len(changes) == MANY_RATES and steps - changes[0] <= LONGEST_GAP * MANY_RATES:
                return changes[0] if changes[0] >= LONGEST_GAP else 0
    return 0
