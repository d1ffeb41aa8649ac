"""From a report, in any of its forms, to its spec."""

from pathlib import Path

from repro_runner.records.base import Symptom
from triagebot.report.spec import ReproSpec
from triagebot.sources import load_spec


def read_report(report: str | Path, symptom: Symptom | None = None) -> ReproSpec:
    """`report` is a file, an issue's URL or `owner/repo#N`. `symptom` replaces the one that is read."""
    return load_spec(str(report), symptom=symptom)
