"""ReproSpec: what a maintainer would read from a report."""

from dataclasses import fields
from typing import Literal

from pydantic import Field

from repro_runner.records.base import MAX_ALTERNATIVES, MAX_FURTHER_CASES, Symptom
from repro_runner.records.checking import Record
from repro_runner.records.claims import NAMED_OP, Claim


class Reported(Record):
    """The reporter's machine; None where the report does not say."""

    torch: str | None = None
    macos: str | None = None
    chip: str | None = None
    python: str | None = None


class _ClaimRecord(Record, Claim):
    """A Claim as a pydantic model. It inherits plain defaults, so only those made with `field()` are said again."""

    expected: list[str] = []
    quotes: list[str] = []
    healthy_quotes: list[str] = []
    subjects: list[str] = []
    named_op: str | None = Field(default=None, pattern=NAMED_OP)


class ReportedCase(_ClaimRecord):
    """A further program in the thread that claims a failure, with what is said about that program alone."""

    label: str
    """Tells a reader which program this is, in a few words of plain text."""
    url: str | None = None
    """Of the comment that holds it."""
    symptom: Symptom
    code: str
    arguments: list[str] = []
    environment: dict[str, str] = {}
    packages: list[str] = []
    models: list[str] = []
    repairs: list[str] = []
    warns_of_system_hang: bool = False
    is_doubtful: bool = False
    """Nobody says that it fails, so what it shows may be another bug, and it never makes the issue fixed."""


class OmittedCase(Record):
    """A program that claims a failure and is not run."""

    label: str
    reason: str
    """Completes "It was not run, because ...", in plain text."""


class OpHints(Record):
    """What a report says about the call of its `named_op`. Each narrows the samples that a draft takes."""

    dtypes: list[str] = []
    shapes: list[list[int]] = []
    """Of the call's tensors, in order."""
    rank: int | None = None
    layout: Literal["non_contiguous", "channels_last", "offset"] | None = None
    options: dict[str, bool | int | float | str] = {}
    """Keyword arguments, such as `dim=1`."""
    words: list[str] = []
    """Those of the title, which may name a variant such as `bicubic`."""
    backward: bool = False


class ReproSpec(_ClaimRecord):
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
    models: list[str] = []
    """The ids of the models that the code loads from the Hugging Face Hub."""
    cut_down_models: bool = False
    """A person asked to run a model that is too large with fewer layers and random weights."""
    repairs: list[str] = []
    """Each change to the reporter's code, as a sentence in plain text."""
    cases: list[ReportedCase] = Field(default=[], max_length=MAX_FURTHER_CASES)
    """The programs besides `code` that claim a failure."""
    omitted_cases: list[OmittedCase] = []
    alternatives: list[ReportedCase] = Field(default=[], max_length=MAX_ALTERNATIVES)
    """Other symptoms or programs that the evidence supports as well. A run on the reporter's build screens them."""
    op_hints: OpHints = OpHints()
    reported: Reported = Reported()
    sources: dict[str, str] = {}
    """For each field that was read, such as `code` or `reported.torch`, where it came from."""

    @property
    def is_drafted(self) -> bool:
        """Whether the program that runs is ours, made from torch's samples for the op that the report names."""
        return bool(self.named_op and self.symptom) and not self.runnable and self.test is None

    def claim(self) -> Claim:
        return Claim(**{field.name: getattr(self, field.name) for field in fields(Claim)})

    def programs(self) -> list["ReproSpec"]:
        """Return all that may be run, each as a spec of its own: the first program, the further cases, the
        alternatives.
        """
        first = self.model_copy(update={"cases": [], "omitted_cases": [], "alternatives": []})
        own_fields = ReportedCase.model_fields.keys() & ReproSpec.model_fields.keys() - {"url"}
        further = [
            first.model_copy(update={field: getattr(case, field) for field in own_fields})
            for case in [*self.cases, *self.alternatives]
        ]
        return [first, *further]
