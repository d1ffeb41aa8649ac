"""What the judge is told: the job and its limits, the build, and how a process ended."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from repro_runner.records.base import Device, Facts, Symptom
from repro_runner.records.claims import Claim

Limit = Literal["time", "memory", "processes", "disk"]


@dataclass(frozen=True)
class Limits(Facts):
    seconds: float = field(default=60, metadata={"gt": 0})
    """The time budget of one loop in a leak trial, and of any other trial."""
    iterations: int | None = field(default=None, metadata={"gt": 0})
    """Run each loop exactly this long, in place of the investigation's own choice."""
    memory_bytes: int | None = field(default=None, metadata={"gt": 0})
    """A loop ends when a counter passes this. The default is half of the machine's RAM."""
    stall_seconds: float = field(default=20, metadata={"gt": 0})
    """One statement that takes this long is a hang."""
    trials: int = field(default=20, metadata={"gt": 0})
    """The most that one build gets."""


@dataclass(frozen=True)
class StandaloneJob:
    """What the judge reads of a Job, for a script that has no pydantic."""

    symptom: Symptom
    device: Device
    program: str
    claim: Claim
    limits: Limits
    arguments: list[str]
    report_environment: dict[str, str]
    environment: dict[str, str] = field(default_factory=dict)

    def read_as(self, symptom: Symptom, claim: Claim) -> StandaloneJob:
        return replace(self, symptom=symptom, claim=claim)


@dataclass(frozen=True)
class Build:
    """A torch that is ready to run."""

    name: str
    python: Path
    version: str | None
    """What the installed distribution calls itself; None if it does not say."""
    read_paths: tuple[Path, ...]
    """What a sandbox must show for this interpreter to work."""
    note: str = ""
    """How this build differs from the one asked for."""
    position: int | None = None
    """Its place among the job's CI wheels, oldest first."""
    is_trusted: bool = True
    """False for a wheel that is anybody's code. Its interpreter may start only inside the sandbox."""
    variables: tuple[tuple[str, str], ...] = ()
    """What its programs are told, such as where their models are."""


@dataclass(frozen=True)
class Exit(Facts):
    code: int | None
    """None if a signal ended the program."""
    signal: str | None
    """Such as SIGABRT. A program that the watchdog had to stop has SIGKILL."""
    stopped_by: Limit | None
    stdout: str
    stderr: str
    seconds: float
