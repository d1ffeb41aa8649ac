"""Reads the command that starts an application, as Python would read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from repro_runner.builds import inspect_interpreter
from repro_runner.errors import RunnerError

INTERPRETER = re.compile(r"python(\d[\d.]*[a-z]{0,2}|w)?", re.I)
# Switches, and then perhaps one flag that takes a value, as in -u, -uB, -Wignore or -um.
FLAGS = re.compile(r"-(?P<switches>[bBdEIOPqRsSuv]*)(?:(?P<flag>[cmWX])(?P<value>.*))?", re.S)
EXAMPLE = "triagebot diagnose -- python main.py ARGS"


class BadCommand(RunnerError):
    """The command starts no Python application that can be diagnosed."""


@dataclass(frozen=True)
class PythonCommand:
    python: Path
    flags: list[str]
    """The interpreter's own."""
    form: Literal["script", "-m", "-c"]
    target: str
    arguments: list[str]


def read_command(words: Sequence[str]) -> PythonCommand:
    """Raises BadCommand or BuildUnavailable. A command that is not named like Python is never started."""
    if not words:
        raise BadCommand(f"Name the application, as in: {EXAMPLE}")
    if not INTERPRETER.fullmatch(Path(words[0]).name):
        raise BadCommand(
            f"{words[0]} is not a Python interpreter. Begin with the one that runs your application, as in: {EXAMPLE}"
        )
    python = inspect_interpreter(Path(words[0])).python
    flags: list[str] = []
    rest = list(words[1:])
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        found = FLAGS.fullmatch(word)
        if found is None or word == "-":
            raise BadCommand(f"diagnose cannot run Python with {word}. Name a script or a module, as in: {EXAMPLE}")
        if found["switches"]:
            flags.append(f"-{found['switches']}")
        if not found["flag"]:
            continue
        if not found["value"] and not rest:
            raise BadCommand(f"Python's -{found['flag']} needs a value.")
        value = found["value"] or rest.pop(0)
        if found["flag"] in "cm":
            return PythonCommand(python, flags, "-m" if found["flag"] == "m" else "-c", value, rest)
        flags += [f"-{found['flag']}", value]
    if not rest:
        raise BadCommand(f"The command names no script or module. Write it as in: {EXAMPLE}")
    if not Path(rest[0]).exists():
        raise BadCommand(f"There is no {rest[0]} here. Run diagnose in the folder where you start the application.")
    return PythonCommand(python, flags, "script", rest[0], rest[1:])
