"""Runs only the beginning of the program's loops: enough to meet each op, or to compile each graph."""

from __future__ import annotations

import ast
import itertools
import time
from typing import Any, Callable, Iterable, Iterator

from repro_runner.probe.loops import MarkLoops

LEAST_ITERATIONS = 3  # an optimizer's first step differs from its later ones


class FirstIterations:
    """The loop hook. A loop ends after `most` iterations or, past its first few, once `seconds` have gone by in all."""

    def __init__(self, tree: ast.Module, most: int, seconds: float) -> None:
        marker = MarkLoops(tree)
        marker.visit(tree)
        self._sites, self._most, self._now = marker.sites, most, time.monotonic
        self._deadline = self._now() + seconds
        self.on_cut: Callable[[], None] = lambda: None

    def __call__(self, number: int, items: Callable[[], Iterable[Any]] | None = None) -> Iterable[Any]:
        if items is None:
            return self._bounded(itertools.repeat(None))
        # Cutting a loop that prepares data would break the code that uses the data.
        return items() if self._sites[number].feeds_a_loop else self._bounded(items())

    def _bounded(self, items: Iterable[Any]) -> Iterator[Any]:
        for done, item in enumerate(items):
            if done >= self._most or (done >= LEAST_ITERATIONS and self._now() > self._deadline):
                self.on_cut()
                return
            yield item
