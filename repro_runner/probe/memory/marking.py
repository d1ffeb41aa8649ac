"""Reads what a leak's probe needs to know of each loop, and puts its hooks into the program."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

from repro_runner.probe.failures import placed
from repro_runner.probe.loops import CONSUMING_CALLS, MarkLoops, Site, called_name, fits_a_lambda
from repro_runner.probe.memory.branches import Branches, evicts
from repro_runner.probe.memory.waits import Waits, waits_after
from repro_runner.probe.work import Work, name_of

ENTRY_HOOK, MAPPED_HOOK, REPEATING = "__entry__", "__mapped__", "__repeating__"
MAPPING_CALLS = {"map", "imap", "submit", "timeit"}
# These send the function to another process, which our wrapper would not survive.
PICKLING_NAMES = {"multiprocessing", "ProcessPoolExecutor", "Pool", "load_dataset", "Dataset"}
BOUNDING_NAMES = {"maxlen", "lru_cache", "maxsize"}


@dataclass(frozen=True)
class Habits:
    """What a loop does that bears on measuring its memory."""

    works: bool = True
    """It may work on the device, and does not only watch or feed another thread."""
    is_fed: bool = False
    """It takes its work from another thread, which would wait for ever if it were cut."""
    may_level_off: bool = False
    """Its work varies, or the program keeps a cache with a bound."""
    waits: Waits = field(default_factory=Waits)


def defined_once(definition: ast.stmt) -> ast.stmt:
    """Definitions are set-up, and some cost memory each time: compiling with `torch.jit.script`, for one."""
    guard: Any = placed(f"if not {REPEATING}: pass", definition)
    guard.body = [definition]
    return guard  # type: ignore[no-any-return]


def given_to(hook: str, number: int, value: ast.expr) -> ast.expr:
    call: Any = placed(f"{hook}({number}, None)", value)
    call.value.args[1] = value
    return call.value  # type: ignore[no-any-return]


def spell_out_consumed_generators(tree: ast.Module) -> None:
    """Turns `list(batches())` into `list(each for each in batches())`, so that it is sampled as a comprehension."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    generators = {each.name for each in functions if any(isinstance(node, ast.Yield) for node in ast.walk(each))}
    for call in list(ast.walk(tree)):
        is_consuming = isinstance(call, ast.Call) and called_name(call) in CONSUMING_CALLS
        arguments: Any = getattr(call, "args", None)
        if is_consuming and arguments and called_name(arguments[0]) in generators and fits_a_lambda(arguments[0]):
            spelled: Any = placed("(each for each in None)", arguments[0])
            spelled.value.generators[0].iter, arguments[0] = arguments[0], spelled.value


class Marking:
    """Everything is read from the untouched tree, which `mark` then changes."""

    def __init__(self, tree: ast.Module) -> None:
        spell_out_consumed_generators(tree)
        self._tree, self._loops, self._work = tree, MarkLoops(tree), Work(tree)
        self._finder = self._loops.finder
        self._names = {name_of(node) or getattr(node, "arg", "") for node in ast.walk(tree)}
        self._mappings = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and self._is_a_loop(node)]
        self.branches = Branches(tree, self._finder, self._work)
        self.sites = self._loops.sites + [
            Site(call.lineno, varies=True, feeds=True, is_comprehension=True) for call in self._mappings
        ]
        self.habits = [self._habits_of(loop, site) for loop, site in zip(self._finder.loops, self.sites)]
        for node, site in zip(self._finder.comprehensions, self.sites[len(self.habits) :]):
            self.habits.append(Habits(works=self._work.is_done_by([node]), may_level_off=site.varies))
        self.habits += [Habits(may_level_off=True) for _ in self._mappings]

    def mark(self) -> None:
        self.branches.mark()
        comprehensions: list[Any] = list(self._finder.comprehensions)
        for number, node in enumerate(comprehensions, len(self._finder.loops)):
            part = "value" if isinstance(node, ast.DictComp) else "elt"
            setattr(node, part, given_to(ENTRY_HOOK, number, getattr(node, part)))
        for number, call in enumerate(self._mappings, len(self._loops.sites)):
            call.args[0] = given_to(MAPPED_HOOK, number, call.args[0])
        self._loops.visit(self._tree)
        for position, node in enumerate(self._tree.body):
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                self._tree.body[position] = defined_once(node)

    def _is_a_loop(self, call: ast.Call) -> bool:
        """Says whether a call runs a function many times, as `pool.map(step, batches)` does, with no loop in it."""
        if called_name(call) not in MAPPING_CALLS or not call.args or self._names & PICKLING_NAMES:
            return False
        function = call.args[0]
        if not isinstance(function, (ast.Name, ast.Lambda)):
            return False
        body = function.body if isinstance(function, ast.Lambda) else ast.Call(function, [], [])
        has_a_loop = any(node in self._finder.loops for node in self._finder.reached_from([body]))
        return self._work.is_done_by([body]) and not has_a_loop

    def _habits_of(self, loop: ast.For | ast.While, site: Site) -> Habits:
        reached = self._finder.reached_from([loop])
        calls = {called_name(node) for node in reached}
        in_header = {name_of(node) for node in ast.walk(getattr(loop, "iter", ast.Pass()))}
        is_fed = bool((calls | in_header) & {"get", "wait"})
        return Habits(
            works=self._work.is_done_by(loop.body) and (is_fed or "put" not in calls),
            is_fed=is_fed,
            may_level_off=site.varies or bool(self._names & BOUNDING_NAMES) or evicts(reached),
            waits=waits_after(loop, self._tree, self._finder, self._work),
        )
