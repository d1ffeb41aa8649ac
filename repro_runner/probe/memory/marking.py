"""Reads what a leak's probe needs to know of each loop, and puts its hooks into the program."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, field
from typing import Any, Iterable

from repro_runner.probe.failures import placed
from repro_runner.probe.loops import CONSUMING_CALLS, MarkLoops, Site, called_name, fits_a_lambda
from repro_runner.probe.memory.branches import COUNTING_CALLS, Branches, evicts, given_to, work_after_the_inner_loop
from repro_runner.probe.memory.stages import counts_outer_turns
from repro_runner.probe.memory.steering import Steering
from repro_runner.probe.memory.waits import Waits, waits_after
from repro_runner.probe.work import Work, assigned_names, assignments_of, name_of

ENTRY_HOOK, MAPPED_HOOK, REPEATING = "__entry__", "__mapped__", "__repeating__"
MAPPING_CALLS = {"map", "imap", "submit", "timeit"}
# These send the function to another process, which our wrapper would not survive.
PICKLING_NAMES = {"multiprocessing", "ProcessPoolExecutor", "Pool", "load_dataset", "Dataset"}
BOUNDING_NAMES = {"maxlen", "lru_cache", "maxsize"}
FEWEST_ITERATIONS = 5  # of a loop that prepares data; fewer cannot tell a leak from warm-up


@dataclass(frozen=True)
class Habits:
    """What a loop does that bears on measuring its memory."""

    works: bool = True
    """It may work on the device, and does not only watch or feed another thread."""
    is_fed: bool = False
    """It takes its work from another thread, which would wait for ever if it were cut."""
    may_level_off: bool = False
    """Its work varies, or the program keeps a cache with a bound."""
    is_a_step: bool = False
    """Each turn is one step of the work, so a loop within it is over layers or the like, and is no case."""
    picks_calls: bool = False
    """It ends with an inner loop that gives its variable to the device, as `for dim in range(3)` does."""
    calls_its_items: bool = False
    """It goes through functions or their names, so each of its turns is other work."""
    steers: bool = False
    """It holds a loop, and its variable chooses work, as in `x = inputs[n]`. An epoch does so only as an index."""
    stages: int | None = None
    """The number of the test that follows its variable, if that picks the work of an inner loop."""
    empties_cache: bool = False
    """Each of its turns does so."""
    listed: float = math.inf
    """How many items it has by the source, where it is over `enumerate`, `zip` or `product`."""
    counts_epochs: bool = False
    """Each of its turns holds a loop over batches."""
    waits: Waits = field(default_factory=Waits)


def count_of(items: ast.AST, values: dict[str, ast.AST]) -> float:
    """Counts the items that the source spells out. `values` are those of the program's names."""
    items = values.get(name_of(items), items)
    if isinstance(items, (ast.List, ast.Tuple)) and items.elts:
        return len(items.elts)
    if not isinstance(items, ast.Call) or called_name(items) not in (
        "enumerate",
        "zip",
        "product",
        "list",
        "tuple",
        "tqdm",
    ):
        return math.inf
    others = {name: value for name, value in values.items() if value is not items}
    counts = [count_of(argument, others) for argument in items.args] or [math.inf]
    return math.prod(counts) if called_name(items) == "product" else min(counts)


def calls_its_items(loop: ast.For | ast.While, reached: list[ast.AST]) -> bool:
    """Says whether the loop's variable is called, as in `op(x)`, `ops[name](x)` and `getattr(torch, name)`."""
    if not isinstance(loop, ast.For) or called_name(loop.iter) in {*COUNTING_CALLS, "cycle"}:
        return False
    calls = [node for node in reached if isinstance(node, ast.Call)]
    called = [call.func for call in calls if isinstance(call.func, ast.Name)]
    chosen = [call.func.slice for call in calls if isinstance(call.func, ast.Subscript)]
    chosen += [argument for call in calls if called_name(call) == "getattr" for argument in call.args[1:2]]
    names = {name_of(node) for part in [*called, *chosen] for node in ast.walk(part)}
    items = loop.target
    if called_name(loop.iter) == "enumerate" and isinstance(items, ast.Tuple):
        items = items.elts[-1]
    return bool(assigned_names(items) & names)


def names_an_epoch(loop: ast.For | ast.While) -> bool:
    return "epoch" in name_of(getattr(loop, "target", loop)).lower()


def defined_once(definition: ast.stmt) -> ast.stmt:
    """Definitions are set-up, and some cost memory each time: compiling with `torch.jit.script`, for one."""
    guard: Any = placed(f"if not {REPEATING}: pass", definition)
    guard.body = [definition]
    return guard  # type: ignore[no-any-return]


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
        assigned = [flow for node in ast.walk(tree) for flow in assignments_of(node)]
        self._values = {name: value for names, value in assigned for name in names if name}
        self._steering = Steering(tree, self._work)
        self.branches = Branches(tree, self._finder, self._work, self._steering)
        self.sites = self._loops.sites + [
            Site(call.lineno, varies=True, feeds=True, is_comprehension=True) for call in self._mappings
        ]
        self.habits = [self._habits_of(loop, site) for loop, site in zip(self._finder.loops, self.sites)]
        for node, site in zip(self._finder.comprehensions, self.sites[len(self.habits) :]):
            is_a_step = not any(inner in self._finder.loops for inner in self._finder.reached_from([node]))
            works, waits = (
                self._work.is_done_by([node]),
                waits_after(self._finder.comprehensions[node], tree, self._finder, self._work),
            )
            self.habits.append(Habits(works, may_level_off=site.varies, is_a_step=is_a_step, waits=waits))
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

    def _counts_epochs(self, loop: ast.For | ast.While, reached: Iterable[ast.AST]) -> bool:
        """Says whether its variable is called an epoch, or a loop inside it trains."""
        inner = [node for node in reached if node is not loop and node in self._finder.loops]
        trains = any(called_name(node) == "backward" for node in self._finder.reached_from(inner))
        return trains or names_an_epoch(loop)

    def _habits_of(self, loop: ast.For | ast.While, site: Site) -> Habits:
        reached = self._finder.reached_from([loop])
        calls = {called_name(node) for node in reached}
        in_header = {name_of(node) for node in ast.walk(getattr(loop, "iter", ast.Pass()))}
        is_fed = bool((calls | in_header) & {"get", "wait"})
        inner = [node for node in reached if node in self._finder.loops and node is not loop]
        counts = any(not isinstance(each, ast.For) or called_name(each.iter) in COUNTING_CALLS for each in inner)
        works_after_them = work_after_the_inner_loop(loop, self._finder, self._work) is not None
        variables = assigned_names(loop.target) if isinstance(loop, ast.For) else set()
        steers = self._steering.indexes_by(variables) if names_an_epoch(loop) else variables & self._steering.names
        has_stages = counts_outer_turns(loop, self._finder) and variables & self.branches.counters.picking.names
        return Habits(
            stages=self.branches.add_stages(loop.lineno) if has_stages else None,
            empties_cache=any(called_name(getattr(each, "value", each)) == "empty_cache" for each in loop.body),
            steers=site.has_inner and bool(steers),
            is_a_step=works_after_them and not counts,
            picks_calls=not works_after_them and self._gives_its_variable_to(loop, inner),
            calls_its_items=site.has_inner and calls_its_items(loop, reached),
            listed=count_of(loop.iter, self._values) if isinstance(loop, ast.For) and counts else math.inf,
            works=self._work.is_done_by(loop.body) and (is_fed or "put" not in calls),
            is_fed=is_fed,
            counts_epochs=site.has_inner and self._counts_epochs(loop, reached),
            may_level_off=site.varies or bool(self._names & BOUNDING_NAMES) or evicts(reached),
            waits=waits_after(loop, self._tree, self._finder, self._work),
        )

    def _gives_its_variable_to(self, loop: ast.For | ast.While, inner_loops: list[ast.For | ast.While]) -> bool:
        """Says whether the loop's variable is an argument of a call on the device in these loops."""
        calls = [node for each in inner_loops for node in ast.walk(each) if isinstance(node, ast.Call)]
        given: set[str] = set()
        for call in filter(self._work.is_foreign, calls):
            given.update(map(name_of, [*call.args, *(keyword.value for keyword in call.keywords)]))
        return isinstance(loop, ast.For) and bool(assigned_names(loop.target) & given)
