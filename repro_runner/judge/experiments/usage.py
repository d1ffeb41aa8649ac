"""An exception from a call that torch refuses by design: the program runs, with right values, once it is mended."""

from __future__ import annotations

import re
from typing import Sequence

from repro_runner.judge.completion import doubt
from repro_runner.judge.conclusion import Conclusion
from repro_runner.judge.counting import Attempt
from repro_runner.judge.events import ProgramChanged
from repro_runner.judge.examiner import Examination
from repro_runner.judge.op_report import OpReport
from repro_runner.judge.statements import statement_lines
from repro_runner.judge.values import checked_trial
from repro_runner.probe.experiments.mending import USAGE_RULES, mending
from repro_runner.records.evidence import Explanation


def by_usage(
    examination: Examination[Attempt], conclusion: Conclusion, examinations: Sequence[Examination[Attempt]]
) -> Explanation | None:
    failure, program = conclusion.seen.failure, examination.launcher.program
    if conclusion.outcome != "shows" or failure is None or examination.launcher.device == "cpu":
        return None
    if not any(re.search(words, failure.message) for _, words, _ in USAGE_RULES):
        return None
    trial = checked_trial(examination.launcher, mending)
    if doubt(trial, program, showing=[]) or OpReport(trial).divergences:
        return None
    failing = statement_lines(program, failure.lines[-1:])
    return next((mend.explanation for mend in trial.all(ProgramChanged) if mend.line in failing), None)
