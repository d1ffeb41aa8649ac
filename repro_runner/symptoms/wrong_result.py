"""Wrong results: each op against the CPU, then the script untouched against the reporter's own checks."""

from repro_runner.bench import Bench
from repro_runner.contract import Divergence, Failure
from repro_runner.events import Diverged, OpRan
from repro_runner.program.statements import checks_itself, draws_data, is_at_the_end, lines_holding, statement_lines
from repro_runner.symptoms.counting import Attempt, Cases
from repro_runner.symptoms.examiner import Case, Finding
from repro_runner.symptoms.exception import ExceptionExaminer, exceptions_in
from repro_runner.symptoms.printed import Reading, has_non_finite, is_as_reported, read_output
from repro_runner.trial import Trial

CHECKING_COST = 3  # checked trials get this many time budgets
_CHECKING_WORDS = ("assert", "gradcheck", "raise")
_FAILED_CHECKS = {"AssertionError", "GradcheckError"}


def _bare(name: str | None) -> str:
    return (name or "").rpartition(":")[2].rpartition(".")[2].replace("_", "").lower()


class WrongResultExaminer(ExceptionExaminer):
    def attempt(self, bench: Bench, purpose: str) -> Attempt:
        def untouched() -> Trial:
            return bench.run(f"{purpose}, untouched", "--untouched", seconds=self.limits.seconds)

        if bench.device == "cpu":
            return (untouched(),)
        checked = bench.run(f"{purpose}, checking each op", seconds=self.limits.seconds * CHECKING_COST)
        # Checking waits for the GPU after each op, which can hide a race.
        return (checked,) if checked.first(Diverged) or not checked.used_gpu else (checked, untouched())

    def is_reported(self, failure: Failure) -> bool:
        is_own_verdict = failure.name == self.claim.error_type and super().is_reported(failure)
        return failure.name in _FAILED_CHECKS or is_own_verdict

    def symptom_in(self, attempt: Attempt, case: Case[Attempt], cases: Cases) -> Finding | None:
        first, untouched = attempt[0], attempt[-1]
        if diverged := first.first(Diverged):
            return Finding("shows", divergence=Divergence.model_validate(diverged.model_dump()))
        if untouched.device == "mps" and not untouched.used_gpu:
            return None
        for trial in attempt[::-1]:
            if failed := self._failed_check(trial, case.bench.program):
                return Finding("shows", "the reporter's own check fails", failed)
        stdout = untouched.exit.stdout
        if is_as_reported(stdout, self.claim.output):
            return Finding("shows", "it prints what the report shows")
        if first.finished and has_non_finite(stdout) and not has_non_finite(first.exit.stdout):
            return Finding("shows", "it prints nan or inf, but not while each op is checked")
        if not self._checked_ops(first) and untouched.finished and self._reading(untouched, case) == "wrong":
            return Finding("shows", "it does not print what the report expects")
        return None

    def without_symptom(self, attempt: Attempt, case: Case[Attempt], cases: Cases, showing: list[Trial]) -> Finding:
        finding = super().without_symptom(attempt, case, cases, showing)
        first, untouched = attempt[0], attempt[-1]
        if finding.outcome != "clear" or finding.failure:
            return finding
        diverged = [event.op for trial in showing for event in trial.all(Diverged)]
        by_own_check, reading = self._has_own_check(case.bench.program, showing), self._reading(untouched, case)
        has_passed = by_own_check or reading == "right"
        if reading == "wrong" and not by_own_check:
            return Finding("unsure", "no op diverges from the CPU, but the output is not what the report expects")
        if gaps := self._gaps(first, diverged):
            if has_passed and not diverged:
                return finding
            return Finding("unsure", f"could not be checked against the CPU: {', '.join(gaps)}")
        if checked := self._checked_ops(first):
            return Finding("clear", f"agrees with the CPU on all {len(checked)} kinds of op that were checked")
        if has_passed:
            return Finding("clear", "the reporter's own check passes" if by_own_check else "it prints the right values")
        if self.is_control(case.bench) and diverged:
            return finding
        return Finding("unsure", "the report gives nothing to check this output against")

    def details(self, case: Case[Attempt], cases: Cases) -> dict[str, object]:
        ops = {event.op for attempt in case.evidence for event in attempt[0].all(OpRan) if event.status == "unchecked"}
        return {"unchecked_ops": sorted(ops)[:100]}

    def _reading(self, trial: Trial, case: Case[Attempt]) -> Reading | None:
        return read_output(trial.exit.stdout, self.claim.output, self.claim.expected, draws_data(case.bench.program))

    def _failed_check(self, trial: Trial, program: str) -> Failure | None:
        """torch raises AssertionError too, so the line has to be one that checks."""
        checks = statement_lines(program, [line for word in _CHECKING_WORDS for line in lines_holding(program, word)])
        for failure in exceptions_in(trial):
            is_a_check = failure.name not in _FAILED_CHECKS or set(failure.lines[-1:]) & checks
            if self.is_reported(failure) and is_a_check and not self._is_in_set_up(failure, program):
                return failure
        verdicts = [event for event in trial.raised("exit") if event.status and is_at_the_end(program, event.lines)]
        return verdicts[0].failure if verdicts else None

    def _has_own_check(self, program: str, showing: list[Trial]) -> bool:
        """An assertion may be about something else. It clears a build only if it is what fails on the others."""
        if showing:
            raised = any(self.is_reported(failure) for trial in showing for failure in exceptions_in(trial))
            return raised or any(event.status for trial in showing for event in trial.raised("exit"))
        claim = self.claim
        return checks_itself(program) and bool(claim.error_type or not (claim.output or claim.expected))

    @staticmethod
    def _checked_ops(trial: Trial) -> list[OpRan]:
        return [event for event in trial.all(OpRan) if event.status == "checked"]

    def _is_named(self, event: OpRan) -> bool:
        names = [name for name in (_bare(event.op), _bare(event.caller)) if name]
        subjects = [subject for subject in map(_bare, self.claim.subjects) if subject]
        return any(subject == name or (len(subject) > 3 and subject in name) for subject in subjects for name in names)

    def _gaps(self, trial: Trial, diverged: list[str]) -> list[str]:
        """The unchecked ops that matter: those in question, or all of them if no op in question was checked."""
        checked = self._checked_ops(trial)
        skipped = [event for event in trial.all(OpRan) if event.status != "checked"]
        if any(event.op == "torch.compile" for event in skipped):
            return ["torch.compile"]
        if diverged and set(diverged) <= {event.op for event in checked}:
            return sorted({event.op for event in skipped if event.op in diverged})
        is_covered = not diverged and any(map(self._is_named, checked))
        return sorted(
            {
                event.op
                for event in skipped
                if (event.status == "unchecked" and (self._is_named(event) or not is_covered))
                or (self._is_named(event) and not is_covered)
            }
        )
