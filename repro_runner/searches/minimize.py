"""A reduction on real trials. Each cut is checked briefly, and the last in full."""

from dataclasses import replace

from repro_runner.contract import BuildResult, Minimize, Minimized
from repro_runner.launcher import Launcher
from repro_runner.probe.backends import BACKENDS, REPORTED_BACKEND
from repro_runner.program.cuts import size_of
from repro_runner.searches.assessor import AnyExamination
from repro_runner.searches.reduction import reduce_program
from repro_runner.searches.sameness import fails_in_the_same_place, is_same_bug
from repro_runner.searches.session import OutOfTime, Session
from repro_runner.searches.survey import Survey, establish, is_flaky, survey
from repro_runner.symptoms import Examination

MAX_CHECKS = 1000  # the time budget ends long before
VERIFYING_SHARE = 0.25  # of the budget: cutting stops with this much left, and verifying may take twice as much
FLAKY_LOOKS = 3  # a bug that shows every other time is then missed in one cut of eight


def run(search: Minimize, session: Session) -> None:
    size = size_of(session.job.program)[0]
    session.publish(Minimized(original_statements=size, statements=size))
    found = survey(session)
    if found.bad:
        _Reducer(session, found, found.bad, search.seconds * VERIFYING_SHARE).run()


class _Reducer:
    def __init__(self, session: Session, found: Survey, bad: AnyExamination, reserve: float) -> None:
        self._session, self._survey, self._assessor, self._launcher = session, found, found.assessor, bad.launcher
        self._reserve, self._original = reserve, found.results[bad]
        self._control: Launcher | None = None
        size = size_of(session.job.program)[0]
        self._finding = Minimized(original_statements=size, statements=size)

    def run(self) -> None:
        self._publish(build=self._launcher.build.name, result=self._original)
        self._original = establish(self._session, self._survey)
        self._control = self._choose_control()
        name = self._control and (
            "the CPU" if self._control.device != self._launcher.device else self._control.build.name
        )
        self._publish(result=self._original, control=name)
        # A check that fails, or a comparison that comes out badly, is what most careless cuts would give as well.
        is_fragile = self._session.job.symptom in ("wrong_result", "slow") and not self._original.divergence
        if is_fragile and not self._control:
            return self._publish(lacks_control=True)
        smaller: list[str] = []
        try:
            self._cut(smaller)
        except OutOfTime:
            self._verify(smaller)
            raise
        return self._verify(smaller)

    def _publish(self, **changes: object) -> None:
        self._finding = Minimized.model_validate({**dict(self._finding), **changes})
        self._session.publish(self._finding)

    def _choose_control(self) -> Launcher | None:
        """Where the original is clear. A cut program that shows there has a bug of its own."""
        if self._survey.good:
            return self._survey.good.launcher
        on_cpu = replace(self._launcher, device="cpu", label="the original on the CPU")
        return on_cpu if self._launcher.device != "cpu" and self._is_harmless(on_cpu) else None

    def _is_harmless(self, launcher: Launcher) -> bool:
        outcome = self._assessor.assess_briefly(Examination(launcher)).outcome
        # The CPU's only counter is the noisy one, and an unsure curve is no leak.
        return outcome == "clear" or (outcome == "unsure" and self._session.job.symptom == "leak")

    def _cut(self, smaller: list[str]) -> None:
        job = self._session.job
        for reduction in reduce_program(
            job.program,
            self._still_shows,
            max_checks=MAX_CHECKS,
            must_mention=[REPORTED_BACKEND.name] if BACKENDS[job.device].is_gpu else [],
            keep_loop=job.symptom == "leak",
            before_each=self._keep_the_reserve,
        ):
            smaller.append(reduction.program)
            self._publish(unverified=reduction.program)
            self._session.say(f"down to {reduction.statements} of {self._finding.original_statements} statements")

    def _keep_the_reserve(self) -> None:
        if self._session.budget.left < self._reserve:
            raise OutOfTime

    def _still_shows(self, program: str) -> bool:
        self._publish(checks=self._finding.checks + 1)
        launcher = replace(self._launcher, program=program, label=f"cut {self._finding.checks}")
        for _ in range(FLAKY_LOOKS if is_flaky(self._original) else 1):
            if (result := self._assessor.assess_briefly(Examination(launcher))).outcome != "clear":
                break
        # An op that disagrees with the CPU was compared on its own inputs, which is a control already.
        return self._is_same(result, program) and (bool(result.divergence) or self._passes_control(launcher))

    def _is_same(self, result: BuildResult, program: str) -> bool:
        return is_same_bug(self._original, result) and (
            bool(self._control) or fails_in_the_same_place(self._original, self._launcher.program, result, program)
        )

    def _passes_control(self, launcher: Launcher) -> bool:
        control = self._control
        return not control or self._is_harmless(
            replace(control, program=launcher.program, label=f"{launcher.label}, control")
        )

    def _verify(self, smaller: list[str]) -> None:
        """The last cut, or else earlier ones in growing strides."""
        budget = self._session.budget
        budget.seconds += max(2 * self._reserve - budget.left, 0)
        for program in (smaller[-(2**power)] for power in range(len(smaller).bit_length())):
            self._publish(unverified=program)
            launcher = replace(self._launcher, program=program, label="verifying")
            result = self._steady_result(Examination(launcher))
            if self._is_same(result, program) and self._passes_control(launcher):
                return self._publish(program=program, result=result, statements=size_of(program)[0], unverified=None)
        return self._publish(unverified=None)

    def _steady_result(self, examination: AnyExamination) -> BuildResult:
        """It has to show about as surely as the original did."""
        result = self._assessor.repeat(examination, max(self._original.trials, 1) * (1 + is_flaky(self._original)))
        is_rarer = result.memory is None and 2 * result.shown * self._original.trials <= (
            self._original.shown * result.trials
        )
        return result.model_copy(update={"outcome": "unsure"}) if is_rarer else result
