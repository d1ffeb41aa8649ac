"""What each symptom provides to an investigation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Generic, TypeVar

from repro_runner.judge.comparison import build_order
from repro_runner.judge.trial import Trial
from repro_runner.launcher import Launcher
from repro_runner.records.base import Outcome, Symptom
from repro_runner.records.evidence import BuildResult, Divergence, Explanation, Failure
from repro_runner.records.job import Job

Evidence = TypeVar("Evidence")


@dataclass(frozen=True)
class TrialOutcome:
    """What one trial says."""

    outcome: Outcome
    reason: str = ""
    failure: Failure | None = None
    divergence: Divergence | None = None


@dataclass(eq=False)
class Examination(Generic[Evidence]):
    """One build, and what its trials have shown so far."""

    launcher: Launcher
    evidence: list[Evidence] = field(default_factory=list)
    version: str | None = None
    commit: str | None = None
    output: str = ""
    caught: list[Failure] = field(default_factory=list)
    """The errors that the program caught in its latest trial."""
    explanation: Explanation | None = None
    """A mistake of the program's own, which an experiment has proved, and which is to be looked past."""

    def identify(self, trial: Trial) -> None:
        """Keeps what the build's latest trial says of it."""
        self.output, self.caught = trial.printed, [event.failure for event in trial.raised("caught")]
        if trial.torch:
            self.version, self.commit = trial.torch.version, trial.torch.commit

    def result(self, finding: TrialOutcome, **details: Any) -> BuildResult:
        build = self.launcher.build
        return BuildResult(
            name=build.name,
            version=self.version or build.version,
            commit=self.commit,
            position=build.position,
            note=build.note,
            output=self.output,
            **{**vars(finding), **details},
        )


def in_build_order(examinations: Sequence[Examination[Evidence]]) -> list[Examination[Evidence]]:
    """Oldest first."""
    return sorted(
        examinations,
        key=lambda examination: build_order(
            examination.launcher.build.name, examination.version, examination.launcher.build.position
        ),
    )


class Examiner(ABC, Generic[Evidence]):
    """`examinations` are all the builds under comparison, since one build is clear only beside the others."""

    measures = False
    """Its trials measure time or memory, so no other process may run beside them."""

    prints_measurements = False
    """Its programs repeat the same work to measure it, so no expected value is about what they print."""
    checks_values = False
    """Its own trials check values, so a clear build needs no further proof."""
    experiment: str | None = None
    """The module of `experiments` that may explain the symptom as the program's own mistake."""
    libraries: tuple[str, ...] = ()
    """What its rules import besides the standard library. A script that is run by hand may have to do without."""

    def __init__(self, job: Job) -> None:
        self.job, self.claim, self.limits = job, job.claim, job.limits

    @abstractmethod
    def advance(self, examination: Examination[Evidence], examinations: Sequence[Examination[Evidence]]) -> bool:
        """Run one more trial if the build needs it, and say whether it did."""

    @abstractmethod
    def conclude(
        self, examination: Examination[Evidence], examinations: Sequence[Examination[Evidence]]
    ) -> BuildResult: ...

    def wants_more(self, examination: Examination[Evidence], examinations: Sequence[Examination[Evidence]]) -> bool:
        """A guess at whether `advance` would run a trial, so that its process can start ahead."""
        return not examination.evidence

    def is_control(self, launcher: Launcher) -> bool:
        return launcher.device != self.job.device


def examiner_class(symptom: Symptom) -> type[Examiner[Any]]:
    """The `EXAMINER` of the module that is named after the symptom."""
    found: type[Examiner[Any]] = import_module(f"repro_runner.judge.symptoms.{symptom}").EXAMINER
    return found
