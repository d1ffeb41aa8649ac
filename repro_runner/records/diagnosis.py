"""What `diagnose` found in an application. In its curve and rates, an iteration is one torch call on the device."""

from dataclasses import dataclass, field
from typing import Literal

from repro_runner.records.base import Device
from repro_runner.records.evidence import BuildResult, IsolatedCall
from repro_runner.records.result import Machine

Ending = Literal["evidence", "time", "memory", "interrupted", "finished", "failed"]
Doubt = Literal["failed", "no_work", "too_little_work", "filling", "stopped_growing", "one_step", "unsteady"]


@dataclass(frozen=True)
class Holder:
    """A variable of the application's that keeps growing."""

    name: str
    file: str
    kind: Literal["data", "bounded", "records"]
    device: float
    host: float
    """These two are bytes for each torch call."""


@dataclass(frozen=True)
class Diagnosis:
    build: BuildResult
    """The outcome, the curve, the ops, their cause and the relief, as a verdict has them for a build."""
    device: Device
    machine: Machine
    python: str
    ending: Ending
    seconds: float
    """Of the work that the curve covers."""
    error: str = ""
    """How the application failed."""
    doubt: Doubt | None = None
    """Why the outcome is `unsure`."""
    line: str | None = None
    """Where the application reaches the first leaking op, as `path:number`."""
    holders: list[Holder] = field(default_factory=list)
    """The variables that account for the growth, the largest first."""
    isolated: IsolatedCall | None = None
    """A program that has shown the leak by itself, and holds nothing of the application's."""
