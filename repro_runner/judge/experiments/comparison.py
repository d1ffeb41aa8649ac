"""A comparison that fails although every op is right: by rounding, or by two devices' random numbers."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from repro_runner.judge.completion import doubt
from repro_runner.judge.conclusion import Conclusion
from repro_runner.judge.counting import Attempt
from repro_runner.judge.events import ProgramChanged
from repro_runner.judge.examiner import Examination
from repro_runner.judge.experiments.printed_comparison import is_mended
from repro_runner.judge.op_report import CHECKING_COST, OpReport
from repro_runner.judge.output.printed import sides_agree
from repro_runner.judge.statements import draws_data
from repro_runner.judge.symptoms.wrong_result import WrongResultExaminer
from repro_runner.judge.trial import Trial
from repro_runner.probe.experiments.same_draws import with_a_stream_each, with_one_stream
from repro_runner.probe.experiments.same_rounding import same_rounding
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Probe
from repro_runner.records.base import ExplanationKind
from repro_runner.records.evidence import Explanation

# These take rounding out as well, so they are tried only where that alone does not explain the failure.
SAME_DRAWS = (with_one_stream, with_a_stream_each)
PASSES = 3  # a comparison of unseeded data may pass by luck


def by_rounding_or_random_numbers(
    examination: Examination[Attempt], conclusion: Conclusion, examinations: Sequence[Examination[Attempt]]
) -> Explanation | None:
    """The comparison has to fail while each op is checked: one that fails only untouched may be a race."""
    examiner, program = WrongResultExaminer(examination.launcher.context.job), examination.launcher.program
    reports = [OpReport(trial) for attempt in examination.evidence for trial in attempt if trial.checks_ops]
    has_a_suspect_op = any(one.divergences or one.unchecked for one in reports)
    if conclusion.outcome not in ("shows", "unsure", "clear") or has_a_suspect_op:
        return None
    trials = [report.trial for report in reports if report.checked]
    failed = next((trial for trial in trials if examiner.comparison_fails(trial, program)), None)
    if failed is None and conclusion.outcome != "shows":
        failed = next((trial for trial in trials if _may_print_a_comparison(examiner, trial, program)), None)
    if failed is None:
        return None
    check = examiner.failed_check(failed, program)
    plain_rounding = Explanation(kind="rounding", line=check.lines[-1] if check and check.lines else None)
    if passed := _passing_trial(examiner, examination, same_rounding, failed):
        return _noted_in(passed, "rounding") or plain_rounding
    for probe in SAME_DRAWS if draws_data(program) else ():
        if passed := _passing_trial(examiner, examination, probe, failed):
            return _noted_in(passed, "random_numbers")
    return None


def _may_print_a_comparison(examiner: WrongResultExaminer, trial: Trial, program: str) -> bool:
    """Its digits need not be the pasted ones, since each machine rounds and draws in its own way."""
    return bool(examiner.claim.output) and trial.finished and examiner.reading(trial, program) is None


def _passing_trial(
    examiner: WrongResultExaminer, examination: Examination[Attempt], probe: Probe, failed: Trial
) -> Trial | None:
    launcher, program = replace(examination.launcher, probe=probe), examination.launcher.program
    for number in range(1, PASSES + 1):
        purpose = f"experiment with the {probe.__module__.rpartition('.')[2].replace('_', ' ')}, trial {number}"
        trial = launcher.trial(purpose, Plan(), seconds=examiner.limits.seconds * CHECKING_COST)
        if doubt(trial, program, [failed]) or examiner.failed_check(trial, program):
            return None
        if not (examiner.failed_check(failed, program) or _prints_a_pass(examiner, failed, trial, program, probe)):
            return None
    return trial


def _prints_a_pass(examiner: WrongResultExaminer, failed: Trial, trial: Trial, program: str, probe: Probe) -> bool:
    """Output that is merely different proves nothing."""
    before, after = failed.exit.stdout, trial.exit.stdout
    if is_mended(examiner.claim.output or "", before, after, by_rounding=probe is same_rounding):
        return True
    if not examiner.comparison_fails(failed, program) or examiner.comparison_fails(trial, program):
        return False
    return examiner.reading(trial, program) == "right" or sides_agree(after, before)


def _noted_in(trial: Trial, kind: ExplanationKind) -> Explanation | None:
    return next((change.explanation for change in trial.all(ProgramChanged) if change.kind == kind), None)
