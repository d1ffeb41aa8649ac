"""What one trial is to do. The runner sends it as JSON, and a person gives it as the script's flags."""

from __future__ import annotations

import argparse
import math
import os
import sys
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Mapping, Sequence

from repro_runner.probe.backends import BACKENDS, REPORTED_BACKEND

CANNOT_TELL = 125  # `git bisect run` skips the commit
LIMIT_FLAGS = ("iterations", "seconds", "memory_bytes", "stall_seconds")


@dataclass(frozen=True)
class Plan:
    """A field with a plain default is a flag, which `read_flags` explains.

    The launcher fills in the device, the memory, the arguments and the environment, so a rule leaves those out.
    """

    device: str = REPORTED_BACKEND.name
    iterations: int = 1000
    to_end: bool = False
    repeat_program: bool = False
    seconds: float = 30
    settle_seconds: float = 3
    memory_bytes: int | None = None
    stall_seconds: float = 20
    untouched: bool = False
    skip_op: Sequence[str] = ()
    first_calls: int | None = None
    arguments: list[str] = field(default_factory=list, hash=False)
    environment: dict[str, str] = field(default_factory=dict, hash=False)
    task: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """What only one watcher or experiment needs to know. Its docstring names the keys."""

    @property
    def ceiling(self) -> int:
        return self.memory_bytes or physical_ram() // 2

    def as_flags(self) -> list[str]:
        """Returns the flags with which a person would ask the script for this trial."""
        flags = []
        for each in fields(self):
            flag, value = "--" + each.name.replace("_", "-"), getattr(self, each.name)
            if each.hash is False or value == each.default:
                continue
            for one in value if isinstance(value, (list, tuple)) else [value]:
                flags += [flag] if one is True else [flag, str(one)]
        return flags


def physical_ram() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def positive_count(text: str) -> int:
    positive_number(text)
    return int(text)


def read_flags(device: str, given: Sequence[str]) -> dict[str, Any]:
    """Returns the flags that were given, and the device."""
    parser = argparse.ArgumentParser(description="Run the reported program.", argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("--device", choices=list(BACKENDS), default=device)
    add("--check", action="store_true", help="exit with 1 if the bug shows, 0 if it is clear, and 125 otherwise")
    add("--once", action="store_true", help="run once, in this process, and judge nothing; for a debugger")
    add("--program", type=Path, help="run this file in place of the reported program")
    add("--journal", type=Path, help="write samples and events into this folder")
    add("--iterations", type=positive_count, help="leaks: bound or repeat each loop to this length")
    add("--to-end", action="store_true", help="leaks: let a longer loop finish")
    add("--repeat-program", action="store_true", help="leaks: repeat the whole program, not its short loops")
    add("--seconds", type=positive_number, help="the time budget of each loop")
    add("--settle-seconds", type=float, help="leaks: how long to wait for memory to come back")
    add("--memory-bytes", type=positive_count, help="leaks: end a loop above this (default: half of RAM)")
    add("--stall-seconds", type=positive_number, help="hangs: how long one statement may take")
    add("--untouched", action="store_true", help="do not check each op (wrong results), or warm up (slowness)")
    add("--skip-op", action="append", help="wrong results: leave this op unchecked, such as aten::grid_sampler_2d")
    add("--first-calls", type=int, help="wrong results: of like calls of an op, check only this many")
    try:
        return vars(parser.parse_args(given))
    except SystemExit as ending:  # argparse's 2 would tell `git bisect run` that the commit is bad
        sys.exit(CANNOT_TELL if ending.code and "--check" in given else ending.code)
