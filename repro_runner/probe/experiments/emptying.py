"""An experiment on a leak: empties the program's own lists and dicts as they grow, and samples memory as before."""

from __future__ import annotations

import ast
import sys
import traceback
from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterable, Iterator

from repro_runner.probe.failures import placed
from repro_runner.probe.memory.containers import CONTAINER_TYPES, record_size
from repro_runner.probe.memory.watcher import MemoryWatcher

EMPTYING_HOOK = "__empty__"
SPARED = 2  # the newest entries stay, for code that looks at `history[-1]`
GROWTH_TO_ACT_ON = 8  # entries; a table of a few results is not what grows without end
MOST_MEMBERS = 64
MOST_NESTED = 512  # objects to look at inside the program's variables, in each iteration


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


def newest_of(container: Any) -> Any:
    if not container:
        return None
    return container[-1] if isinstance(container, list) else deque(entries_of(container), 1)[0]


@dataclass
class Sighting:
    """A container as it was last seen under some name."""

    identity: int
    first_length: int
    newest: Any

    def goes_on_in(self, container: Any) -> bool:
        """It is the same container, or one made from it, as by `kept = kept + [result]`."""
        if id(container) == self.identity:
            return True
        return self.newest is not None and any(entry is self.newest for entry in entries_of(container))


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
        self._sightings: dict[CodeType, dict[str, Sighting]] = {}  # by the loop's function, then by name
        self._emptied: set[str] = set()
        tree = super().rewrite(tree)
        sites = {site.line: site for site in self._sites}
        self._loop_lines: set[int] = set()
        for loop in ast.walk(tree):
            if isinstance(loop, ast.For) and loop.lineno in sites:
                self._loop_lines.update(range(loop.lineno, (loop.end_lineno or loop.lineno) + 1))
                if not sites[loop.lineno].feeds_a_loop:
                    loop.body.insert(0, placed(f"{EMPTYING_HOOK}()", loop))
        return tree

    def execute(self, code: CodeType) -> None:
        """The loops are what is judged, and the code after them may well need the entries that were dropped."""
        try:
            super().execute(code)
        except (LookupError, ValueError, AssertionError, RuntimeError) as error:
            if not self._emptied or "memory" in str(error).lower() or not self._is_after_the_loops(error, code):
                raise

    def _is_after_the_loops(self, error: Exception, code: CodeType) -> bool:
        """Whether each loop was measured in full before the error, so that it hides no leak."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = {line for frame, line in frames if frame.f_code.co_filename == code.co_filename}
        has_run_all = all(site.line in self._longest for site in self._sites)
        return has_run_all and bool(self._long_enough) and not self._too_short and not lines & self._loop_lines

    def _empty(self) -> None:
        frame = sys._getframe(1)
        earlier = self._sightings.get(frame.f_code, {})
        sightings = self._sightings[frame.f_code] = {}  # a name that is gone must not keep an entry alive
        for name, container in list(named_containers(frame)):
            start = len(container)
            if name in earlier and earlier[name].goes_on_in(container):
                start = earlier[name].first_length
            newest = newest_of(container)
            sightings[name] = Sighting(id(container), start, newest)
            if len(container) - start <= (SPARED if name in self._emptied else GROWTH_TO_ACT_ON):
                continue
            if record_size(newest) is not None:
                continue  # measurements, which are subtracted from the curve already
            drop_entries(container, start)
            if name not in self._emptied:
                self._emptied.add(name)
                self.journal.note("changed", kind="kept_by_program", subject=name, line=frame.f_lineno)
