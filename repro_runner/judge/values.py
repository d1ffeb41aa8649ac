"""Values before "fixed": a build without the symptom is clear only if what it computes is right."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from repro_runner.judge.conclusion import A_RESULT_IS_WRONG, CheckedValues, Objection
from repro_runner.judge.cpu_control import at_the_statement_of, on_the_cpu
from repro_runner.judge.examiner import Examination, examiner_class
from repro_runner.judge.launching import Launcher
from repro_runner.judge.op_report import CHECKING_COST, DOUBTFUL_REASON, OpReport, is_named_in, run_checked
from repro_runner.judge.output.messages import same_message
from repro_runner.judge.output.printed import has_non_finite, has_same_values, read_output
from repro_runner.judge.statements import catches_by_design
from repro_runner.judge.trial import Trial
from repro_runner.probe.experiments.carrying_on import carrying_on
from repro_runner.probe.op_check.values import checking_values
from repro_runner.probe.op_check.watcher import ALL_OPS
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Probe
from repro_runner.records.evidence import BuildResult, Divergence, Failure

if TYPE_CHECKING:
    from repro_runner.records.job import AnyJob

VALUE_RUNS = 3
LIKE_CALLS = 3  # of each op with the same shapes and options
MORE_LIKE_CALLS = 30  # in the later runs of a quick program, since a fault may need certain values
QUICK_SHARE = 6  # a program is quick if its first checked run takes this fraction of the time budget
AFTER_A_CUT = "the code after a loop that was cut short"
REPEATED_ITERATIONS = 20  # of a loop that is there to pile up memory or time
WHOLE_LOOP = 10**9
# A program may try these to learn what the device can do.
_REFUSED_ON_PURPOSE = (r"doesn't support float64", r"float64 is not supported", r"device type tensor to numpy")


def checked_trial(
    launcher: Launcher,
    probe: Probe = checking_values,
    seconds: float | None = None,
    number: int = 1,
    like_calls: int = LIKE_CALLS,
) -> Trial:
    """Runs the program with its ops checked. A loop that only repeats the same work gets its first iterations."""
    job = launcher.context.job
    repeats, budget = examiner_class(job.symptom).prints_measurements, job.limits.seconds
    plan = Plan(first_calls=like_calls, iterations=WHOLE_LOOP, seconds=budget)
    if repeats:
        plan = replace(plan, iterations=REPEATED_ITERATIONS, seconds=budget / 6)
    checking = replace(launcher, probe=probe)
    purpose = "checking its values" + (f", run {number}" if number > 1 else "")
    limit = seconds or budget * CHECKING_COST
    return checking.once(purpose, lambda: run_checked(checking, purpose, plan, seconds=limit))


def wrong_ops_beside_a_measurement(showing: Launcher) -> list[Divergence]:
    """Returns the wrong ops of a build that leaks or is slow. Its own trials checked no values."""
    job = showing.context.job
    if job.device == "cpu" or not examiner_class(job.symptom).prints_measurements:
        return []
    return OpReport(checked_trial(showing)).wrong()


class ValueProof:
    def __init__(self, job: AnyJob) -> None:
        self._job, self._claim, self._examiner = job, job.claim, examiner_class(job.symptom)

    def check(self, seen: BuildResult, examination: Examination[Any], baseline: Launcher | None) -> CheckedValues:
        """Checks a build that is without the symptom, until something objects to calling it clear.

        `baseline` is the nearest build that shows the bug. With none, nothing can be called fixed, and wrong ops are
        only mentioned.
        """
        launcher, objection = examination.launcher, None
        # What our own draft catches on the baseline too is a sample that has nothing to do with the report.
        if baseline and launcher.device != "cpu" and not self._claim.named_op:
            objection = self._by_what_it_caught(examination)
        if not objection and seen.failure and seen.failure not in examination.caught:
            objection = self._by_what_follows_its_refusal(seen.failure, launcher)
        if objection:
            return CheckedValues(objection)
        if self._examiner.checks_values:
            return CheckedValues(_by_its_unchecked_ops(seen.unchecked_ops, baseline) if baseline else None)
        values, has_checked_ops = CheckedValues(), False
        if self._job.device != "cpu":
            report = self._worst_report(launcher, has_baseline=baseline is not None)
            values, has_checked_ops = self._by_its_ops(report, seen.failure, baseline), bool(report.checked)
        if values.objection or not baseline or seen.failure or self._examiner.prints_measurements:
            return values
        return replace(values, objection=self._by_its_output(seen.output, launcher, baseline, has_checked_ops))

    def _worst_report(self, launcher: Launcher, has_baseline: bool) -> OpReport:
        """A wrong value may come and go, so a fix takes several runs. A measured loop repeats its calls by itself."""
        report = OpReport(checked_trial(launcher))
        if not has_baseline or not report.checked or self._examiner.prints_measurements:
            return report
        is_quick = report.trial.exit.seconds < self._job.limits.seconds / QUICK_SHARE
        like_calls = MORE_LIKE_CALLS if is_quick else LIKE_CALLS
        for number in range(2, min(VALUE_RUNS, self._job.limits.trials) + 1):
            again = OpReport(checked_trial(launcher, number=number, like_calls=like_calls))
            if {each.op for each in again.wrong()} - {each.op for each in report.wrong()}:
                return again
        return report

    def _by_what_it_caught(self, examination: Examination[Any]) -> Objection | None:
        """An error that the baseline caught too is part of the repro if it is meant, and otherwise a second bug."""
        program = examination.launcher.program
        for error in examination.caught:
            is_by_design = any(re.search(words, error.message) for words in _REFUSED_ON_PURPOSE)
            if is_by_design or (self._examiner.may_catch_by_design and catches_by_design(program, error.lines)):
                continue
            if not at_the_statement_of(error, on_the_cpu(examination.launcher).exceptions, program):
                reason = "the script still catches an error, which the CPU does not raise"
                return Objection("other_failure", reason, failure=error)
        return None

    def _by_what_follows_its_refusal(self, refusal: Failure, launcher: Launcher) -> Objection | None:
        """The refusal ends the program, which may have had more calls with the reported fault."""
        trial, reported = checked_trial(launcher, carrying_on), self._claim.error_message
        reason = "it refuses one call in plain words, but a later one still fails"
        if wrong := [each for each in OpReport(trial).wrong() if (each.line or 0) >= min(refusal.lines, default=0)]:
            return Objection("other_failure", reason, divergence=wrong[0])
        again = [error for error in trial.exceptions if reported and same_message(reported, error.message)]
        if failure := next(iter(again), trial.crash):
            return Objection("other_failure", reason, failure=failure)
        if trial.exit.stopped_by:
            return Objection("unsure", "the calls after the refused one did not end")
        return None

    def _by_its_ops(self, report: OpReport, refusal: Failure | None, baseline: Launcher | None) -> CheckedValues:
        unchecked = sorted({event.op for event in report.unchecked})
        if report.trial.was_cut and report.trial.failure:
            unchecked.append(AFTER_A_CUT)
        unchecked = unchecked[:100]
        if baseline is None:
            return CheckedValues(None, unchecked, report.wrong()[:20])

        def held_back(objection: Objection | None) -> CheckedValues:
            return CheckedValues(objection, unchecked)

        shared: list[Divergence] = []
        seconds = 2 * report.trial.exit.seconds  # the baseline may hang, and has only to get as far as this build did
        if report.divergences:
            older = OpReport(checked_trial(baseline, seconds=seconds))
            shared = [divergence for divergence in report.divergences if older.shares(divergence)]
            if not self._examiner.prints_measurements:  # the op that used to fail has to be right, whatever else it did
                shared = [each for each in shared if not is_named_in(self._claim, each.op, each.caller)]
            if new := [divergence for divergence in report.wrong([older]) if divergence not in shared]:
                return held_back(Objection("other_failure", A_RESULT_IS_WRONG, divergence=new[0]))
            if new := [divergence for divergence in report.doubtful([older]) if divergence not in shared]:
                return held_back(Objection("unsure", DOUBTFUL_REASON, divergence=new[0]))
        if not _got_as_far(report.trial, refusal):
            reason = "the run that checks its values did not reach the end"
            return held_back(Objection("unsure", reason, failure=report.trial.failure))
        named = {event.op for event in report.unchecked if is_named_in(self._claim, event.op, event.caller)}
        if named:
            return held_back(Objection("unsure", f"could not be checked: {', '.join(sorted(named))}"))
        if still_wrong := [divergence for divergence in shared if divergence.certain]:
            return CheckedValues(None, unchecked, still_wrong[:20])
        return held_back(_by_its_unchecked_ops(unchecked, baseline, seconds))

    def _by_its_output(
        self, printed: str, launcher: Launcher, baseline: Launcher, has_checked_ops: bool
    ) -> Objection | None:
        expected = self._claim.expected
        asks_for_nan = re.search(r"\b(nan|inf)\b", " ".join([launcher.program, *expected]), re.I)
        if not has_checked_ops and has_non_finite(printed) and not asks_for_nan:
            return Objection("other_failure", "it prints nan or inf")
        if not expected or read_output(printed, None, expected, launcher.program) != "wrong":
            return None
        if has_checked_ops and self._is_what_the_cpu_printed(printed, baseline):
            return None
        return Objection("other_failure", "it does not print what the report expects")

    def _is_what_the_cpu_printed(self, printed: str, baseline: Launcher) -> bool:
        """The expected value is read from prose, so it yields to a CPU that never had the bug."""
        trial = on_the_cpu(baseline)
        return trial.finished and has_same_values(printed, trial.printed)


def _by_its_unchecked_ops(ops: list[str], baseline: Launcher, seconds: float | None = None) -> Objection | None:
    """An op that could not be checked may be where the bug went, unless the baseline got through it too."""
    unchecked = set(ops) - {AFTER_A_CUT, ALL_OPS}  # with no op checked, the output decides
    if not unchecked:
        return None
    new = unchecked - OpReport(checked_trial(baseline, seconds=seconds)).got_through
    if not new:
        return None
    reason = f"could not be checked, and the build that shows did not get through it: {', '.join(sorted(new))}"
    return Objection("unsure", reason)


def _got_as_far(trial: Trial, refusal: Failure | None) -> bool:
    """To the program's end, or to the refusal that ends it on this build, or past a loop that was cut."""
    failure = trial.failure
    if failure is None or failure.kind != "exception":
        return trial.finished and failure is None
    return trial.was_cut or (refusal is not None and same_message(refusal.message, failure.message))
