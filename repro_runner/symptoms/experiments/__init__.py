"""Second experiments: each changes the reporter's program, never torch, and sees whether the symptom goes away."""

from collections.abc import Callable, Sequence
from typing import Any

from repro_runner.contract import BuildResult, Explanation, Symptom
from repro_runner.symptoms.examiner import Examination
from repro_runner.symptoms.experiments.comparison import by_rounding_or_random_numbers
from repro_runner.symptoms.experiments.kept import by_what_is_kept
from repro_runner.symptoms.experiments.usage import by_usage

Experiment = Callable[[Examination[Any], BuildResult, Sequence[Examination[Any]]], Explanation | None]

_EXPERIMENTS: dict[Symptom, Experiment] = {
    "wrong_result": by_rounding_or_random_numbers,
    "leak": by_what_is_kept,
    "exception": by_usage,
    "unsupported_op": by_usage,
}


def explain(
    examination: Examination[Any], result: BuildResult, examinations: Sequence[Examination[Any]]
) -> Explanation | None:
    """`result` is what the case's own trials said. None unless an experiment removed the symptom."""
    experiment = _EXPERIMENTS.get(examination.launcher.context.job.symptom)
    return experiment(examination, result, examinations) if experiment else None
