"""Leaks: samples each of the program's loops, bounds the long ones and repeats the short ones."""

from __future__ import annotations

import ast
import gc
import itertools
import math
import os
import sys
import threading
import time
from types import CodeType
from typing import Any, Callable, Iterable, Iterator

from repro_runner.probe.counters import counters_reader
from repro_runner.probe.failures import describe_error, placed
from repro_runner.probe.journal import Journal
from repro_runner.probe.loops import LOOP_HOOK, MarkLoops, Site
from repro_runner.probe.memory.containers import Containers
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher

MAX_LOOP_RUNS = 32
FEW = 16  # a loop no longer than this lists cases or layers
MANY = 200  # an inner loop this long is the one that the reporter counts, however long the outer one
FULL_BUDGETS = 2  # loops that start after this many time budgets get a tenth of one
REPEATING = "__repeating__"
WHOLE_PROGRAM = Site(line=0)


def length_of(items: Any) -> int | None:
    try:
        return len(items)
    except (TypeError, OverflowError, NotImplementedError):
        return None


def endless() -> Iterable[None]:
    return itertools.repeat(None)


def defined_once(definition: ast.stmt) -> ast.stmt:
    """Definitions are set-up, and some cost memory each time: compiling with `torch.jit.script`, for one."""
    guard: Any = placed(f"if not {REPEATING}: pass", definition)
    guard.body = [definition]
    return guard  # type: ignore[no-any-return]


class MemoryWatcher(Watcher):
    def __init__(self, plan: Plan, journal: Journal) -> None:
        super().__init__(plan, journal)
        self.hooks.update({LOOP_HOOK: self._enter, REPEATING: False})
        self._read = counters_reader(plan.device)
        self._sites: list[Site] = []
        self._set_up: list[Site] = []
        self._longest: dict[int, int] = {}  # by line, for loops that do not know their length
        self._run: LoopRun | None = None
        self._runs = self._long_enough = self._too_short = 0
        self._inner_threshold = FEW
        self._main = (os.getpid(), threading.get_ident())
        self._started = time.monotonic()

    def rewrite(self, tree: ast.Module) -> ast.Module:
        marker = MarkLoops(tree)
        self._sites = marker.sites
        marker.visit(tree)
        tree.body = [
            defined_once(node) if isinstance(node, (ast.FunctionDef, ast.ClassDef)) else node for node in tree.body
        ]
        return tree

    def watch(self, code: CodeType) -> None:
        super().watch(code)
        if self._too_short or not self._long_enough:
            self._repeat_program(code)

    def _repeat_program(self, code: CodeType) -> None:
        gc.freeze()  # so that collecting after each run takes no time
        run = self._begin(WHOLE_PROGRAM, length=None)
        self._inner_threshold, self.hooks[REPEATING] = FEW, True
        try:
            while not run.stopped_by:
                before = run.count
                self.execute(code)
                gc.collect()
                if run.count == before:
                    run.tick()
        except (Exception, SystemExit) as error:
            if not run.stopped_by:
                self.journal.note("repetition_failed", **describe_error(error))
        run.finish()

    def _enter(self, number: int, items: Callable[[], Iterable[Any]] = endless) -> Iterable[Any]:
        site, first_pass = self._sites[number], items()
        if site in self._set_up or (os.getpid(), threading.get_ident()) != self._main:
            return first_pass
        if self._run:
            return self._inner(site, self._run, first_pass)
        length = length_of(first_pass)
        if site.has_inner and length is not None and length <= FEW and not isinstance(first_pass, range):
            return first_pass  # a list of dtypes or devices: each case's inner loop is judged by itself
        if self._runs >= MAX_LOOP_RUNS:
            self._too_short += 1
            return first_pass
        return self._outer(site, first_pass, items, Containers(sys._getframe(1)))

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        is_late = time.monotonic() - self._started > FULL_BUDGETS * self.plan.seconds
        self.journal.note(
            "loop", number=self._runs, line=site.line, length=length, varies=site.varies, has_inner=site.has_inner
        )
        self._run = LoopRun(self, self._read, self._runs, self.plan.seconds / (10 if is_late else 1))
        self._runs += 1
        self._inner_threshold = min(max(length or MANY, FEW + 1), MANY)
        return self._run

    def _inner(self, site: Site, run: LoopRun, items: Iterable[Any]) -> Iterator[Any]:
        """Batches within epochs count as the iterations; layers within a step do not."""
        length = length_of(items) or self._longest.get(site.line, 0)
        for position, item in enumerate(items, 1):
            before = run.count
            yield item
            if position > length:
                length = self._longest[site.line] = position
            if length >= self._inner_threshold:
                if run.count == before and not run.stopped_by:
                    run.tick()
                if run.stopped_by:
                    return

    def _one_pass(self, run: LoopRun, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            before = run.count
            yield item
            if run.count == before and not run.stopped_by:
                run.tick()
            if run.stopped_by:
                return

    def _outer(
        self, site: Site, first_pass: Iterable[Any], items: Callable[[], Iterable[Any]], containers: Containers
    ) -> Iterator[Any]:
        run = self._begin(site, length_of(first_pass))
        # Cutting a loop that prepares data would break the code that uses the data.
        if self.plan.to_end or (site.feeds_a_loop and length_of(first_pass) is not None):
            run.limit = math.inf
        lists: list[tuple[list[Any], int]] = []
        try:
            is_of_cases = site.has_inner and site.varies and (length_of(first_pass) or MANY) <= FEW
            yield from self._one_pass(run, self._noting_laps(run, first_pass) if is_of_cases else first_pass)
            if run.stopped_by:
                return
            self.journal.note("loop_exhausted", number=run.number, iterations=run.count)
            if not (self.plan.repeat_program or site.enlarges or containers.keep_objects()):
                lists = containers.lists()
                yield from self._repetitions(run, items)
        finally:
            self._end(site, run, containers)
            for measurements, length in lists:
                del measurements[length:]

    def _noting_laps(self, run: LoopRun, items: Iterable[Any]) -> Iterator[Any]:
        """`for n in range(4)` around a loop may count epochs or cases, so it is judged both whole and by laps."""
        for item in items:
            self.journal.note("lap", number=run.number, iterations=run.count)
            yield item

    def _repetitions(self, run: LoopRun, items: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        run.limit, before = self.plan.iterations, 0
        while before < run.count < run.limit and not run.stopped_by:
            before = run.count
            yield from self._one_pass(run, items())

    def _end(self, site: Site, run: LoopRun, containers: Containers) -> None:
        self._longest[site.line] = run.count
        collects = site.enlarges or containers.keep_objects()
        is_set_up = site.feeds and collects and (site.feeds_a_loop or run.count <= 2 * FEW)
        if is_set_up:
            self._set_up.append(site)
        elif run.stopped_by or run.count >= self.plan.iterations:
            self._long_enough += 1
        else:
            self._too_short += 1
        run.finish(is_set_up=is_set_up, record_bytes=containers.record_bytes())
        self._run = None
