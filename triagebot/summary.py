"""A verdict as the JSON that `--json` prints."""

from typing import Any

from repro_runner.contract import BuildResult
from repro_runner.terminal import printable
from triagebot.comment.rows import first_wrong_op
from triagebot.comment.wording import headline, notes
from triagebot.report.spec import ReproSpec
from triagebot.verdict import Verdict, in_order


def build_summary(build: BuildResult) -> dict[str, Any]:
    return {
        **build.model_dump(mode="json", exclude={"memory": {"curve"}}),
        "counter": build.memory and build.memory.counter,
        "bytes_per_iteration": build.memory and build.memory.bytes_per_iteration,
        "first_wrong_op": build.divergence and first_wrong_op(build.divergence),
    }


def summary_of(spec: ReproSpec, verdict: Verdict) -> dict[str, Any]:
    result = verdict.deciding and verdict.deciding.result
    return {
        "verdict": verdict.kind,
        "headline": headline(spec, verdict, printable),
        "notes": notes(spec, verdict, printable),
        "symptom": spec.symptom,
        "missing": spec.missing,
        "builds": {build.name: build_summary(build) for build in in_order(result.builds)} if result else {},
        "control": build_summary(result.control) if result and result.control else None,
        "machine": result and result.machine.model_dump(),
    }
