"""The flags that the searches and `recheck` share with `run`, and their budget."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from repro_runner.contract import Device, Limits, Symptom

DEFAULTS = Limits()
BudgetOption = Annotated[
    float, typer.Option("--budget", min=0.1, metavar="SECONDS", help="Start nothing after this long, and report.")
]


@dataclass(frozen=True)
class Flags:
    build: list[str] | None
    device: Device | None
    wheels: Path | None
    out: Path | None
    as_json: bool
    budget: float
    symptom: Symptom | None
    seconds: float
    iterations: int | None
    max_memory: str | None
    stall_seconds: float
    env: list[str] | None
    sandbox: bool
