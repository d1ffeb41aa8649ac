"""ReproSpec: what a maintainer would read from a report."""

from typing import Literal

from repro_runner.contract import Claim, Record, Symptom


class Reported(Record):
    """The reporter's machine; None where the report does not say."""

    torch: str | None = None
    macos: str | None = None
    chip: str | None = None
    python: str | None = None


class ReproSpec(Claim):
    """Filled in whatever the scope, since `--device` and `/repro` override that."""

    format: Literal[1] = 1
    title: str = ""
    url: str | None = None
    in_scope: bool = True
    scope_reason: str = ""
    symptom: Symptom | None = None
    runnable: bool = False
    missing: list[str] = []
    """What only the reporter can supply. Each is a noun phrase in plain text."""
    obstacle: str | None = None
    """Why complete code cannot run here, such as a download."""
    warns_of_system_hang: bool = False
    code: str = ""
    arguments: list[str] = []
    environment: dict[str, str] = {}
    packages: list[str] = []
    """Distributions that the code needs besides torch and numpy."""
    repairs: list[str] = []
    """Each change to the reporter's code, as a sentence in plain text."""
    reported: Reported = Reported()
    sources: dict[str, str] = {}
    """For each field that was read, such as `code` or `reported.torch`, where it came from."""

    def claim(self) -> Claim:
        return Claim(**{field: getattr(self, field) for field in Claim.model_fields})
