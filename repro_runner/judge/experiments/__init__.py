"""Second experiments: each changes the reporter's program, never torch, and sees whether the symptom goes away."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Callable, Sequence

from repro_runner.judge.conclusion import Conclusion
from repro_runner.judge.examiner import Examination, examiner_class
from repro_runner.judge.experiments.comparison import by_rounding_or_random_numbers
from repro_runner.judge.experiments.kept import by_what_is_kept
from repro_runner.judge.experiments.usage import by_usage
from repro_runner.probe.experiments.emptying import emptying
from repro_runner.probe.watcher import Probe
from repro_runner.records.evidence import Explanation


@dataclass(frozen=True)
class Experiment:
    explain: Callable[[Examination[Any], Conclusion, Sequence[Examination[Any]]], Explanation | None]
    without_the_mistake: Probe | None = None
    """Runs the program with its mistake taken out, where the trials so far cannot be judged in spite of it."""


EXPERIMENTS = {
    "comparison": Experiment(by_rounding_or_random_numbers),
    "kept": Experiment(by_what_is_kept, without_the_mistake=emptying),
    "usage": Experiment(by_usage),
}


def explain(
    examination: Examination[Any], conclusion: Conclusion, examinations: Sequence[Examination[Any]]
) -> Explanation | None:
    """Runs the symptom's experiment, and returns the mistake if that removed the symptom."""
    experiment = _experiment_for(examination)
    return experiment.explain(examination, conclusion, examinations) if experiment else None


def set_aside(examination: Examination[Any], mistake: Explanation | None) -> None:
    """Readies a build to be judged again in spite of the program's mistake, which it may not have shown itself."""
    examination.explanation, experiment = mistake, _experiment_for(examination)
    if experiment and experiment.without_the_mistake:
        examination.launcher = replace(examination.launcher, probe=experiment.without_the_mistake)
        examination.evidence = []


def _experiment_for(examination: Examination[Any]) -> Experiment | None:
    name = examiner_class(examination.launcher.context.job.symptom).experiment
    return EXPERIMENTS[name] if name else None
