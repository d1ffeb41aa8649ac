"""Finds the program's tensors that are computed from their own last value, and cuts the autograd graph behind them.

`total += loss` is one, and so is a recurrent state that is never detached. Each keeps the graphs of all earlier steps.
"""

from __future__ import annotations

import ctypes
import sys
from collections import Counter
from types import FrameType
from typing import Any, Iterator

from repro_runner.probe.memory.containers import MOST_MEMBERS, MOST_NESTED, is_torchs_own
from repro_runner.probe.op_check.operands import is_tensor

STEPS_TO_ACT_ON = 8  # in one chain; a program may well differentiate through a few steps
MOST_NODES = 20_000  # of one step's graph
MODULE_TABLES = ("_modules", "_buffers")  # where a module keeps what the program sets as its attributes
MARK = "repro_runner.held_by"  # a key in an autograd node's metadata


class Detacher:
    def __init__(self) -> None:
        self._chained: Counter[str] = Counter()

    def detach_in(self, frame: FrameType) -> dict[str, str]:
        """Is called once in each step. Returns the names that it detached, each with `total` or `state`."""
        detached = {}
        scopes = [frame.f_globals, frame.f_locals]
        for name, holder, key in list(places_in(scopes)):
            tensors = [tensor for tensor in tensors_in(holder[key]) if tensor.grad_fn is not None]
            if tensors and self._chained[name] < STEPS_TO_ACT_ON:
                chained = [follows_itself(tensor, name) for tensor in tensors]  # which marks each of them
                self._chained[name] = self._chained[name] + 1 if any(chained) else 0
            if tensors and self._chained[name] >= STEPS_TO_ACT_ON:
                holder[key] = without_its_graph(holder[key])
                detached[name] = "total" if all(tensor.numel() == 1 for tensor in tensors) else "state"
        if detached and sys.version_info < (3, 13):  # until then `f_locals` is a copy
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        return detached


def places_in(scopes: list[Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yields the variables, and what the program's own objects and small containers hold: a name, a holder, a key."""
    places = {name: (scope, name) for scope in scopes for name in list(scope) if not name.startswith("__")}
    found = [(name, holder, key) for name, (holder, key) in places.items()]
    most, seen = len(found) + MOST_NESTED, set()
    for name, holder, key in found:  # which grows
        yield name, holder, key
        value = holder[key]
        if id(value) in seen or len(found) > most:
            continue
        seen.add(id(value))
        kind: type = type(value)
        if kind.__module__ == "__main__" or kind.__name__ == "SimpleNamespace":
            attributes = getattr(value, "__dict__", {})
            own = [each for each in attributes if each in MODULE_TABLES or not is_torchs_own(kind, each)]
            found += [(f"{name}.{each}", attributes, each) for each in own[:MOST_MEMBERS]]
        elif kind.__module__.startswith("torch.nn") and hasattr(value, "_modules"):  # such as a Sequential
            found.append((f"{name}._modules", vars(value), "_modules"))
        elif isinstance(value, (dict, list)) and len(value) <= MOST_MEMBERS:
            keys = list(value) if isinstance(value, dict) else range(len(value))
            found += [(_entry_name(name, each), value, each) for each in keys if isinstance(each, (str, int))]


def _entry_name(name: str, key: object) -> str:
    owner, _, attribute = name.rpartition(".")
    return f"{owner}.{key}" if attribute in MODULE_TABLES else f"{name}[{key!r}]"


def tensors_in(value: Any) -> list[Any]:
    parts = value[:MOST_MEMBERS] if type(value) is tuple else [value]
    return [part for part in parts if is_tensor(part)]


def without_its_graph(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(without_its_graph, value))
    return value.detach() if is_tensor(value) else value


def follows_itself(tensor: Any, name: str) -> bool:
    """Says whether the tensor's graph leads to what this name held before, and marks the tensor as held by it."""
    marks = tensor.grad_fn.metadata.setdefault(MARK, set())
    if (name, tensor.output_nr) in marks:
        return False  # it has not changed
    marks.add((name, tensor.output_nr))
    edges = list(tensor.grad_fn.next_functions)
    seen: set[object] = set()
    for node, output in edges:  # which grows, breadth first
        if node is None or len(seen) > MOST_NODES:
            continue
        if (name, output) in node.metadata.get(MARK, ()):
            return True
        if node not in seen:
            seen.add(node)
            edges += node.next_functions
    return False
