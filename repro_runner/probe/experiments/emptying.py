"""An experiment on a leak: lets go of what the program's own variables collect, and samples memory as before.

Each old entry is replaced by an earlier one of the same form, so the container keeps its length. Code that reads it
then makes the same calls on the same shapes, and a cache of torch's that those shapes fill still grows. A tensor that
the loop enlarges cannot let go, so its size is taken off the counters.
"""

from __future__ import annotations

import ast
import itertools
import sys
from collections import defaultdict, deque
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType
from typing import Any, Iterator

from repro_runner.probe.experiments.detaching import Detacher
from repro_runner.probe.failures import placed, program_lines
from repro_runner.probe.journal import Journal
from repro_runner.probe.memory.containers import entries_of, named_containers, record_size
from repro_runner.probe.memory.watcher import MemoryWatcher
from repro_runner.probe.plan import Plan

EMPTYING_HOOK = "__empty__"
SPARED = 2  # the newest entries stay, for code that looks at `history[-1]` or still fills it
GROWTH_TO_ACT_ON = 8  # entries; a table of a few results is not what grows without end
MOST_FORMS = 32  # an entry of any further form becomes None, so a program that reads it fails
FORM_DEPTH = 3


def newest_of(container: Any) -> Any:
    if not container or isinstance(container, set):
        return next(iter(container), None)
    return next(reversed(container.values() if isinstance(container, dict) else container))


def form_of(entry: Any, depth: int = 0) -> object:
    """Describes all of an entry that could change the calls made on it: its types, lengths, shapes and devices."""
    if hasattr(entry, "shape"):
        return type(entry), tuple(entry.shape), str(getattr(entry, "dtype", "")), str(getattr(entry, "device", ""))
    if isinstance(entry, (bytes, bytearray)):
        return type(entry), len(entry)
    parts = entry if isinstance(entry, (list, tuple, dict)) else getattr(entry, "__dict__", None)
    if parts is None or depth == FORM_DEPTH:
        return type(entry)
    keys = tuple(parts) if isinstance(parts, dict) else ()
    return type(entry), keys, tuple(form_of(part, depth + 1) for part in entries_of(parts))


@dataclass
class Sighting:
    """A container as it was last seen under some name."""

    identity: int
    done: int
    """How many of its entries were there before the loop, or have been replaced."""
    length: int
    newest: Any
    """As of the last change in its length. Holding each one in turn would double a tensor that is being enlarged."""

    def goes_on_in(self, container: Any) -> bool:
        """It is the same container, or one made from it, as by `kept = kept + [result]`."""
        if id(container) == self.identity:
            return True
        return self.newest is not None and any(entry is self.newest for entry in entries_of(container))


def emptying(plan: Plan, journal: Journal) -> MemoryWatcher:
    watcher = MemoryWatcher(plan, journal)
    emptier = Emptier(watcher)
    watcher.edits.append(emptier.mark_loops)
    watcher.surroundings.append(emptier.ignoring_later_errors)
    watcher.on_enlarged = lambda line, name: emptier.note_once(name, line, is_enlarged=True)
    return watcher


class Emptier:
    def __init__(self, watcher: MemoryWatcher) -> None:
        self._watcher = watcher
        self._sightings: dict[CodeType, dict[str, Sighting]] = {}  # by the loop's function, then by name
        self._emptied: set[str] = set()
        self._detachers: dict[tuple[CodeType, int], Detacher] = defaultdict(Detacher)  # by loop
        self._stand_ins: dict[object, Any] = {}  # by an entry's form
        self._loop_lines: set[int] = set()

    def mark_loops(self, tree: ast.Module) -> None:
        self._watcher.hooks[EMPTYING_HOOK] = self._empty
        sites = {site.line: site for site in self._watcher.working_sites}
        for loop in ast.walk(tree):
            if isinstance(loop, ast.For) and loop.lineno in sites:
                self._loop_lines.update(range(loop.lineno, (loop.end_lineno or loop.lineno) + 1))
                if not sites[loop.lineno].feeds_a_loop:
                    loop.body.insert(0, placed(f"{EMPTYING_HOOK}()", loop))

    @contextmanager
    def ignoring_later_errors(self) -> Iterator[None]:
        """Lets the code after the loops fail, since it may well need the entries that were dropped."""
        try:
            yield
        except (LookupError, ValueError, TypeError, AttributeError, AssertionError, RuntimeError) as error:
            hides_no_leak = self._watcher.has_measured_every_loop and self._loop_lines.isdisjoint(program_lines(error))
            if not self._emptied or "memory" in str(error).lower() or not hides_no_leak:
                raise

    def _empty(self) -> None:
        frame = sys._getframe(1)
        for name, kind in self._detachers[frame.f_code, frame.f_lineno].detach_in(frame).items():
            self.note_once(name, frame.f_lineno, graph_behind=kind)
        earlier = self._sightings.get(frame.f_code, {})
        sightings = self._sightings[frame.f_code] = {}  # a name that is gone must not keep an entry alive
        for name, container in list(named_containers(frame)):
            done, before = len(container), earlier.get(name)
            if before and before.goes_on_in(container):
                done = min(done, before.done)
            newest = before.newest if before and before.length == len(container) else newest_of(container)
            sighting = sightings[name] = Sighting(id(container), done, len(container), newest)
            if len(container) - done <= (SPARED if name in self._emptied else GROWTH_TO_ACT_ON):
                continue
            if record_size(newest_of(container)) is not None:
                continue  # measurements, which are subtracted from the curve already
            if isinstance(container, deque) and container.maxlen:
                continue  # it lets go by itself
            self._let_go(container, done)
            sighting.done = done if isinstance(container, set) else len(container) - SPARED
            self.note_once(name, frame.f_lineno)

    def note_once(self, name: str, line: int, **facts: object) -> None:
        if name not in self._emptied:
            self._emptied.add(name)
            self._watcher.journal.note("changed", kind="kept_by_program", subject=name, line=line, **facts)

    def _let_go(self, container: Any, start: int) -> None:
        """Replaces what was added after the first `start` entries, but for the newest."""
        if isinstance(container, set):  # it cannot hold one stand-in twice
            while len(container) > start + SPARED:
                container.pop()
            return
        places: Any = container if isinstance(container, dict) else range(len(container))
        for place in list(itertools.islice(reversed(places), SPARED, len(container) - start)):
            entry = container[place]
            if record_size(entry) is not None:
                continue
            form = form_of(entry)
            if len(self._stand_ins) < MOST_FORMS:
                self._stand_ins.setdefault(form, entry)
            container[place] = self._stand_ins.get(form)
