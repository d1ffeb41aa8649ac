"""Wrong results: each op against its reference, and the script untouched against the reporter's own checks."""

from __future__ import annotations

from dataclasses import replace

from repro_runner.judge.completion import is_its_own_end, on_another_device, sidestepped
from repro_runner.judge.counting import Attempt, Cases
from repro_runner.judge.cpu_control import on_the_cpu
from repro_runner.judge.examiner import Examination, TrialOutcome, in_build_order
from repro_runner.judge.launching import Launcher
from repro_runner.judge.op_report import CHECKING_COST, DOUBTFUL_REASON, OpReport, is_named_in, run_checked
from repro_runner.judge.output.printed import Reading, has_non_finite, is_as_reported, read_output
from repro_runner.judge.statements import (
    asserts_a_nan,
    asserts_on_values,
    checks_itself,
    draws_data,
    lines_holding,
    prints_a_comparison,
    statement_lines,
)
from repro_runner.judge.symptoms.exception import ExceptionExaminer
from repro_runner.judge.trial import Trial
from repro_runner.probe.experiments.spoiling import spoiling
from repro_runner.probe.op_check.watcher import OpCheckWatcher
from repro_runner.probe.plan import Plan
from repro_runner.records.evidence import BuildResult, Divergence, Failure

_CHECKING_WORDS = ("assert", "gradcheck", "raise")
_FAILED_CHECKS = {"AssertionError", "GradcheckError"}


def checked_run(*attempts: Attempt) -> Trial | None:
    return next((trial for attempt in attempts for trial in attempt if trial.checks_ops), None)


def untouched_run(*attempts: Attempt) -> Trial | None:
    return next((trial for attempt in attempts for trial in attempt if not trial.checks_ops), None)


def _reports_of(examination: Examination[Attempt]) -> list[OpReport]:
    return [OpReport(trial) for attempt in examination.evidence for trial in attempt if trial.checks_ops]


def _others_than(examination: Examination[Attempt], examinations: Cases) -> list[Examination[Attempt]]:
    return [
        other
        for other in examinations
        if other is not examination and other.launcher.program == examination.launcher.program
    ]


def _reports_beside(examination: Examination[Attempt], examinations: Cases) -> list[OpReport]:
    return [report for other in _others_than(examination, examinations) for report in _reports_of(other)]


def _runs_that_showed(showing: list[Attempt]) -> tuple[bool, bool]:
    """Whether checked runs, and whether untouched runs, are what the bug was seen in."""
    checked = untouched = False
    for attempt in showing:
        if OpReport(attempt[0]).divergences or untouched_run(attempt) is None:
            checked = True
        else:
            untouched = True
    return checked, untouched


def _own_status(trial: Trial, program: str) -> int | None:
    """Return the status with which the program ended, or None if it did not get through its work."""
    exits = trial.raised("exit")
    if exits:
        return exits[0].status if is_its_own_end(exits[0], program) else None
    return 0 if trial.finished else None


class WrongResultExaminer(ExceptionExaminer):
    """Checking waits for the GPU after each op, which can hide a race, so each build also runs untouched.

    A build's first trial has both runs. The later ones repeat the kind of run in which the bug was seen, and
    alternate while it has been seen in neither.
    """

    checks_values = True
    experiment = "comparison"

    def attempt(self, launcher: Launcher, purpose: str) -> Attempt:
        if launcher.device == "cpu":
            return (self._run_untouched(launcher, purpose),)
        checked = self._run_checked(launcher, purpose)
        if OpReport(checked).wrong() or not checked.used_gpu:
            return (checked,)
        return checked, self._run_untouched(launcher, purpose)

    def further_attempt(self, examination: Examination[Attempt], purpose: str, showing: list[Attempt]) -> Attempt:
        checked, untouched = _runs_that_showed(showing)
        if examination.launcher.device == "cpu" or (checked and untouched):
            return self.attempt(examination.launcher, purpose)
        if checked or (not untouched and len(examination.evidence) % 2):
            return (self._run_checked(examination.launcher, purpose),)
        return (self._run_untouched(examination.launcher, purpose),)

    def could_have_shown(self, attempt: Attempt, showing: list[Attempt]) -> bool:
        checked, untouched = _runs_that_showed(showing)
        lacks_checked = checked and checked_run(attempt) is None and attempt[0].device != "cpu"
        return not lacks_checked and not (untouched and untouched_run(attempt) is None)

    def _run_checked(self, launcher: Launcher, purpose: str) -> Trial:
        seconds = self.limits.seconds * CHECKING_COST
        return run_checked(replace(launcher, probe=PROBE), f"{purpose}, checking each op", Plan(), seconds=seconds)

    def _run_untouched(self, launcher: Launcher, purpose: str) -> Trial:
        return launcher.trial(f"{purpose}, untouched", Plan(untouched=True), seconds=self.limits.seconds)

    def is_reported(self, failure: Failure) -> bool:
        is_own_verdict = failure.name == self.claim.error_type and super().is_reported(failure)
        return failure.name in _FAILED_CHECKS or is_own_verdict

    def failing_lines(self, trial: Trial) -> list[int]:
        """Only a call that the CPU refuses can be mended by an error."""
        accepted = [divergence for divergence in OpReport(trial).wrong() if divergence.kind == "accepted"]
        return [divergence.line for divergence in accepted if divergence.line]

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        checked, program = checked_run(attempt), examination.launcher.program
        if checked and (wrong := OpReport(checked).wrong(_reports_beside(examination, examinations))):
            if self._is_another_bug(wrong, checked, examination, examinations):
                return TrialOutcome(
                    "other_failure", "the op that was wrong is right, but another is not", None, wrong[0]
                )
            return TrialOutcome("shows", divergence=wrong[0])
        last = attempt[-1]
        if examination.explanation or (last.backend.is_gpu and not last.used_gpu):
            return None
        for trial in attempt[::-1]:
            if failed := self.failed_check(trial, program):
                return TrialOutcome("shows", "the reporter's own check fails", failed)
        if self.claim.exit_status is not None and _own_status(last, program) == self.claim.exit_status:
            return TrialOutcome("shows", "it exits with the status that stands for the bug")
        if is_as_reported(last.exit.stdout, self.claim.output) and not last.crash:
            return TrialOutcome("shows", "it prints what the report shows")
        checked = checked_run(attempt, *examination.evidence)
        if checked and checked.finished and has_non_finite(last.exit.stdout) > has_non_finite(checked.exit.stdout):
            return TrialOutcome("shows", "it prints nan or inf, but not while each op is checked")
        if (checked and OpReport(checked).checked) or not last.finished:
            return None
        return self._in_its_output(last, examination, examinations)

    def _in_its_output(
        self, trial: Trial, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        """Looks for the bug in a run that ended, where no op could be checked."""
        program = examination.launcher.program
        reading = self.reading(trial, program)
        if reading == "wrong":
            return TrialOutcome("shows", "it does not print what the report expects")
        if reading is None and self._is_mended_on_another_build(trial, examination, examinations):
            return TrialOutcome("shows", "its results disagree as the report's do, and another build's agree")
        if reading is None and self._lets_the_call_through(trial, program):
            return TrialOutcome("shows", "it raises no error")
        return None

    def _is_mended_on_another_build(self, trial: Trial, examination: Examination[Attempt], examinations: Cases) -> bool:
        """Whether another build mends this output and the pasted one alike. Garbage differs from run to run."""
        program = examination.launcher.program
        others = [other.evidence[0][-1] for other in _others_than(examination, examinations) if other.evidence]
        flawed = (self.claim.output, trial.exit.stdout)
        return any(
            all(read_output(other.exit.stdout, output, [], program) == "right" for output in flawed)
            for other in others
            if other.finished and other.device == trial.device
        )

    def _lets_the_call_through(self, trial: Trial, program: str) -> bool:
        """Whether a bug of the CPU's own is that bad input is accepted, and the report gives no other sign of it."""
        claim = self.claim
        has_another_sign = claim.wants_result or claim.expected or checks_itself(program)
        if self.job.device != "cpu" or not claim.wants_error or has_another_sign:
            return False
        return not trial.exceptions and (not claim.output or draws_data(program))

    def conclude(self, examination: Examination[Attempt], examinations: Cases) -> BuildResult:
        result = super().conclude(examination, examinations)
        if result.outcome != "shows" or result.divergence is None:
            return result
        first = result.divergence
        others = {
            each.op: each for report in _reports_of(examination) for each in report.wrong() if each.op != first.op
        }
        result = replace(result, other_divergences=list(others.values())[:20])
        if self._is_some_other_finding(examination, [first, *others.values()]):
            reason = "the reporter's own check passes, and the op that is wrong has no part in it"
            return replace(result, outcome="other_failure", reason=reason, shown=0)
        return result

    def _is_some_other_finding(self, examination: Examination[Attempt], wrong: list[Divergence]) -> bool:
        """Whether the reporter's own check passes in every trial, and also when the wrong ops' results are spoiled."""
        program, trials = examination.launcher.program, [trial for each in examination.evidence for trial in each]
        if self.claim.named_op or examination.explanation or any(each.kind == "accepted" for each in wrong):
            return False
        if not all(self._passes_its_own_check(trial, program) for trial in trials):
            return False
        launcher, purpose = replace(examination.launcher, probe=spoiling), "spoiling the wrong ops' results"
        plan = Plan(task={"ops": [each.op for each in wrong]})
        seconds = self.limits.seconds * CHECKING_COST
        spoiled = launcher.once(f"{purpose} {plan.task}", lambda: launcher.trial(purpose, plan, seconds=seconds))
        # The reporter may check by eye what the program prints, beside an assertion about something else.
        is_named = any(is_named_in(self.claim, each.op, each.caller) for each in wrong)
        is_printed = is_named and spoiled.exit.stdout != trials[0].exit.stdout
        return self._passes_its_own_check(spoiled, program) and not is_printed

    def _passes_its_own_check(self, trial: Trial, program: str) -> bool:
        printed = trial.exit.stdout
        if self.claim.exit_status is not None and _own_status(trial, program) == self.claim.exit_status:
            return False
        if not trial.finished or trial.failure or self.comparison_fails(trial, program) or "False" in printed:
            return False
        prints_agreement = "True" in printed and prints_a_comparison(program)
        return asserts_on_values(program) or prints_agreement or self.reading(trial, program) == "right"

    def _is_another_bug(
        self, wrong: list[Divergence], checked: Trial, examination: Examination[Attempt], examinations: Cases
    ) -> bool:
        """Whether nothing ties these ops to the report, or to those that are wrong on the oldest build that shows."""
        by_age = in_build_order([examination, *_others_than(examination, examinations)])
        older = [report.wrong() for other in by_age[: by_age.index(examination)] for report in _reports_of(other)]
        first_wrong = {divergence.op for divergence in next(filter(None, older), [])}
        if not first_wrong or first_wrong & {divergence.op for divergence in wrong}:
            return False
        is_named = any(is_named_in(self.claim, divergence.op, divergence.caller) for divergence in wrong)
        is_mended = first_wrong <= OpReport(checked).checked
        return is_mended and not is_named and not self.comparison_fails(checked, examination.launcher.program)

    def without_symptom(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]
    ) -> TrialOutcome:
        finding = super().without_symptom(attempt, examination, examinations, showing)
        program, checked = examination.launcher.program, checked_run(attempt, *examination.evidence)
        failed_checks = [self.failed_check(trial, program) for trial in attempt]
        if examination.explanation and finding.failure and finding.failure in failed_checks:
            finding = TrialOutcome("clear")
        if self.claim.exit_status == 0 and all(_own_status(trial, program) == 1 for trial in attempt):
            caught = sidestepped(attempt[-1], examination.launcher.program, showing, lambda error: False)
            finding = caught or on_another_device(attempt[-1]) or TrialOutcome("clear")
        if finding.outcome != "clear":
            return finding
        was_wrong = [divergence for trial in showing for divergence in OpReport(trial).divergences]
        by_own_check = self._has_own_check(program, showing)
        has_passed = not examination.explanation and (
            by_own_check or self._prints_the_right_values(attempt[-1], program)
        )
        report = OpReport(checked) if checked else None
        if report and (doubtful := report.doubtful(_reports_beside(examination, examinations))):
            return TrialOutcome("unsure", DOUBTFUL_REASON, None, doubtful[0])
        if not (by_own_check or finding.failure) and self._is_unexpected(attempt[-1], examination, bool(was_wrong)):
            return TrialOutcome("unsure", "no op is wrong, but the output is not what the report expects")
        if report and (gaps := self._gaps(report, was_wrong, has_passed)):
            return TrialOutcome("unsure", f"could not be checked: {', '.join(gaps)}")
        if finding.failure:
            return finding
        if report and report.checked:
            return TrialOutcome("clear", f"all {len(report.checked)} kinds of op that were checked are right")
        if has_passed:
            return TrialOutcome(
                "clear", "the reporter's own check passes" if by_own_check else "it prints the right values"
            )
        if self.is_control(examination.launcher) and was_wrong:
            return finding
        return TrialOutcome("unsure", "the report gives nothing to check this output against")

    def _is_unexpected(self, trial: Trial, examination: Examination[Attempt], is_located: bool) -> bool:
        """Once the bug is located in an op, output that reads as wrong on the CPU too is not about it."""
        program = examination.launcher.program
        if examination.explanation or self.reading(trial, program) != "wrong":
            return False
        return (
            not is_located
            or trial.device == "cpu"
            or self.reading(on_the_cpu(examination.launcher), program) != "wrong"
        )

    def details(self, examination: Examination[Attempt], examinations: Cases) -> dict[str, object]:
        ops = {
            event.op for report in _reports_of(examination) for event in report.unchecked if event.status == "unchecked"
        }
        return {"unchecked_ops": sorted(ops)[:100]}

    def reading(self, trial: Trial, program: str) -> Reading | None:
        return read_output(trial.exit.stdout, self.claim.output, self.claim.expected, program)

    def _prints_the_right_values(self, trial: Trial, program: str) -> bool:
        """Whether the pasted output has healed: its flags turned, its NaNs went or its two sides now agree.

        Which value is the expected one is a guess from prose, so it clears nothing on a GPU. The CPU has no other
        reference, so there it counts, where it has taken the place of output that the reporter pasted.
        """
        expected = self.claim.expected if trial.device == "cpu" and self.claim.output else []
        return read_output(trial.exit.stdout, self.claim.output, expected, program) == "right"

    def comparison_fails(self, trial: Trial, program: str) -> bool:
        """Whether the program itself, by a check or by what it prints, finds its results wrong."""
        return bool(self.failed_check(trial, program)) or (trial.finished and self.reading(trial, program) == "wrong")

    def failed_check(self, trial: Trial, program: str) -> Failure | None:
        """torch raises AssertionError too, so the line has to be one that checks."""
        checks = statement_lines(program, [line for word in _CHECKING_WORDS for line in lines_holding(program, word)])
        for failure in trial.exceptions:
            is_a_check = failure.name not in _FAILED_CHECKS or set(failure.lines[-1:]) & checks
            if self.is_reported(failure) and is_a_check and not self._is_in_set_up(failure, program):
                return failure
        if self.claim.exit_status is None and _own_status(trial, program):
            return trial.raised("exit")[0].failure
        return None

    def _has_own_check(self, program: str, showing: list[Trial]) -> bool:
        """An assertion may be about something else. It clears a build only if it is what fails on the others."""
        if self.claim.exit_status is not None:
            return True
        if showing:
            raised = any(self.is_reported(failure) for trial in showing for failure in trial.exceptions)
            return raised or any(event.status for trial in showing for event in trial.raised("exit"))
        claim = self.claim
        is_all_there_is = not (claim.output or claim.expected or asserts_a_nan(program))
        return checks_itself(program) and bool(claim.error_type or is_all_there_is)

    def _gaps(self, report: OpReport, was_wrong: list[Divergence], has_passed: bool) -> list[str]:
        """The unchecked ops that keep a build from being clear.

        Those that the report names, or that are wrong on another build, always do. The rest do unless the bug is
        known to lie elsewhere: in ops that were checked here, or in the reporter's check, which passes.
        """
        suspects = {divergence.op for divergence in was_wrong}
        # A call that is refused now has no result to check.
        to_check = {divergence.op for divergence in was_wrong if divergence.kind != "accepted"}
        if not report.trial.finished and (unreached := to_check - report.checked):
            return sorted(unreached)
        lies_elsewhere = to_check <= report.checked if was_wrong else has_passed
        gaps = set()
        for event in report.unchecked:
            is_in_question = event.op in suspects or is_named_in(self.claim, event.op, event.caller)
            if is_in_question or (event.status == "unchecked" and not lies_elsewhere):
                gaps.add(event.op)
        return sorted(gaps)


EXAMINER = WrongResultExaminer
PROBE = OpCheckWatcher
