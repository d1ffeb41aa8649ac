"""What a loop adds to the program's own lists and dicts."""

from __future__ import annotations

import sys
from collections import deque
from types import FrameType
from typing import Any

CONTAINER_TYPES = (list, dict, set, deque)
LARGEST_RECORD = 1024  # bytes; a loss or a row of measurements is smaller, data is larger
SLOT_BYTES = 16  # a list's pointer, and the spare room that it keeps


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


class Containers:
    """Those that a frame can name, as they were when its loop began."""

    def __init__(self, frame: FrameType) -> None:
        named = [v for scope in (frame.f_globals, frame.f_locals) for k, v in scope.items() if not k.startswith("__")]
        owners = [getattr(v, "__dict__", {}) for v in named if type(v).__module__.startswith(("__main__", "torch.nn"))]
        inner = [v for owner in named + owners if isinstance(owner, dict) for v in list(owner.values())[:64]]
        self._lengths = {id(v): (v, len(v)) for v in named + inner if isinstance(v, CONTAINER_TYPES)}

    def _growth(self) -> list[tuple[Any, int, int | None]]:
        """Each container that grew, by how many entries, and the size of an entry if it is a mere record."""
        growth = []
        for container, before in self._lengths.values():
            if len(container) > before:
                size = record_size(deque(container.values() if isinstance(container, dict) else container, 1)[0])
                growth.append((container, len(container) - before, size if size and size <= LARGEST_RECORD else None))
        return growth

    def keep_objects(self) -> bool:
        return any(size is None for _, _, size in self._growth())

    def record_bytes(self) -> int:
        """Memory that the reporter's own measuring took, which is no leak of torch's."""
        return sum(added * (size + SLOT_BYTES) for _, added, size in self._growth() if size)

    def lists(self) -> list[tuple[list[Any], int]]:
        return [(container, len(container)) for container, _, _ in self._growth() if isinstance(container, list)]
