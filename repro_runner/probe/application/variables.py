"""Finds the application's own variables, in all of its modules and threads, and weighs what each holds."""

from __future__ import annotations

import sys
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any, Iterator, NamedTuple, Sequence

from repro_runner.probe.memory.containers import CONTAINER_TYPES, LARGEST_RECORD, MOST_MEMBERS, entries_of, record_size
from repro_runner.probe.memory.held import NOT_DATA, Held, held_by
from repro_runner.probe.standby import PACKAGE

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
MOST_VARIABLES = 2000  # in one scope, with the attributes of its objects
WEIGHING_SECONDS = 3
DEEPEST_COLUMN = 2  # as in `history["train"]["loss"]`


class OwnFiles:
    """Tells the application's files from those of its libraries, which may lie below its folder too."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = {folder.resolve() for folder in folders}
        self._not_its_own = {PACKAGE, Path(sys.modules["os"].__file__ or "").resolve().parent}
        self.has = lru_cache(maxsize=None)(self._has)

    def _has(self, file: str) -> bool:
        path = Path(file).resolve()
        if not file or file.startswith("<") or LIBRARY_FOLDERS & set(path.parts):
            return False
        return bool(self._folders & set(path.parents)) and not self._not_its_own & set(path.parents)

    def define(self, kind: type) -> bool:
        return self.has(file_of(sys.modules.get(kind.__module__)))


class Variable(NamedTuple):
    name: str
    file: str
    function: str


class Weight(NamedTuple):
    held: Held
    kind: str
    """`bounded` if it has a limit, `records` if its entries are mere numbers or text, and otherwise `data`."""


def file_of(module: object) -> str:
    """Reads the namespace itself, since a lazy module would import on being asked."""
    with suppress(AttributeError):
        return str(object.__getattribute__(module, "__dict__").get("__file__") or "")
    return ""


def scopes(own: OwnFiles) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each scope's file, function and names. The outermost come first, so that a value keeps its name."""
    for module in list(sys.modules.values()):
        if own.has(file_of(module)):
            yield file_of(module), "", vars(module)
    for innermost in sys._current_frames().values():
        frames: list[FrameType] = []
        frame: FrameType | None = innermost
        while frame:
            frames.append(frame)
            frame = frame.f_back
        for each in reversed(frames):
            if own.has(each.f_code.co_filename):
                yield each.f_code.co_filename, each.f_code.co_name, each.f_locals


def variables(own: OwnFiles) -> Iterator[tuple[Variable, Any]]:
    """Yields each value once. The application's own classes and their objects are taken attribute by attribute."""
    seen: dict[int, Any] = {}
    for file, function, names in scopes(own):
        found = [(name, value) for name, value in list(names.items()) if not name.startswith("__")]
        for name, value in found:  # which grows
            if id(value) in seen:
                continue
            seen[id(value)] = value
            is_its_own = own.define(value if issubclass(type(value), type) else type(value))
            if is_its_own and not issubclass(type(value), CONTAINER_TYPES) and len(found) < MOST_VARIABLES:
                found += attributes_of(name, value)
            elif not issubclass(type(value), NOT_DATA):
                yield Variable(name, file, function), value


def attributes_of(name: str, owner: Any) -> list[tuple[str, Any]]:
    attributes = dict(getattr(owner, "__dict__", {}))
    attributes.update(attributes.pop("_modules", {}))  # where a torch.nn.Module keeps its layers
    return [(f"{name}.{key}", value) for key, value in attributes.items() if not key.startswith("__")]


def kind_of(value: Any) -> str:
    if hasattr(type(value), "cache_info"):
        return "bounded" if value.cache_info().maxsize else "data"
    if isinstance(value, deque) and value.maxlen:
        return "bounded"
    return "records" if isinstance(value, CONTAINER_TYPES) and value and holds_only_records(value) else "data"


def holds_only_records(container: Any, depth: int = 0) -> bool:
    """Looks at the newest entries, and into those that are containers, as the lists in a dict of metrics are."""
    for entry in deque(entries_of(container), MOST_MEMBERS):
        size = record_size(entry)
        is_a_record = size is not None and size <= LARGEST_RECORD
        is_a_column = isinstance(container, dict) and len(container) <= MOST_MEMBERS and depth < DEEPEST_COLUMN
        if is_a_column and isinstance(entry, CONTAINER_TYPES):
            is_a_record = holds_only_records(entry, depth + 1)
        if not is_a_record:
            return False
    return True


def weigh(own: OwnFiles) -> dict[Variable, Weight]:
    weights, deadline = {}, time.monotonic() + WEIGHING_SECONDS
    for variable, value in variables(own):
        if time.monotonic() > deadline:
            break
        with suppress(RuntimeError):  # a thread that calls no torch function is not paused, and may change it
            weights[variable] = Weight(held_by([value]), kind_of(value))
    return weights


def growing_variables(weighings: Sequence[dict[Variable, Weight]], calls: int) -> list[dict[str, Any]]:
    """Lists those that gained all the time, as a step's temporaries do not, with their bytes for each call."""
    growing = []
    for variable, last in weighings[-1].items():
        if any(variable not in weighing for weighing in weighings):
            continue
        held = [weighing[variable].held for weighing in weighings]
        sizes = [each.device + each.host for each in held]
        gains = [later - earlier for earlier, later in zip(sizes, sizes[1:])]
        if min(gains) > max(gains) / 4 > 0:
            rates = {
                "device": (held[-1].device - held[0].device) / calls,
                "host": (held[-1].host - held[0].host) / calls,
            }
            growing.append({"name": variable.name, "file": variable.file, "kind": last.kind, **rates})
    return growing
