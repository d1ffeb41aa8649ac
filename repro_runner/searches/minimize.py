"""A reduction on real trials. Each cut is checked briefly, and the last in full."""

import ast
import re
from dataclasses import replace

from repro_runner.isolation import Bug, bug_in
from repro_runner.judge.examiner import Examination
from repro_runner.judge.investigation import AnyExamination
from repro_runner.judge.launching import Launcher
from repro_runner.judge.statements import checks_itself
from repro_runner.launcher import OutOfTime
from repro_runner.probe.backends import BACKENDS, REPORTED_BACKEND
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher
from repro_runner.program.cuts import size_of
from repro_runner.records.evidence import BuildResult, Failure
from repro_runner.records.findings import Minimized
from repro_runner.records.requests import Minimize
from repro_runner.searches.isolate import isolated_for
from repro_runner.searches.lineup import Lineup, establish, is_flaky, line_up_builds
from repro_runner.searches.reduction import reduce_program
from repro_runner.searches.session import Session

MAX_CHECKS = 1000  # the time budget ends long before
VERIFYING_SHARE = 0.25  # of the budget: cutting stops with this much left, and verifying may take twice as much
FLAKY_TRIES = 3  # a bug that shows every other time is then missed in one cut of eight


def run(search: Minimize, session: Session) -> None:
    size = size_of(session.job.program)[0]
    session.publish(Minimized(original_statements=size, statements=size))
    found = line_up_builds(session)
    if found.bad:
        _Reducer(session, found, found.bad, search.seconds * VERIFYING_SHARE).run()


class _Reducer:
    def __init__(self, session: Session, found: Lineup, bad: AnyExamination, reserve: float) -> None:
        self._session, self._lineup, self._assessor, self._launcher = session, found, found.assessor, bad.launcher
        self._reserve, self._original = reserve, found.results[bad]
        self._control: Launcher | None = None
        self._assertion_must_fail = False
        size = size_of(session.job.program)[0]
        self._finding = Minimized(original_statements=size, statements=size)

    @property
    def _bug(self) -> Bug:
        return bug_in(self._session.job, self._original)

    def run(self) -> None:
        self._publish(build=self._launcher.build.name, result=self._original)
        self._original = establish(self._session, self._lineup)
        self._control = self._choose_control()
        self._publish(result=self._original, control=self._name_of_the_control())
        if self._bug.needs_a_control and not self._control:
            self._publish(lacks_control=True)
            return
        smaller: list[str] = []
        try:
            self._cut(smaller)
        except OutOfTime:
            self._verify(smaller)
            raise
        self._verify(smaller)

    def _publish(self, **changes: object) -> None:
        self._finding = Minimized.model_validate({**dict(self._finding), **changes})
        self._session.publish(self._finding)

    def _choose_control(self) -> Launcher | None:
        """Where the original is clear. A cut program that shows there has a bug of its own."""
        if self._lineup.good:
            return self._lineup.good.launcher
        if not BACKENDS[self._launcher.device].is_gpu:
            return None
        on_cpu = replace(self._launcher, device="cpu", label="the original on the CPU")
        return on_cpu if self._is_harmless(on_cpu) else None

    def _name_of_the_control(self) -> str | None:
        if self._control is None:
            return None
        return self._control.build.name if self._control.device == self._launcher.device else "the CPU"

    def _is_harmless(self, launcher: Launcher) -> bool:
        return self._bug.is_absent_from_a_control(self._assessor.glance(Examination(launcher)).outcome)

    def _cut(self, smaller: list[str]) -> None:
        """Adds each smaller program that showed the bug to the list, which therefore outlasts the budget."""
        job = self._session.job

        def accept(program: str) -> None:
            smaller.append(program)
            self._publish(unverified=program)
            self._session.say(f"down to {size_of(program)[0]} of {self._finding.original_statements} statements")

        isolated = isolated_for(self._session, self._lineup)
        call, start = isolated.call, job.program
        # A call that reads saved inputs would not stand alone.
        if call and not call.files and size_of(call.program) < size_of(start) and self._still_shows(call.program):
            start = call.program
            self._publish(op=call.op)
            accept(start)
        # Without a wrong op, the program's own check is what judges each cut already.
        if self._original.divergence and checks_itself(start):
            self._assertion_must_fail = self._fails_its_assertion(replace(self._launcher, program=start))
        for reduction in reduce_program(
            start,
            self._still_shows,
            max_checks=MAX_CHECKS,
            must_mention=[REPORTED_BACKEND.name, job.device] if BACKENDS[job.device].is_gpu else [],
            keep_loop=self._bug.needs_a_loop,
            keep_check=self._bug.is_about_values,
            suspects=[call.op] if call else isolated.suspects,
            before_each=self._keep_the_reserve,
        ):
            accept(reduction.program)

    def _keep_the_reserve(self) -> None:
        if self._session.budget.left < self._reserve:
            raise OutOfTime

    def _still_shows(self, program: str) -> bool:
        self._publish(checks=self._finding.checks + 1)
        launcher = replace(self._launcher, program=program, label=f"cut {self._finding.checks}")
        for _ in range(FLAKY_TRIES if is_flaky(self._original) else 1):
            result = self._assessor.glance(Examination(launcher))
            if result.outcome != "clear":
                break
        if not self._is_same(result, program):
            return False
        if self._assertion_must_fail:
            return self._assertion_tells(launcher)
        # An op that disagrees with the CPU was compared on its own inputs, which is a control already.
        return bool(result.divergence) or self._passes_control(launcher)

    def _assertion_tells(self, launcher: Launcher) -> bool:
        """A cut can leave the op wrong and yet make the assertion always pass, or always fail."""
        if not self._fails_its_assertion(launcher):
            return False
        control = self._control
        return control is None or not self._fails_its_assertion(replace(control, program=launcher.program))

    def _fails_its_assertion(self, launcher: Launcher) -> bool:
        trial = replace(launcher, probe=Watcher).run(
            "running its own check", Plan(), seconds=self._session.job.limits.seconds
        )
        return any(failure.name == "AssertionError" for failure in trial.exceptions)

    def _is_same(self, result: BuildResult, program: str) -> bool:
        if not self._bug.is_shown_by(result):
            return False
        return bool(self._control) or _fails_in_the_same_place(self._original, self._launcher.program, result, program)

    def _passes_control(self, launcher: Launcher) -> bool:
        if self._control is None:
            return True
        return self._is_harmless(replace(self._control, program=launcher.program, label=f"{launcher.label}, control"))

    def _verify(self, smaller: list[str]) -> None:
        """It tries the last cut, and if that fails the second last, the fourth last, and so on."""
        budget = self._session.budget
        budget.seconds += max(2 * self._reserve - budget.left, 0)
        for power in range(len(smaller).bit_length()):
            program = smaller[-(2**power)]
            self._publish(unverified=program)
            launcher = replace(self._launcher, program=program, label="verifying")
            result = self._steady_result(Examination(launcher))
            if self._is_same(result, program) and self._passes_control(launcher):
                self._publish(program=program, result=result, statements=size_of(program)[0], unverified=None)
                return
        self._publish(unverified=None, op=None)

    def _steady_result(self, examination: AnyExamination) -> BuildResult:
        """A program that shows in half of the original's share of trials, or less, is `unsure`."""
        original = self._original
        trials = max(original.trials, 1) * (2 if is_flaky(original) else 1)
        result = self._assessor.repeat(examination, trials)
        is_rarer = 2 * result.shown * original.trials <= original.shown * result.trials
        if is_rarer and result.memory is None:
            return replace(result, outcome="unsure")
        return result


def _fails_in_the_same_place(original: BuildResult, original_program: str, cut: BuildResult, cut_program: str) -> bool:
    """Without a control, a failure has to come from the same calls. Their arguments may have been cut."""
    if not original.failure or not cut.failure or not original.failure.lines:
        return True
    before, after = _calls_at(original_program, original.failure), _calls_at(cut_program, cut.failure)
    return before[:1] == after[:1]


def _calls_at(program: str, failure: Failure) -> list[str]:
    """Those of the innermost simple statement on the stack, outermost first."""
    statements = [
        node
        for node in ast.walk(ast.parse(program))
        if isinstance(node, ast.stmt) and not hasattr(node, "body")
        for line in failure.lines[-1:]
        if node.lineno <= line <= (node.end_lineno or 0)
    ]
    calls = [node for statement in statements[:1] for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return [re.split(r"\W", ast.unparse(call.func))[-1] for call in calls]
