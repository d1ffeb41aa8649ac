"""What a loop adds to the program's own lists and dicts."""

from __future__ import annotations

import sys
from collections import deque
from functools import lru_cache
from types import FrameType, FunctionType
from typing import Any, Iterable, Iterator

from repro_runner.probe.memory.held import Held, held_by

CONTAINER_TYPES = (list, dict, set, deque)
LARGEST_RECORD = 1024  # bytes; a loss or a row of measurements is smaller, data is larger
SLOT_BYTES = 16  # a list's pointer, and the spare room that it keeps
DICT_SLOT_BYTES = 200  # a key and its place, just after the table has grown
MOST_MEMBERS = 64
MOST_NESTED = 512  # objects to look at inside the program's variables


def allocated_size(value: object) -> int:
    return -(-sys.getsizeof(value) // 16) * 16  # Python's allocator rounds up


def record_size(value: Any, depth: int = 0) -> int | None:
    """The size of numbers and text, or of a small group of them; None for anything else."""
    if value is None or isinstance(value, (int, float, str)) or type(value).__name__.startswith(("float", "int")):
        return allocated_size(value)
    if depth < 2 and isinstance(value, (tuple, list, dict)) and len(value) < 64:
        parts = [record_size(part, depth + 1) for part in (value.values() if isinstance(value, dict) else value)]
        return None if None in parts else allocated_size(value) + sum(filter(None, parts))
    return None


def named_containers(frame: FrameType) -> Iterator[tuple[str, Any]]:
    """The program's variables and what they hold, each under its shortest name. torch's are left alone."""
    variables = [*frame.f_globals.items(), *frame.f_locals.items()]
    found = [(name, value) for name, value in variables if not name.startswith("__") and may_hold(value)]
    most, seen = len(found) + MOST_NESTED, set()
    for name, value in found:  # which grows, so the search is breadth first
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, CONTAINER_TYPES):
            yield name, value
        if len(found) < most:
            found += [(name + step, member) for step, member in members(value) if may_hold(member)]


def may_hold(value: Any) -> bool:
    return isinstance(value, (*CONTAINER_TYPES, tuple)) or type(value).__module__ == "__main__"


def members(value: Any) -> list[tuple[str, Any]]:
    """What an object of the program's own class or a small container holds, and how the program would reach it."""
    if type(value).__module__ == "__main__":
        attributes = list(getattr(value, "__dict__", {}).items())[:MOST_MEMBERS]
        owner: type = type(value)
        return [(f".{key}", member) for key, member in attributes if not is_torchs_own(owner, key)]
    if len(value) > MOST_MEMBERS or isinstance(value, set):
        return []
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return [(f"[{key!r}]", member) for key, member in pairs if isinstance(key, (str, int))]


@lru_cache(maxsize=4096)
def is_torchs_own(owner: type, attribute: str) -> bool:
    """A subclass of a torch class inherits tables whose growth would be torch's doing.

    A private attribute is the program's only if its methods name it and those that it inherits do not. The methods
    are read because few of torch's classes can be made bare to see what they hold.
    """
    inherited = [base for base in owner.__mro__ if base.__module__.startswith("torch")]
    if not inherited or not (attribute.startswith("_") or attribute in ("state", "param_groups")):
        return False
    own = [base for base in owner.__mro__ if base.__module__ == "__main__"]
    return is_named_by(inherited, attribute) or not is_named_by(own, attribute)


def is_named_by(classes: list[type], attribute: str) -> bool:
    methods = [member for each in classes for member in vars(each).values() if isinstance(member, FunctionType)]
    return any(attribute in (*method.__code__.co_names, *method.__code__.co_consts) for method in methods)


def entries_of(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def variables_of(frame: FrameType) -> dict[str, Any]:
    named = {**frame.f_globals, **frame.f_locals}
    return {name: value for name, value in named.items() if not name.startswith("__")}


def cached_functions(variables: list[Any]) -> list[Any]:
    """Finds the program's functions and methods that `functools.lru_cache` has wrapped."""
    classes = [value for value in variables if isinstance(value, type) and value.__module__ == "__main__"]
    methods = [member for each in classes for member in vars(each).values()]
    return [value for value in variables + methods if hasattr(type(value), "cache_info")]


class Containers:
    """Those that a frame can name, as they were when its loop began."""

    def __init__(self, frame: FrameType) -> None:
        named = list(variables_of(frame).values())
        owners = [getattr(v, "__dict__", {}) for v in named if type(v).__module__.startswith(("__main__", "torch.nn"))]
        inner = [v for owner in named + owners if isinstance(owner, dict) for v in list(owner.values())[:MOST_MEMBERS]]
        nested = [container for _, container in named_containers(frame)]
        self._lengths = {id(v): (v, len(v)) for v in named + inner + nested if isinstance(v, CONTAINER_TYPES)}
        self._caches = [(function, function.cache_info().currsize) for function in cached_functions(named)]
        self.frame = frame
        self._held = self._weigh()

    def _weigh(self) -> Held:
        return held_by([*variables_of(self.frame).values(), *(function for function, _ in self._caches)])

    def kept(self) -> Held:
        """Says how much more the frame's variables hold than they did."""
        kept = self._weigh()
        kept.add(self._held, times=-1)
        return kept

    def _growth(self) -> list[tuple[Any, int, int | None]]:
        """Each container that grew, by how many entries, and the size of an entry if it is a mere record."""
        growth = []
        for container, before in self._lengths.values():
            if len(container) > before:
                size = record_size(deque(entries_of(container), 1)[0])
                growth.append((container, len(container) - before, size if size and size <= LARGEST_RECORD else None))
        return growth

    def room_left(self) -> list[int | None]:
        """Says how many more entries fit each container or cache that gained objects. None is no bound."""
        sizes = [(len(each), getattr(each, "maxlen", None)) for each, _, size in self._growth() if size is None]
        for function, before in self._caches:
            now = function.cache_info()
            if now.currsize > before:
                sizes.append((now.currsize, now.maxsize))
        return [None if bound is None else bound - size for size, bound in sizes]

    def keep_objects(self) -> bool:
        return any(size is None for _, _, size in self._growth())

    def record_bytes(self) -> int:
        """Memory that the reporter's own measuring and the containers themselves took, which is no leak of torch's."""
        total = 0
        for container, added, size in self._growth():
            slot = SLOT_BYTES if isinstance(container, (list, deque)) else DICT_SLOT_BYTES
            total += added * (slot + (size or 0))
        return total

    def lists(self) -> list[tuple[list[Any], int]]:
        return [(container, len(container)) for container, _, _ in self._growth() if isinstance(container, list)]
