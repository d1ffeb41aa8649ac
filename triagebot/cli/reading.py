"""REPORT to ReproSpec, with the command line's corrections."""

from repro_runner.contract import Symptom
from triagebot.report.spec import ReproSpec
from triagebot.sources import load_spec


def read_report(report: str, symptom: Symptom | None) -> ReproSpec:
    spec = load_spec(report)
    if symptom is None:
        return spec
    return spec.model_copy(update={"symptom": symptom, "sources": {**spec.sources, "symptom": "--symptom"}})
