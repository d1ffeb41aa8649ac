"""Screens every build, adds trials in turn until each has an outcome, and then puts those outcomes to the proof."""

from dataclasses import replace
from typing import Any

from repro_runner.bench import Bench, Workshop
from repro_runner.builds import Build
from repro_runner.contract import BuildResult
from repro_runner.errors import BuildUnavailable
from repro_runner.symptoms import Case, examiner_for
from repro_runner.symptoms.examiner import Finding, in_build_order
from repro_runner.symptoms.experiments import explain
from repro_runner.symptoms.experiments.kept import EMPTYING
from repro_runner.symptoms.values import ValueCheck


class Investigation:
    """Builds can be added as it goes. Each is judged beside all the others, so an outcome may be revised."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop, self._examiner = workshop, examiner_for(workshop.job)
        self._cases: list[Case[Any]] = []
        self._results: dict[Case[Any], BuildResult] = {}

    def add(self, build: Build, program: str | None = None, label: str | None = None) -> Case[Any]:
        job = self._workshop.job
        self._cases.append(Case(Bench(self._workshop, build, program or job.program, job.device, label or build.name)))
        return self._cases[-1]

    def settle(self) -> None:
        try:
            self._judge()
            if self._try_to_explain() and self._has_a_real_bug_as_well():
                self._judge_past_the_mistake()
        finally:
            self._workshop.stop_looking_ahead()

    def result(self, case: Case[Any]) -> BuildResult:
        return self._results[case]

    def control(self) -> BuildResult | None:
        """The newest build that shows on MPS, run on the CPU."""
        showing = self._with_outcome("shows")
        if self._workshop.job.device != "mps" or self._workshop.job.symptom == "disabled_test" or not showing:
            return None
        newest = showing[-1]
        control: Case[Any] = Case(replace(newest.bench, device="cpu", label=f"{newest.bench.label} on the CPU"))
        beside = [*showing, control]
        while self._examiner.advance(control, beside):
            pass
        return self._examiner.conclude(control, beside)

    def _judge(self) -> None:
        self._run_trials()
        self._results |= {case: self._examiner.conclude(case, self._cases) for case in self._cases}
        self._check_values()

    def _run_trials(self) -> None:
        """Taking turns spreads a slow spell of the machine over all builds."""
        has_advanced = True
        while has_advanced:
            has_advanced = False
            for case in list(self._cases):
                self._look_ahead_from(case)
                has_advanced |= self._advance(case)

    def _look_ahead_from(self, case: Case[Any]) -> None:
        """The builds whose turns follow this one's, if they want another trial as things stand."""
        if self._examiner.measures:
            return
        position = self._cases.index(case) + 1
        in_turn = self._cases[position:] + self._cases[:position]
        self._workshop.upcoming = [other.bench for other in in_turn if self._examiner.wants_more(other, self._cases)]

    def _advance(self, case: Case[Any]) -> bool:
        try:
            return self._examiner.advance(case, self._cases)
        except BuildUnavailable as error:
            self._cases.remove(case)
            self._results[case] = case.result(Finding("not_run", str(error)))
            return True

    def _check_values(self) -> None:
        check, clear = ValueCheck(self._workshop.job), self._with_outcome("clear")
        for position, case in enumerate(clear, 1):
            self._workshop.upcoming = [later.bench for later in clear[position:]] if check.runs_a_trial else []
            self._results[case] = check.applied_to(self._results[case], case, self._baseline_of(case))

    def _baseline_of(self, case: Case[Any]) -> Bench | None:
        """The nearest build that shows, an older one if there is any."""
        by_age = in_build_order(self._cases)
        position = by_age.index(case)
        nearest_first = by_age[:position][::-1] + by_age[position:]
        return next((other.bench for other in nearest_first if self._results[other].outcome == "shows"), None)

    def _try_to_explain(self) -> bool:
        """The newest build decides, so the others get the experiment only if it explains that one."""
        self._workshop.upcoming = ()
        ran = [case for case in in_build_order(self._cases) if self._results[case].outcome != "not_run"]
        if not ran or (self._results[ran[-1]].outcome == "clear" and self._with_outcome("shows")):
            return False
        if not self._explain(ran[-1]):
            return False
        for case in ran[:-1]:
            self._explain(case)
        return True

    def _explain(self, case: Case[Any]) -> bool:
        result = self._results[case]
        explanation = explain(case, result, self._cases)
        if explanation and result.outcome != "shows":  # the experiment has proved what its output only suggested
            changes = {"outcome": "shows", "reason": "its own comparison fails", "shown": max(result.shown, 1)}
            result = result.model_copy(update=changes)
        self._results[case] = result.model_copy(update={"explanation": explanation})
        return explanation is not None

    def _has_a_real_bug_as_well(self) -> bool:
        """Whether an older build has a wrong op or a leak that the program's mistake does not account for."""
        results = [self._results[case] for case in self._with_outcome("shows")]
        return any(not result.explanation and (result.divergence or result.memory) for result in results)

    def _judge_past_the_mistake(self) -> None:
        """That bug may be fixed in the builds which show only the mistake, so they are compared again without it."""
        explanations = {case: self._results[case].explanation for case in self._cases}
        for case in self._cases:
            case.explanation = explanations[case]
            if self._workshop.job.symptom == "leak":
                case.bench, case.evidence = replace(case.bench, probe=EMPTYING), []
        self._judge()
        for case in self._with_outcome("clear"):
            self._results[case] = self._results[case].model_copy(update={"explanation": explanations[case]})

    def _with_outcome(self, outcome: str) -> list[Case[Any]]:
        return [case for case in in_build_order(self._cases) if self._results[case].outcome == outcome]
