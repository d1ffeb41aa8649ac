"""Reads from a program's source which code may work on the device, and how values flow between its names.

Names have no scope here, and an attribute counts as its last name. That errs towards calling code work.
"""

from __future__ import annotations

import ast
import re
from typing import Any, Callable, Iterator, Sequence, Set, Tuple

from repro_runner.probe.loops import REPORTING_CALLS, called_name

PLAIN_FUNCTIONS = {
    *("range", "trange", "tqdm", "enumerate", "int", "float", "bool", "str", "round", "min", "max", "sum", "abs"),
    *("list", "dict", "divmod", "isinstance", "hasattr", "open", "exit", "time", "perf_counter", "Process"),
    *("Namespace", "SimpleNamespace"),
}
PLAIN_METHODS = {
    *("append", "extend", "update", "pop", "popleft", "popitem", "clear", "format", "flush", "close", "warning"),
    *("item", "numel", "size", "dim", "train", "eval", "now", "add_scalar", "is_available"),
    *("parse_args", "Namespace", "SimpleNamespace"),
}
PLAIN_MODULES = {
    *("gc", "os", "sys", "time", "math", "random", "psutil", "resource", "tracemalloc", "logging", "logger"),
    *("warnings", "json", "plt", "np", "numpy", "itertools", "statistics", "scheduler", "lr_scheduler", "wandb"),
    "bisect",
}
READS_MEMORY = re.compile("memory|rusage")
FREES_MEMORY = ("synchronize", "empty_cache", "collect")

Flow = Tuple[Set[str], ast.AST]
"""Some names, and an expression that gives them a value."""


def name_of(node: ast.AST) -> str:
    """Gives `step` for both `step` and `self.step`."""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def assigned_names(target: ast.AST) -> set[str]:
    if isinstance(target, (ast.Tuple, ast.List)):
        return {name for part in target.elts for name in assigned_names(part)}
    if isinstance(target, (ast.Subscript, ast.Starred)):
        return assigned_names(target.value)
    return {name_of(target)}


def targets_of(node: Any) -> set[str]:
    """Names what an assignment assigns to, and nothing for any other node."""
    if isinstance(node, ast.Assign):
        return {name for target in node.targets for name in assigned_names(target)}
    if isinstance(node, (ast.AugAssign, ast.AnnAssign, ast.NamedExpr)):
        return assigned_names(node.target)
    return set()


def assignments_of(node: Any) -> list[Flow]:
    """Pairs the names that an assignment assigns to with their values, taking `a, b = 1, x` apart."""
    if not targets_of(node) or not node.value:
        return []
    target = node.targets[0] if isinstance(node, ast.Assign) else None
    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
        return [(assigned_names(part), value) for part, value in zip(target.elts, node.value.elts)]
    return [(targets_of(node), node.value)]


def flows_into(function: ast.FunctionDef, call: ast.Call) -> Iterator[Flow]:
    """Pairs a function's parameters with the arguments of a call."""
    parameters = [each.arg for each in function.args.args if each.arg != "self"]
    for parameter, argument in zip(parameters, call.args):
        yield {parameter}, argument
    if function.args.vararg:
        yield from (({function.args.vararg.arg}, argument) for argument in call.args[len(parameters) :])
    rest = {function.args.kwarg.arg} if function.args.kwarg else set()
    for keyword in call.keywords:
        yield {keyword.arg or "", *rest}, keyword.value


def is_a_number(value: ast.AST) -> bool:
    return isinstance(value, ast.Constant) and isinstance(value.value, (int, float))


def nodes_below(node: ast.AST, enters: Callable[[ast.Call], bool]) -> Iterator[ast.AST]:
    """Walks an expression, but goes into a call only if `enters` allows it."""
    yield node
    if not isinstance(node, ast.Call) or enters(node):
        for child in ast.iter_child_nodes(node):
            yield from nodes_below(child, enters)


class Work:
    def __init__(self, tree: ast.Module) -> None:
        self._functions: dict[str, list[ast.FunctionDef]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                self._functions.setdefault(node.name, []).append(node)
        self._flows = [flow for node in ast.walk(tree) for flow in self._flows_of(node)]
        classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
        members = [flow for each in classes for node in ast.walk(each) for flow in assignments_of(node)]
        # `config.warm_up` is a number if a class says so, whatever `config` is.
        self._settings = {name for names, value in members if is_a_number(value) for name in names}
        self.tensors = self.spread(set(), self.may_be_a_tensor)
        self.readings = self.spread(set(), self._is_a_reading)
        """The names that hold a reading of memory."""

    def spread(
        self, seeds: set[str], carries: Callable[[ast.AST, set[str]], bool], more_flows: Sequence[Flow] = ()
    ) -> set[str]:
        """Adds to the seeds each name whose value `carries` one of the names found so far."""
        names, flows = set(seeds), [*self._flows, *more_flows]
        while True:
            more = [targets for targets, value in flows if not targets <= names and carries(value, names)]
            if not more:
                return names
            names.update(*more)

    def values_of(self, name: str) -> list[ast.AST]:
        """Lists the expressions that give this name a value. A function's are those that it returns or yields."""
        return [value for names, value in self._flows if name in names]

    def is_own(self, node: ast.AST) -> bool:
        """Says whether this calls a function or a method that has the name of one of the program's."""
        return called_name(node) in self._functions

    def is_foreign(self, call: ast.Call) -> bool:
        """Says whether a call may be torch's: it is neither the program's own function nor mere bookkeeping."""
        name = called_name(call)
        if name in self._functions and isinstance(call.func, ast.Name):
            return False
        if name in REPORTING_CALLS or name in FREES_MEMORY or READS_MEMORY.search(name):
            return False
        if isinstance(call.func, ast.Name):
            return name not in PLAIN_FUNCTIONS
        owners = {name_of(node) for node in ast.walk(getattr(call.func, "value", call.func))}
        is_torchs = "torch" in owners
        return name not in PLAIN_METHODS and (is_torchs or not owners & PLAIN_MODULES)

    def is_done_by(self, code: list[Any], entered: tuple[str, ...] = (), in_a_report: bool = False) -> bool:
        """Says whether this code, or a function of the program that it calls, may work on the device."""
        for node in code:
            name = called_name(node)
            if isinstance(node, (ast.Raise, ast.FunctionDef)):
                continue
            # `print(loss.mean())` only reports, but `print(model(x))` works.
            only_reports = in_a_report and not isinstance(getattr(node, "func", None), ast.Name)
            if isinstance(node, ast.Call) and self.is_foreign(node) and not only_reports:
                return True
            is_arithmetic = isinstance(node, (ast.BinOp, ast.AugAssign)) and not in_a_report
            if is_arithmetic and self.may_be_a_tensor(node, self.tensors):
                return True
            for function in self._functions.get(name, []):
                if name not in entered and self.is_done_by(function.body, (*entered, name)):
                    return True
            reports = in_a_report or name in REPORTING_CALLS or isinstance(node, ast.JoinedStr)
            if self.is_done_by(list(ast.iter_child_nodes(node)), entered, reports):
                return True
        return False

    def calls_in(self, code: list[Any], entered: tuple[str, ...] = ()) -> Iterator[ast.Call]:
        """Lists calls in the order in which they run, going into the program's own functions."""
        for node in code:
            yield from self.calls_in(list(ast.iter_child_nodes(node)), entered)
            if isinstance(node, ast.Call):
                yield node
                name = called_name(node)
                for function in self._functions.get(name, []):
                    if name not in entered:
                        yield from self.calls_in(function.body, (*entered, name))

    def may_be_a_tensor(self, value: ast.AST, tensors: set[str]) -> bool:
        if isinstance(value, ast.Call):
            return self.is_foreign(value) or (self.is_own(value) and called_name(value) in tensors)
        if name_of(value) in tensors:
            return True
        if isinstance(value, ast.Attribute) and value.attr in self._settings:
            return False
        return any(self.may_be_a_tensor(part, tensors) for part in ast.iter_child_nodes(value))

    def reads_memory(self, value: ast.AST) -> bool:
        return self._is_a_reading(value, self.readings)

    def _is_a_reading(self, value: ast.AST, readings: set[str]) -> bool:
        nodes = nodes_below(value, enters=lambda call: not self.is_foreign(call))
        return any(name_of(node) in readings or READS_MEMORY.search(called_name(node)) for node in nodes)

    def _flows_of(self, node: Any) -> Iterator[Flow]:
        yield from assignments_of(node)
        if isinstance(node, (ast.For, ast.comprehension)):
            items: Any = node.iter
            if called_name(items) == "enumerate" and items.args and isinstance(node.target, ast.Tuple):
                yield assigned_names(node.target.elts[-1]), items.args[0]
            else:
                yield assigned_names(node.target), items
        elif isinstance(node, ast.FunctionDef):
            for inner in ast.walk(node):
                if isinstance(inner, (ast.Return, ast.Yield)) and inner.value:
                    yield {node.name}, inner.value
        elif isinstance(node, ast.Call):
            functions = self._functions.get(called_name(node), [])
            if not functions and isinstance(node.func, ast.Name) and self.is_foreign(node):
                functions = self._functions.get("forward", [])
            for function in functions:
                yield from flows_into(function, node)
