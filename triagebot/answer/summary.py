"""A verdict as the JSON that `--json` prints."""

from typing import Any

from repro_runner.records.base import ExplanationKind
from repro_runner.records.checking import as_json
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.answer.verdict import verdict_answer
from triagebot.answer.words.cases import cases_of
from triagebot.answer.words.rows import first_wrong_op
from triagebot.report.spec import ReproSpec
from triagebot.verdict import History, Verdict, in_order


def build_summary(build: BuildResult) -> dict[str, Any]:
    return {
        **as_json(build, exclude={"memory": {"curve"}, "isolated": {"files"}}),
        "counter": build.memory and build.memory.counter,
        "bytes_per_iteration": build.memory and build.memory.bytes_per_iteration,
        "first_wrong_op": build.divergence and first_wrong_op(build.divergence),
    }


def _program_summary(result: Result | None) -> dict[str, Any]:
    return {
        "builds": {build.name: build_summary(build) for build in in_order(result.builds)} if result else {},
        "control": build_summary(result.control) if result and result.control else None,
    }


def _cases_summary(result: Result) -> list[dict[str, Any]]:
    return [
        {"label": case.label, "symptom": case.result.symptom, "verdict": case.kind, **_program_summary(case.result)}
        for case in cases_of(result)
    ]


def _explanation_kind(verdict: Verdict) -> ExplanationKind | None:
    if verdict.kind != "explained" or verdict.deciding is None:
        return None
    explanation = History(verdict.deciding.leading).newest.explanation
    return explanation.kind if explanation else None


def summary_of(spec: ReproSpec, verdict: Verdict) -> dict[str, Any]:
    """Give a verdict's JSON. `builds` and `control` are the first program's, and `cases` has every program."""
    result = verdict.deciding.result if verdict.deciding else None
    return {
        "verdict": verdict.kind,
        "explanation": _explanation_kind(verdict),
        **verdict_answer(spec, verdict).json(),
        "symptom": result.symptom if result else spec.symptom,
        "missing": spec.missing,
        **_program_summary(result),
        "cases": _cases_summary(result) if result else [],
        "omitted_cases": [case.model_dump() for case in verdict.deciding.cases_not_run] if verdict.deciding else [],
        "models": [model.model_dump() for model in result.models] if result else [],
        "machine": result and result.machine.model_dump(),
    }
