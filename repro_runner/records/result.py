"""All that a runner hands back."""

from typing import Literal

from pydantic import Field

from repro_runner.records.base import MAX_ALTERNATIVES, MAX_FURTHER_CASES, Device, Name, Symptom, Text
from repro_runner.records.checking import Record
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import AnyFinding


class Machine(Record):
    system: Name
    """Such as `macOS 15.5` or `Linux 6.8`."""
    chip: Name
    ram_bytes: int
    macos: Name | None = None
    sandbox: Name = "none"


class CaseResult(Record):
    """What a further program of the thread did on the same builds."""

    label: Name
    symptom: Symptom
    builds: list[BuildResult] = Field(max_length=200)
    control: BuildResult | None = None
    is_alternative: bool = False
    """It is another reading of the report, and not a claim of its own, so it never makes the issue fixed."""


class ModelResult(Record):
    """A model from the Hub that every build ran with, or that was refused."""

    id: Name
    commit: Name | None = None
    size_bytes: int | None = None
    is_cut_down: bool = False
    """It had fewer layers and random weights, so no build is clear by it."""
    refusal: Literal["missing", "gated", "pickle", "remote_code", "too_large", "unavailable"] | None = None
    reason: Text = ""
    """With a refusal: a clause that names the model, and is also the reason of each `not_run` row."""


class LibraryVersion(Record):
    """The version of transformers, diffusers, timm or sentence-transformers that one build ran with."""

    build: Name
    library: Name
    version: Name


class Result(Record):
    format: Literal[1] = 1
    job_id: Name
    symptom: Symptom
    device: Device
    machine: Machine
    builds: list[BuildResult] = Field(max_length=200)
    control: BuildResult | None = None
    """The newest build that shows, run again on the CPU."""
    seconds: float = 0
    trial_seconds: float = 0
    """The part of `seconds` that was spent inside the builds' interpreters."""
    finding: AnyFinding | None = None
    """Of the job's search. Then `builds` are those that the search tried, and support no verdict."""
    cases: list[CaseResult] = Field(default=[], max_length=MAX_FURTHER_CASES + MAX_ALTERNATIVES)
    models: list[ModelResult] = Field(default=[], max_length=100)
    libraries: list[LibraryVersion] = Field(default=[], max_length=1000)

    def programs(self) -> list["Result"]:
        """The first program's Result and each further case's, none of which has cases of its own."""
        first = self.model_copy(update={"cases": []})
        further = [
            first.model_copy(update={"symptom": case.symptom, "builds": case.builds, "control": case.control})
            for case in self.cases
        ]
        return [first, *further]
