"""Turns a PyTorch MPS bug report into a repro script, a verdict and a comment.

The names in `__all__` are the public API, which docs/api.md describes. Every module below this one is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from repro_runner.errors import RunnerError
    from repro_runner.judge.trend import Trend
    from repro_runner.records.repro import Limits
    from triagebot.api import Answer, RunOptions, read_report, run_report
    from triagebot.curve_csv import judge_curve
    from triagebot.errors import BadInput, TriageError
    from triagebot.report.spec import ReproSpec
    from triagebot.script import render_script
    from triagebot.verdict import Verdict

__all__ = [
    "Answer",
    "BadInput",
    "Limits",
    "ReproSpec",
    "RunOptions",
    "RunnerError",
    "Trend",
    "TriageError",
    "Verdict",
    "judge_curve",
    "read_report",
    "render_script",
    "run_report",
]

# Each is imported on first use, so that `triagebot --help` loads neither the runner nor numpy.
_HOMES = {
    "Answer": "triagebot.api",
    "BadInput": "triagebot.errors",
    "Limits": "repro_runner.records.repro",
    "ReproSpec": "triagebot.report.spec",
    "RunOptions": "triagebot.api",
    "RunnerError": "repro_runner.errors",
    "Trend": "repro_runner.judge.trend",
    "TriageError": "triagebot.errors",
    "Verdict": "triagebot.verdict",
    "judge_curve": "triagebot.curve_csv",
    "read_report": "triagebot.api",
    "render_script": "triagebot.script",
    "run_report": "triagebot.api",
}

if not TYPE_CHECKING:  # a type checker would take it to answer for every misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'triagebot' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
