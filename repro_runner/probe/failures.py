"""Exceptions: those that end the program, and those that it catches, which could pass for a clean run."""

from __future__ import annotations

import ast
import os
import sys
import threading
import traceback
import warnings
from contextlib import contextmanager
from types import FrameType
from typing import Any, Iterator, NoReturn

from repro_runner.probe.journal import PROGRAM_FILE, Journal

CAUGHT_HOOK = "__caught__"
MAX_CAUGHT = 50
FALLS_BACK = r"fall(?:ing)? back (?:to run on the|on|to) CPU"
FALLBACK_WARNING = rf"(?s).*{FALLS_BACK}"
# `exit()`, and the runners that call a program's main function and then exit.
EXITING_FOR_THE_PROGRAM = ("_sitebuiltins", "unittest", "click", "typer", "absl")
CONTROL_FLOW = (StopIteration, KeyboardInterrupt, SystemExit, GeneratorExit, ImportError)


def is_in_program(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith(PROGRAM_FILE)


def line_in_program() -> int | None:
    """Returns the line of the program that this thread is running."""
    return next((line for frame, line in traceback.walk_stack(sys._getframe()) if is_in_program(frame)), None)


def program_lines(error: BaseException) -> list[int]:
    frames = traceback.walk_tb(error.__traceback__)
    return [line for frame, line in frames if is_in_program(frame)][-100:]


def describe_error(error: BaseException) -> dict[str, object]:
    message = str(error)[:2000].encode(errors="replace").decode()
    return {"name": type(error).__name__, "message": message, "lines": program_lines(error)}


def describe_exit(ending: SystemExit) -> dict[str, object]:
    *_, (frame, _) = traceback.walk_tb(ending.__traceback__)
    module = frame.f_globals.get("__name__", "")
    is_on_request = module == __name__ or module.partition(".")[0] in EXITING_FOR_THE_PROGRAM
    return {**describe_error(ending), "is_own": is_in_program(frame) or is_on_request}


@contextmanager
def os_exit_put_off() -> Iterator[None]:
    """Turns the program's own `os._exit` into an ordinary exit, and ends the process once that has been journaled."""
    end_now, main, statuses = os._exit, (os.getpid(), threading.get_ident()), []

    def end_later(status: int) -> NoReturn:
        if not is_in_program(sys._getframe(1)) or (os.getpid(), threading.get_ident()) != main:
            end_now(status)
        statuses.append(status)
        raise SystemExit(status)

    os._exit = end_later
    yield
    os._exit = end_now
    if statuses:
        sys.stdout.flush()
        end_now(statuses[0])


class MarkHandlers(ast.NodeTransformer):
    """Calls the hook wherever the program catches an exception."""

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, placed(f"{CAUGHT_HOOK}()", node))
        return node

    def visit_With(self, node: ast.With) -> ast.AST:
        self.generic_visit(node)
        managers = " ".join(ast.dump(item.context_expr) for item in node.items).lower()
        if "suppress" in managers or "raises" in managers:
            guard: Any = placed(f"try: pass\nexcept Exception: {CAUGHT_HOOK}(); raise", node)
            guard.body, node.body = node.body, [guard]
        return node


def placed(source: str, at: ast.AST) -> ast.stmt:
    """A statement of ours that tracebacks attribute to the reporter's line."""
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement


class CaughtErrors:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: set[object] = set()
        self._print_thread_error, threading.excepthook = threading.excepthook, self._end_thread

    def _end_thread(self, ending: Any) -> None:
        self(ending.exc_value)
        self._print_thread_error(ending)

    def __call__(self, error: BaseException | None = None) -> None:
        error = error or sys.exc_info()[1]
        if error is None or isinstance(error, CONTROL_FLOW) or len(self._seen) >= MAX_CAUGHT:
            return
        key = (type(error), *program_lines(error), str(error)[:40])
        if key not in self._seen:
            self._seen.add(key)
            self._journal.note("caught", **describe_error(error))


def keep_fallback_warnings() -> None:
    """The warning is the only sign that an op ran on the CPU, and programs often silence warnings."""
    import torch

    add_filter = warnings.filterwarnings
    add_filter("default", message=FALLBACK_WARNING)
    if hasattr(torch, "set_warn_always"):  # or else torch names only the first op that falls back
        torch.set_warn_always(True)

    def then_ours(original: Any) -> Any:
        def wrapper(*args: object, **kwargs: object) -> None:
            original(*args, **kwargs)
            add_filter("default", message=FALLBACK_WARNING)

        return wrapper

    warnings.filterwarnings = then_ours(warnings.filterwarnings)
    warnings.simplefilter = then_ours(warnings.simplefilter)
