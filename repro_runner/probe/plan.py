"""The script's command line."""

from __future__ import annotations

import argparse
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from repro_runner.probe.backends import BACKENDS


@dataclass
class Plan:
    device: str
    program: Path | None = None
    journal: Path | None = None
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

    @property
    def ceiling(self) -> int:
        return self.memory_bytes or physical_ram() // 2


def physical_ram() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def read_plan(device: str) -> Plan:
    parser = argparse.ArgumentParser(description="Run the reported program.", argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("--device", choices=list(BACKENDS), default=device)
    add("--program", type=Path, help="run this file in place of the reported program")
    add("--journal", type=Path, help="write samples and events into this folder")
    add("--iterations", type=int, help="leaks: bound or repeat each loop to this length")
    add("--to-end", action="store_true", help="leaks: let a longer loop finish")
    add("--repeat-program", action="store_true", help="leaks: repeat the whole program, not its short loops")
    add("--seconds", type=float, help="the time budget of each loop")
    add("--settle-seconds", type=float, help="leaks: how long to wait for memory to come back")
    add("--memory-bytes", type=int, help="leaks: end a loop above this (default: half of RAM)")
    add("--stall-seconds", type=float, help="hangs: how long one statement may take")
    add("--untouched", action="store_true", help="do not check each op (wrong results), or warm up (slowness)")
    add("--skip-op", action="append", help="wrong results: leave this op unchecked, such as aten::grid_sampler_2d")
    add("--first-calls", type=int, help="wrong results: of like calls of an op, check only this many")
    return Plan(**vars(parser.parse_args()))
