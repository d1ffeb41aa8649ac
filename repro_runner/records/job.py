"""All that the bot hands to a runner."""

import ast
from contextlib import suppress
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
from repro_runner.records.repro import Limits, StandaloneJob
from repro_runner.records.requests import BuildRequest, ModelRequest, Search


class JobCase(Record):
    """A further program of the thread."""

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
    arguments: list[str] = []
    report_environment: dict[str, str] = {}
    """The arguments and variables with which the report starts its program."""
    script: str = ""
    """Only a Job that was stored by version 0.4 or earlier has one. It is never run."""
    claim: Claim = Claim()
    builds: list[BuildRequest] = Field(min_length=1)
    packages: list[str] = []
    """Distributions that the program needs besides torch and numpy."""
    models: list[ModelRequest] = Field(default=[], max_length=MAX_MODEL_LOADS)
    cut_down_models: bool = False
    """Run a model that is too large with fewer layers and random weights. A search never does."""
    environment: dict[str, str] = {}
    """Variables that a maintainer asked for."""
    limits: Limits = Limits()
    search: Search | None = None
    """With none, the job compares its builds for a verdict."""
    cases: list[JobCase] = Field(default=[], max_length=MAX_FURTHER_CASES)
    alternatives: list[JobCase] = Field(default=[], max_length=MAX_ALTERNATIVES)
    """Other readings of the report. One that shows on the reporter's build is then run as a case."""
    written_by: Name | None = None
    """The version of triagebot that made it, which a runner that cannot read it asks for."""

    def read_as(self, symptom: Symptom, claim: Claim) -> "Job":
        """Returns the job with the reading that a run has found in the report.

        The parser's other guesses about this program go, and a case that says nothing of its own follows the symptom.
        """
        cases = []
        for case in self.cases:
            says_its_own = case.claim.output or case.claim.expected or case.claim.error_message or case.claim.signal
            follows = case.symptom == self.symptom and not says_its_own
            cases.append(case.model_copy(update={"symptom": symptom}) if follows else case)
        others = [each for each in self.alternatives if each.program != self.program]
        return self.model_copy(update={"symptom": symptom, "claim": claim, "cases": cases, "alternatives": others})

    def without_its_script(self) -> "Job":
        """Returns a stored Job in today's form. Its script stated the report's settings as two literals."""
        names, settings = {"ARGUMENTS": "arguments", "ENVIRONMENT": "report_environment"}, {}
        with suppress(SyntaxError, ValueError):
            for statement in ast.parse(self.script).body:
                if isinstance(statement, ast.Assign) and (name := names.get(ast.unparse(statement.targets[0]))):
                    settings[name] = ast.literal_eval(statement.value)
        return self.model_copy(update={**settings, "script": ""})


AnyJob = Job | StandaloneJob
