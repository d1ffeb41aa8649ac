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
from contextlib import redirect_stdout, suppress
from typing import Any

from repro_runner.probe.memory.stages import MOST_STAGES
from repro_runner.probe.memory.steering import Steering
from repro_runner.probe.work import Work, name_of


def parts_of_scalars(tree: ast.Module, work: Work, steering: Steering) -> set[ast.AST]:
    """Finds what the floats that reach the device are computed from, leaving out the tests that choose among them."""
    assignments = [node for node in ast.walk(tree) if isinstance(node, (ast.Assign, ast.AugAssign))]
    values = [*steering.scalars, *(node.value for node in assignments if _sets_a_learning_rate(node))]
    parts: set[ast.AST] = set()
    while values:
        node = values.pop()
        if node not in parts and isinstance(node, ast.expr) and not isinstance(node, ast.Compare):
            parts.add(node)
            values += ast.iter_child_nodes(node)
            values += work.values_of(name_of(node)) if name_of(node) else []
    return parts


def _sets_a_learning_rate(node: ast.Assign | ast.AugAssign) -> bool:
    """Says whether it is `group["lr"] = value`."""
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    keys = [part for target in targets if isinstance(target, ast.Subscript) for part in ast.walk(target.slice)]
    return any(getattr(key, "value", None) == "lr" for key in keys)


def when_a_rate_begins_to_vary(iterations: int, own_length: float, seconds: float) -> int:
    """Gives the iteration at which one of torch's schedulers would begin to change its rate at each step, or else 0.

    The loop was cut after `iterations` of its `own_length`. Each scheduler is followed for at most `seconds`.
    """
    module = sys.modules.get("torch.optim.lr_scheduler")
    if module is None or not iterations:
        return 0
    base = getattr(module, "LRScheduler", None) or module._LRScheduler
    stepped = [each for each in gc.get_objects() if issubclass(type(each), base) and getattr(each, "last_epoch", 0) > 0]
    parts = [part for each in stepped for part in getattr(each, "_schedulers", [])]
    beginnings = [0]
    for scheduler in stepped:
        if scheduler not in parts:
            taken = scheduler.last_epoch
            steps = _steps_until_it_varies(scheduler, taken * (own_length / iterations - 1), seconds)
            beginnings.append(int(iterations * (taken + steps) / taken) if steps else 0)
    return max(beginnings)


def _steps_until_it_varies(scheduler: Any, steps_left: float, seconds: float) -> int:
    """Steps a copy. Gives 0 if the rate varies already, or never does."""
    deadline, steps, changes_in_a_row = time.monotonic() + seconds, 0, 0
    # A scheduler may need a metric, or refuse to go past its end.
    with suppress(Exception), warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        optimizer = copy.copy(scheduler.optimizer)
        optimizer.param_groups = [{**group, "lr": float(group["lr"])} for group in optimizer.param_groups]
        twin = _twin_of(scheduler, optimizer)
        while steps < steps_left and time.monotonic() < deadline:
            before = [group["lr"] for group in optimizer.param_groups]
            twin.step()
            steps += 1
            has_changed = before != [group["lr"] for group in optimizer.param_groups]
            changes_in_a_row = changes_in_a_row + 1 if has_changed else 0
            if changes_in_a_row > MOST_STAGES:
                return steps - changes_in_a_row
    return 0


def _twin_of(scheduler: Any, optimizer: Any) -> Any:
    """A deep copy would take the model with it."""
    twin = copy.copy(scheduler)
    twin.optimizer = optimizer
    twin._schedulers = [_twin_of(each, optimizer) for each in getattr(scheduler, "_schedulers", [])]
    return twin
