"""Scripts that the runner writes from its own probe: for a thread's further cases, the op check and experiments."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import get_args

from repro_runner.inlining import inline_probe, source_of
from repro_runner.records.base import Symptom


@dataclass(frozen=True)
class Probe:
    """A watcher, and the module of `repro_runner.probe` that defines it."""

    module: str
    watcher: str


PLAIN = Probe("watcher", "Watcher")
OP_CHECK = Probe("op_check.watcher", "ShadowWatcher")
_STATED_PROBE = re.compile(r'^PROBE = Probe\("([\w.]+)", "(\w+)"\)$', re.MULTILINE)


def _stated_probes() -> Iterator[tuple[Symptom, Probe]]:
    """Each symptom's module is read, not imported, since the bot writes scripts too and loads nothing that runs one."""
    for symptom in get_args(Symptom):
        with suppress(FileNotFoundError):  # a test names each part that a new symptom lacks
            if stated := _STATED_PROBE.search(source_of(f"repro_runner.judge.symptoms.{symptom}")):
                yield symptom, Probe(*stated.groups())


SYMPTOM_PROBES = dict(_stated_probes())


@dataclass(frozen=True)
class ProgramSettings:
    """The arguments and variables with which a report starts its program."""

    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@lru_cache(maxsize=8)
def settings_in(script: str) -> ProgramSettings:
    """Every script states them as the literals ARGUMENTS and ENVIRONMENT."""
    literals = {}
    for statement in ast.parse(script).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in ("ARGUMENTS", "ENVIRONMENT"):
            literals[ast.unparse(statement.targets[0]).lower()] = ast.literal_eval(statement.value)
    return ProgramSettings(**literals)


def write_script(probe: Probe, settings: ProgramSettings) -> str:
    """It holds no program and names no device, since a trial passes both by their flags."""
    return "\n".join(
        [
            "from __future__ import annotations",
            f"ARGUMENTS = {settings.arguments!r}",
            f"ENVIRONMENT = {settings.environment!r}",
            inline_probe("main", probe.module),
            'if __name__ == "__main__":',
            f'    sys.exit(main("", {probe.watcher}, "cpu", ARGUMENTS, ENVIRONMENT))',
            "",
        ]
    )
