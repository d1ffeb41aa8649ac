"""What each symptom provides to an investigation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, Sequence, TypeVar

from repro_runner.judge.comparison import build_order
from repro_runner.judge.launching import Launcher, TrialRequest, trial_wanted_by
from repro_runner.judge.trial import Trial
from repro_runner.probe.watcher import Probe
from repro_runner.records.base import Outcome, Symptom
from repro_runner.records.evidence import BuildResult, Divergence, Explanation, Failure

if TYPE_CHECKING:
    from repro_runner.records.job import AnyJob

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
    unavailable: str = ""
    """Why its trials cannot run, once that is known."""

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
    """Sorts them, oldest first."""
    if len(examinations) == 1:  # as in a script, which may have no `packaging` to read versions with
        return list(examinations)
    return sorted(
        examinations,
        key=lambda examination: build_order(
            examination.launcher.build.name, examination.version, examination.launcher.build.position
        ),
    )


class Examiner(ABC, Generic[Evidence]):
    """The rules of one symptom. They start no process: see `launching.py`.

    `examinations` are all the builds under comparison, since one build is clear only beside the others.
    """

    measures_time = False
    """No other process may run beside its trials. Memory is counted for each process, and needs no such care."""
    prints_measurements = False
    """Its programs repeat the same work to measure it, so no expected value is about what they print."""
    checks_values = False
    """Its own trials check values, so a clear build needs no further proof."""
    may_catch_by_design = False
    """Its programs may provoke an error and catch it, which is then no second bug."""
    may_be_misread = False
    """The parser may have mistaken its error or output, so what a first trial does is looked up in the report."""
    runs_a_test_of_the_suite = False
    """Its trials need that test's files, as they are at each build's own commit."""
    has_a_control = True
    """Where a build shows on the GPU, its program is also run on the CPU."""
    counts_trials = True
    """A further trial is one more draw of the same kind. Otherwise each is planned from those before it."""
    trials_to_assess = 1
    """The most that a search needs to learn whether the symptom shows this time."""
    experiment: str | None = None
    """The module of `experiments` that may explain the symptom as the program's own mistake."""

    def __init__(self, job: AnyJob) -> None:
        self.job, self.claim, self.limits = job, job.claim, job.limits

    @abstractmethod
    def advance(self, examination: Examination[Evidence], examinations: Sequence[Examination[Evidence]]) -> bool:
        """Adds one more trial to the evidence if the build needs it, and says whether it did."""

    @abstractmethod
    def conclude(
        self, examination: Examination[Evidence], examinations: Sequence[Examination[Evidence]]
    ) -> BuildResult: ...

    def next_trial(
        self, examination: Examination[Evidence], examinations: Sequence[Examination[Evidence]]
    ) -> TrialRequest | None:
        """Returns the trial that the build needs next, or None if it is ready to be concluded."""
        return trial_wanted_by(lambda: self.advance(examination, examinations))

    def screening_limits(self) -> dict[str, Any]:
        """Gives the limits of a short trial that may stand in for a whole examination, if the symptom has one."""
        return {}

    def is_control(self, launcher: Launcher) -> bool:
        return launcher.device != self.job.device


def examiner_class(symptom: Symptom) -> type[Examiner[Any]]:
    found: type[Examiner[Any]] = _module_of(symptom).EXAMINER
    return found


def examiner_for(job: AnyJob) -> Examiner[Any]:
    return examiner_class(job.symptom)(job)


def probe_of(symptom: Symptom) -> Probe:
    found: Probe = _module_of(symptom).PROBE
    return found


def _module_of(symptom: Symptom) -> ModuleType:
    return import_module(f"repro_runner.judge.symptoms.{symptom}")
