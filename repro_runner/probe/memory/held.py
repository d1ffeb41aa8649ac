"""Estimates the memory that Python objects keep alive: tensors, their autograd graphs, arrays and containers."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, Callable, Dict, Iterable, NamedTuple

MOST_OBJECTS = 50_000
# These entries stand for the rest of a long container. They are neighbours, since its entries may alternate in kind.
SAMPLED_PLACES, ENTRIES_IN_A_PLACE = 8, 6
TORCH_OBJECT_BYTES = 1024  # the C++ side of a tensor, or of a node of a graph, rounded up
DEVICE_BLOCK = 512  # the largest alignment of a GPU's allocator
NOT_DATA = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)
KNOWN_LIBRARIES = ("builtins", "collections", "functools", "numpy", "torch", "types", "__main__")


class Storage(NamedTuple):
    size: int
    is_on_device: bool
    shape: object
    """Of the first tensor that was found to use it."""


Storages = Dict[int, Storage]  # by address
LeafTest = Callable[[Any], bool]


@dataclass
class Held:
    device: float = 0
    host: float = 0
    opaque: float = 0
    """How many objects hide their size, as a library's images do."""

    def add(self, other: Held, times: float = 1) -> None:
        self.device += other.device * times
        self.host += other.host * times
        self.opaque += other.opaque * times


def held_by(roots: Iterable[Any], storages: Storages | None = None, follows_leaf: LeafTest | None = None) -> Held:
    """Counts each object and each storage once. `storages` receives those that it meets.

    The leaves of a graph are as a rule a model's parameters, which live without it. `follows_leaf` picks others.
    """
    import torch

    held = Held()
    seen: dict[int, Any] = {}  # holds the objects, since a node's wrapper would give its id to the next one
    storages = {} if storages is None else storages
    waiting = deque((root, 1.0) for root in roots)
    while waiting and len(seen) < MOST_OBJECTS:
        value, weight = waiting.popleft()
        if value is None or id(value) in seen or not is_data(value):
            continue
        seen[id(value)] = value
        own = Held(opaque=1)
        parts: list[Any] = []
        with contextlib.suppress(Exception):  # a sparse tensor has no storage, and any object may refuse a look
            own, parts = tensor_parts(value, storages) if isinstance(value, torch.Tensor) else object_parts(value)
            if follows_leaf and type(value).__name__ == "AccumulateGrad" and follows_leaf(value.variable):
                parts.append(value.variable)
        held.add(own, weight)
        if isinstance(value, (list, tuple, dict, set, deque)) and len(parts) > 2 * SAMPLED_PLACES * ENTRIES_IN_A_PLACE:
            # The first counts once, and takes with it all that the entries share.
            places = range(1, len(parts) - ENTRIES_IN_A_PLACE, len(parts) // SAMPLED_PLACES)
            sample = [part for place in places for part in parts[place : place + ENTRIES_IN_A_PLACE]]
            waiting.append((parts[0], weight))
            waiting.extend((part, weight * (len(parts) - 1) / len(sample)) for part in sample)
        else:
            waiting.extend((part, weight) for part in parts)
    if waiting:
        held.opaque += MOST_OBJECTS
    return held


def is_data(value: Any) -> bool:
    """One of the program's own functions counts if it is a closure, which keeps variables as an object does."""
    if type(value) is FunctionType:
        return value.__module__ == "__main__" and value.__closure__ is not None
    return not issubclass(type(value), NOT_DATA)


def tensor_parts(tensor: Any, storages: Storages) -> tuple[Held, list[Any]]:
    own = Held(host=TORCH_OBJECT_BYTES)
    storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
    if storage.data_ptr() not in storages:
        storages[storage.data_ptr()] = Storage(storage.nbytes(), tensor.device.type != "cpu", tensor.shape)
        if tensor.device.type == "cpu":
            own.host += storage.nbytes()
        else:
            own.device += -(-storage.nbytes() // DEVICE_BLOCK) * DEVICE_BLOCK
    return own, [tensor.grad_fn or tensor.grad]


def object_parts(value: Any) -> tuple[Held, list[Any]]:
    kind: Any = type(value)
    if hasattr(kind, "next_functions"):
        parts = [node for node, _ in value.next_functions]
        for name in saved_names(kind):
            with contextlib.suppress(RuntimeError):  # backward has freed it
                parts.append(getattr(value, name))
        return Held(host=TORCH_OBJECT_BYTES), parts
    own = Held(host=sys.getsizeof(value))
    if isinstance(value, dict):
        return own, list(value.values())
    if isinstance(value, (list, tuple, set, deque)):
        return own, list(value)
    if kind is FunctionType:
        return own, gc.get_referents(*value.__closure__)
    if hasattr(kind, "cache_info"):
        return own, [gc.get_referents(value)]
    if kind.__name__ == "ndarray":
        return Held(host=own.host if value.base is None else own.host + value.nbytes), []
    if hasattr(value, "__dict__"):
        return own, [vars(value)]
    if kind.__module__ == "__main__":  # it has slots
        return own, gc.get_referents(value)
    own.opaque = not kind.__module__.startswith(KNOWN_LIBRARIES)
    return own, []


@lru_cache(maxsize=None)
def saved_names(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_saved_") or name == "saved_tensors"]
