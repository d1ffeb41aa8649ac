"""Second experiments: each changes the reporter's program, never torch, and sees whether the symptom goes away."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from repro_runner.judge.examiner import Examination, examiner_class
from repro_runner.judge.experiments.comparison import by_rounding_or_random_numbers
from repro_runner.judge.experiments.kept import by_what_is_kept
from repro_runner.judge.experiments.usage import by_usage
from repro_runner.records.evidence import BuildResult, Explanation

Experiment = Callable[[Examination[Any], BuildResult, Sequence[Examination[Any]]], Explanation | None]

EXPERIMENTS: dict[str, Experiment] = {
    "comparison": by_rounding_or_random_numbers,
    "kept": by_what_is_kept,
    "usage": by_usage,
}


def explain(
    examination: Examination[Any], result: BuildResult, examinations: Sequence[Examination[Any]]
) -> Explanation | None:
    """`result` is what the build's own trials said. None unless an experiment removed the symptom."""
    name = examiner_class(examination.launcher.context.job.symptom).experiment
    return EXPERIMENTS[name](examination, result, examinations) if name else None
