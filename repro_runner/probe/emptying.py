"""An experiment on a leak: empties the program's own lists and dicts as they grow, and samples memory as before."""

from __future__ import annotations

import ast
import sys
from collections import deque
from types import FrameType
from typing import Any, Iterator

from repro_runner.probe.containers import CONTAINER_TYPES, record_size
from repro_runner.probe.failures import placed
from repro_runner.probe.memory import MemoryWatcher

EMPTYING_HOOK = "__empty__"
SPARED = 2  # the newest entries stay, for code that looks at `history[-1]`
GROWTH_TO_ACT_ON = 8  # entries; a table of a few results is not what grows without end
MOST_MEMBERS = 64


def named_containers(frame: FrameType) -> Iterator[tuple[str, Any]]:
    """The program's variables, the attributes of its own classes, and what its dicts hold. torch's are left alone."""
    for name, value in [*frame.f_globals.items(), *frame.f_locals.items()]:
        if name.startswith("__"):
            continue
        members = [(name, value)]
        if type(value).__module__ == "__main__":
            attributes = list(getattr(value, "__dict__", {}).items())[:MOST_MEMBERS]
            members = [(f"{name}.{key}", member) for key, member in attributes if not is_torchs_own(value, key)]
        elif isinstance(value, dict) and len(value) <= MOST_MEMBERS:
            members += [(f"{name}[{key!r}]", member) for key, member in value.items() if isinstance(key, (str, int))]
        yield from ((label, member) for label, member in members if isinstance(member, CONTAINER_TYPES))


def is_torchs_own(owner: Any, attribute: str) -> bool:
    """A subclass of a torch class inherits tables whose growth would be torch's doing."""
    inherits = any(base.__module__.startswith("torch") for base in type(owner).__mro__)
    return inherits and (attribute.startswith("_") or attribute in ("state", "param_groups"))


def drop_entries(container: Any, start: int) -> None:
    """Removes what was added after the first `start` entries, but for the newest."""
    if isinstance(container, dict):
        for key in list(container)[start:-SPARED]:
            del container[key]
    elif isinstance(container, list):
        del container[start:-SPARED]
    else:
        entries = list(container)
        container.clear()
        refill = container.update if isinstance(container, set) else container.extend
        refill(entries[:start] + entries[-SPARED:])


class EmptyingWatcher(MemoryWatcher):
    def rewrite(self, tree: ast.Module) -> ast.Module:
        self.hooks[EMPTYING_HOOK] = self._empty
        self._first_lengths: dict[str, tuple[int, int]] = {}  # by name: the container's id, and its length
        self._emptied: set[str] = set()
        tree = super().rewrite(tree)
        lines = {site.line for site in self._sites if not site.feeds_a_loop}
        for loop in ast.walk(tree):
            if isinstance(loop, ast.For) and loop.lineno in lines:
                loop.body.insert(0, placed(f"{EMPTYING_HOOK}()", loop))
        return tree

    def _empty(self) -> None:
        frame = sys._getframe(1)
        for name, container in list(named_containers(frame)):
            if self._first_lengths.get(name, (None,))[0] != id(container):
                self._first_lengths[name] = (id(container), len(container))
            start = self._first_lengths[name][1]
            if len(container) - start <= (SPARED if name in self._emptied else GROWTH_TO_ACT_ON):
                continue
            newest = deque(container.values() if isinstance(container, dict) else container, 1)[0]
            if record_size(newest) is not None:
                continue  # measurements, which are subtracted from the curve already
            drop_entries(container, start)
            if name not in self._emptied:
                self._emptied.add(name)
                self.journal.note("changed", kind="kept_by_program", subject=name, line=frame.f_lineno)
