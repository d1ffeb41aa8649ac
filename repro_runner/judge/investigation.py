"""Screens every build, adds trials in turn until each has an outcome, and then puts those outcomes to the proof."""

from dataclasses import replace
from typing import Any

from repro_runner.builds import Build
from repro_runner.errors import BuildUnavailable
from repro_runner.isolation import TimeShare, add_ops_and_neighbours
from repro_runner.judge.examiner import TrialOutcome, in_build_order
from repro_runner.judge.experiments import explain
from repro_runner.judge.experiments.kept import EMPTYING
from repro_runner.judge.symptoms import Examination, examiner_for
from repro_runner.judge.values import ValueProof
from repro_runner.launcher import JobContext, Launcher
from repro_runner.records.evidence import BuildResult


class Investigation:
    """Builds can be added as it goes. Each is judged beside all the others, so an outcome may be revised."""

    def __init__(self, context: JobContext) -> None:
        self._context, self._examiner = context, examiner_for(context.job)
        self._examinations: list[Examination[Any]] = []
        self._results: dict[Examination[Any], BuildResult] = {}
        self._share = TimeShare(context)

    def add(self, build: Build, program: str | None = None, label: str | None = None) -> Examination[Any]:
        job = self._context.job
        self._examinations.append(
            Examination(Launcher(self._context, build, program or job.program, job.device, label or build.name))
        )
        return self._examinations[-1]

    def settle(self) -> None:
        try:
            self._judge()
            if self._try_to_explain() and self._has_a_real_bug_as_well():
                self._judge_past_the_mistake()
        finally:
            self._context.stop_looking_ahead()

    def result(self, examination: Examination[Any]) -> BuildResult:
        return self._results[examination]

    def control(self) -> BuildResult | None:
        """The newest build that shows on the GPU, run on the CPU."""
        showing = self._with_outcome("shows")
        if self._context.job.device == "cpu" or self._context.job.symptom == "disabled_test" or not showing:
            return None
        newest = showing[-1]
        control: Examination[Any] = Examination(
            replace(newest.launcher, device="cpu", label=f"{newest.launcher.label} on the CPU")
        )
        beside = [*showing, control]
        while self._examiner.advance(control, beside):
            pass
        return self._examiner.conclude(control, beside)

    def look_at_the_op(self) -> None:
        """Names the op that leaks, and tries the op's neighbours on a build that seems fixed. It comes last."""
        self._share.open()
        ran = self._that_ran()
        results = add_ops_and_neighbours([(each.launcher, self._results[each]) for each in ran], self._share)
        self._results |= dict(zip(ran, results, strict=True))

    def _that_ran(self) -> list[Examination[Any]]:
        return [each for each in in_build_order(self._examinations) if self._results[each].outcome != "not_run"]

    def _judge(self) -> None:
        self._run_trials()
        self._results |= {
            examination: self._examiner.conclude(examination, self._examinations) for examination in self._examinations
        }
        self._check_values()

    def _run_trials(self) -> None:
        """Taking turns spreads a slow spell of the machine over all builds."""
        has_advanced = True
        while has_advanced:
            has_advanced = False
            for examination in list(self._examinations):
                self._look_ahead_from(examination)
                has_advanced |= self._advance(examination)

    def _look_ahead_from(self, examination: Examination[Any]) -> None:
        """The builds whose turns follow this one's, if they want another trial as things stand."""
        if self._examiner.measures:
            return
        position = self._examinations.index(examination) + 1
        in_turn = self._examinations[position:] + self._examinations[:position]
        self._context.upcoming = [
            other.launcher for other in in_turn if self._examiner.wants_more(other, self._examinations)
        ]

    def _advance(self, examination: Examination[Any]) -> bool:
        try:
            return self._examiner.advance(examination, self._examinations)
        except BuildUnavailable as error:
            self._examinations.remove(examination)
            self._results[examination] = examination.result(TrialOutcome("not_run", str(error)))
            return True

    def _check_values(self) -> None:
        check, clear = ValueProof(self._context.job), self._with_outcome("clear")
        for position, examination in enumerate(clear, 1):
            self._context.upcoming = [later.launcher for later in clear[position:]] if check.runs_a_trial else []
            self._results[examination] = check.applied_to(
                self._results[examination], examination, self._baseline_of(examination)
            )

    def _baseline_of(self, examination: Examination[Any]) -> Launcher | None:
        """The nearest build that shows, an older one if there is any."""
        by_age = in_build_order(self._examinations)
        position = by_age.index(examination)
        nearest_first = by_age[:position][::-1] + by_age[position:]
        return next((other.launcher for other in nearest_first if self._results[other].outcome == "shows"), None)

    def _try_to_explain(self) -> bool:
        """The newest build decides, so the others get the experiment only if it explains that one."""
        self._context.upcoming = ()
        ran = self._that_ran()
        if not ran or (self._results[ran[-1]].outcome == "clear" and self._with_outcome("shows")):
            return False
        if not self._explain(ran[-1]):
            return False
        for examination in ran[:-1]:
            self._explain(examination)
        return True

    def _explain(self, examination: Examination[Any]) -> bool:
        result = self._results[examination]
        explanation = explain(examination, result, self._examinations)
        if explanation and result.outcome != "shows":  # the experiment has proved what its output only suggested
            changes: dict[str, Any] = {
                "outcome": "shows",
                "reason": "its own comparison fails",
                "shown": max(result.shown, 1),
            }
            result = replace(result, **changes)
        self._results[examination] = replace(result, explanation=explanation)
        return explanation is not None

    def _has_a_real_bug_as_well(self) -> bool:
        """Whether an older build has a wrong op or a leak that the program's mistake does not account for."""
        results = [self._results[examination] for examination in self._with_outcome("shows")]
        return any(not result.explanation and (result.divergence or result.memory) for result in results)

    def _judge_past_the_mistake(self) -> None:
        """That bug may be fixed in the builds which show only the mistake, so they are compared again without it."""
        explanations = {examination: self._results[examination].explanation for examination in self._examinations}
        for examination in self._examinations:
            examination.explanation = explanations[examination]
            if self._context.job.symptom == "leak":
                examination.launcher, examination.evidence = replace(examination.launcher, probe=EMPTYING), []
        self._judge()
        for examination in self._with_outcome("clear"):
            self._results[examination] = replace(self._results[examination], explanation=explanations[examination])

    def _with_outcome(self, outcome: str) -> list[Examination[Any]]:
        return [
            examination
            for examination in in_build_order(self._examinations)
            if self._results[examination].outcome == outcome
        ]
