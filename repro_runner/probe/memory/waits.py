"""Reads which waits for the GPU follow a loop. A loop that is lengthened has to keep them, since they free memory."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from repro_runner.probe.loops import LoopFinder, called_name
from repro_runner.probe.work import FREES_MEMORY, READS_MEMORY, Work, name_of

READING_BACK = {"item", "cpu", "tolist", "numpy"}


@dataclass(frozen=True)
class Waits:
    """Each is `synchronize`, `empty_cache` or `collect`."""

    following: tuple[str, ...] = ()
    before_looking: tuple[str, ...] = ()
    """Those that come before the program reads memory. There are none if the loop itself reads it."""
    looks: bool = False
    """The program reads memory after them, so growth that they give back is not what the reporter saw."""


def waits_after(loop: ast.stmt, tree: ast.Module, finder: LoopFinder, work: Work) -> Waits:
    """Finds the waits between this loop and the next."""
    end = loop.end_lineno or loop.lineno
    next_loop = min([other.lineno for other in finder.loops if other.lineno > end], default=float("inf"))
    statements = [node for node in ast.walk(tree) if isinstance(node, (ast.Expr, ast.Assign, ast.Assert, ast.Return))]
    later = sorted((node for node in statements if end < node.lineno < next_loop), key=lambda node: node.lineno)
    following: list[str] = []
    before_looking = None
    for call in work.calls_in(later):
        if called_name(call) in FREES_MEMORY:
            following.append(called_name(call))
        elif reads_back(call, work):
            following.append("synchronize")
        elif before_looking is None and READS_MEMORY.search(called_name(call)):
            before_looking = list(following)
    each_once = tuple(dict.fromkeys(following))
    if any(READS_MEMORY.search(called_name(call)) for call in work.calls_in([loop])):
        return Waits(each_once)
    if before_looking is None:
        return Waits(each_once, each_once)
    return Waits(each_once, tuple(dict.fromkeys(before_looking)), looks=True)


def reads_back(call: ast.Call, work: Work) -> bool:
    name = called_name(call)
    if name == "to":
        return any(getattr(argument, "value", None) == "cpu" for argument in call.args)
    if name in ("print", "float"):
        return any(name_of(argument) in work.tensors for argument in call.args)
    return name in READING_BACK
