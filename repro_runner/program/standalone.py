"""A program that needs no command line and no shell variables."""

import re
from collections.abc import Mapping, Sequence

_FUTURE = re.compile(r"^from __future__ import [^(\n]*\n", re.M)
_READS_ARGUMENTS = re.compile(r"\b(argv|parse_args|parse_known_args|click|fire|typer)\b")


def preamble(program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """Statements that set what the report set outside its code. They have to come before torch is imported."""
    lines = ["import os", *(f"os.environ[{name!r}] = {value!r}" for name, value in environment.items())]
    lines = lines if environment else []
    if arguments and reads_arguments(program):
        lines += ["import sys", f"sys.argv[1:] = {list(arguments)!r}"]
    return "".join(f"{line}\n" for line in lines)


def reads_arguments(program: str) -> bool:
    return bool(_READS_ARGUMENTS.search(program))


def standalone(program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    start = max((found.end() for found in _FUTURE.finditer(program)), default=0)
    return program[:start] + preamble(program, arguments, environment) + program[start:]
