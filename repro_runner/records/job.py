"""All that the bot hands to a runner."""

from typing import Literal

from pydantic import Field

from repro_runner.records.base import (
    DEFAULT_DEVICE,
    MAX_ALTERNATIVES,
    MAX_FURTHER_CASES,
    MAX_MODEL_LOADS,
    Device,
    Name,
    Symptom,
)
from repro_runner.records.checking import Record
from repro_runner.records.claims import Claim
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest, ModelRequest, Search


class JobCase(Record):
    """A further program of the thread. The runner writes its script, since a Job has to fit a workflow's input."""

    label: str
    symptom: Symptom
    program: str
    claim: Claim = Claim()
    arguments: list[str] = []
    environment: dict[str, str] = {}
    packages: list[str] = []
    models: list[ModelRequest] = Field(default=[], max_length=MAX_MODEL_LOADS)


class Job(Record):
    format: Literal[1] = 1
    id: str = Field(pattern=r"^[\w-]{1,64}$")
    symptom: Symptom
    device: Device = DEFAULT_DEVICE
    program: str
    """The reporter's code, repaired."""
    script: str
    """The standalone script. It holds `program`, and can be given another in its place."""
    claim: Claim = Claim()
    builds: list[BuildRequest] = Field(min_length=1)
    packages: list[str] = []
    """Distributions that the program needs besides torch and numpy."""
    models: list[ModelRequest] = Field(default=[], max_length=MAX_MODEL_LOADS)
    cut_down_models: bool = False
    """Run a model that is too large with fewer layers and random weights. A search never does."""
    environment: dict[str, str] = {}
    """Variables that a maintainer asked for. The report's own are in the script."""
    limits: Limits = Limits()
    search: Search | None = None
    """With none, the job compares its builds for a verdict."""
    cases: list[JobCase] = Field(default=[], max_length=MAX_FURTHER_CASES)
    alternatives: list[JobCase] = Field(default=[], max_length=MAX_ALTERNATIVES)
    """Other readings of the report. One that shows on the reporter's build is then run as a case."""
    written_by: Name | None = None
    """The version of triagebot that made it, which a runner that cannot read it asks for."""
