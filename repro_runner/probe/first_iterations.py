"""Runs only the beginning of the program's loops: enough to meet each op, or to compile each graph."""

from __future__ import annotations

import ast
import itertools
import math
import time
import timeit
from typing import Any, Callable, ContextManager, Iterable, Iterator

from repro_runner.probe.interception import patched
from repro_runner.probe.loops import MarkLoops
from repro_runner.probe.work import Work

LEAST_ITERATIONS = 3  # an optimizer's first step differs from its later ones


def works_at_times(loop: ast.AST, work: Work) -> bool:
    """Says whether it has a branch that does more than report progress, or read and free memory."""
    branches = [node for node in ast.walk(loop) if isinstance(node, (ast.If, ast.IfExp))]
    skips = any(isinstance(node, ast.Continue) for node in ast.walk(loop))
    return skips or work.is_done_by(branches)


class FirstIterations:
    """The loop hook. A loop ends after `most` iterations or, past its first few, once `seconds` have gone by in all.

    With `follows_changes`, only time ends a loop whose work differs from one iteration to the next.
    """

    def __init__(self, tree: ast.Module, most: int, seconds: float, follows_changes: bool = False) -> None:
        marker = MarkLoops(tree)
        self._changing: set[int] = set()  # the loops' lines
        if follows_changes:
            self._changing = {site.line for site in marker.sites if site.varies}
            work = Work(tree)
            self._changing |= {loop.lineno for loop in marker.finder.loops if works_at_times(loop, work)}
        marker.visit(tree)
        self._sites, self._most, self._now = marker.sites, most, time.monotonic
        self._deadline = self._now() + seconds
        self.on_first_cut: Callable[[], None] = lambda: None
        self._has_cut = False

    def __call__(self, number: int, items: Callable[[], Iterable[Any]] | None = None) -> Iterable[Any]:
        site = self._sites[number]
        if items and site.feeds_a_loop:  # cutting a loop that prepares data would break the code that uses the data
            return items()
        is_needed_whole = site.is_comprehension and site.feeds
        most = math.inf if is_needed_whole or site.line in self._changing else self._most
        return self._bounded(items() if items else itertools.repeat(None), most)

    def _bounded(self, items: Iterable[Any], most: float) -> Iterator[Any]:
        for done, item in enumerate(items):
            if done >= most or (done >= LEAST_ITERATIONS and self._now() > self._deadline):
                if not self._has_cut:
                    self._has_cut = True
                    self.on_first_cut()
                return
            yield item


def shortened_timeit(
    most: float = math.inf,
    seconds: float = math.inf,
    clock: Callable[[], float] | None = None,
    on_result: Callable[[float], None] = lambda seconds: None,
) -> ContextManager[None]:
    """Ends each of `timeit`'s loops after `most` iterations or after `seconds`, and scales its result up."""
    original = timeit.Timer.timeit

    def run(timer: Any, number: int = 1_000_000) -> float:
        timer.timer = clock or timer.timer
        done, taken, wanted = 0, 0.0, int(min(number, most))
        while done < wanted and taken < seconds:
            batch = min(max(3 * done, 1), wanted - done)
            taken += original(timer, batch)
            done += batch
        scaled = taken * number / max(done, 1)
        on_result(scaled)
        return scaled

    return patched(timeit.Timer, "timeit", run)
