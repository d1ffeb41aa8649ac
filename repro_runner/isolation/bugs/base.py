"""The questions that isolation and the searches ask about a bug, with the answers that suit most symptoms."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from repro_runner.isolation.culprit import Culprit, NoSingleCall
from repro_runner.isolation.recording import CallEntry, Recording
from repro_runner.isolation.replays import Replay, Replayed, ReplayEntry, Replayer
from repro_runner.isolation.writing.isolated import Spelling
from repro_runner.isolation.writing.seen import Check, LeakLimit, Refusal, Seen
from repro_runner.judge.conclusion import Cause
from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import same_message, shares_a_line, telling_lines
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import BACKENDS, Backend
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher
from repro_runner.records.base import Outcome
from repro_runner.records.evidence import BuildResult, Failure, IsolatedCall
from repro_runner.records.job import AnyJob

MISSED = 0.001  # a flaky bug's test repeats until it would pass by luck this seldom
MAX_REPEATS = 100


@dataclass(frozen=True)
class Bug:
    """A symptom as one build showed it."""

    job: AnyJob
    shown: BuildResult

    needs_a_loop: ClassVar[bool] = False
    """A smaller program has to keep a loop."""
    is_about_values: ClassVar[bool] = False
    """A smaller program has to keep its check, and a test has to assert on the values."""
    prints_steadily: ClassVar[bool] = True
    """Its program prints the same in each run, so a test may assert on that."""
    has_neighbours: ClassVar[bool] = True
    """Its call is varied on the clear builds before "fixed"."""
    has_conditions_measured: ClassVar[bool] = False
    """Every verdict learns what its call needs, since no message tells it from other bugs of the same op."""
    is_named_on_each_build: ClassVar[bool] = False
    """Every verdict looks for its calls, on each build that shows, since the trials name no op."""
    varies_its_function: ClassVar[bool] = True
    """The function that called the op is varied too, since it may pick another op for another dtype or layout."""
    is_waited_for: ClassVar[bool] = False
    """It shows by not ending, so each call that has it costs a long wait."""
    shows_at_any_size: ClassVar[bool] = True
    """A smaller call that has the bug can be told from one that has not."""
    is_tested_by_its_call: ClassVar[bool] = True
    test_suffix: ClassVar[str] = "regression"
    """Follows the op's name in the name of its test."""

    @classmethod
    def of(cls, job: AnyJob, shown: BuildResult) -> "Bug":
        return cls(job, shown)

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.job.device]

    # Is it the same bug?

    def is_shown_by(self, cut: BuildResult) -> bool:
        """Whether a smaller program shows this bug, and not another of the same symptom."""
        if cut.outcome != "shows" or cut.divergence:
            return False
        if self.shown.failure:
            return _is_the_same_failure(self.shown.failure, cut.failure)
        return cut.failure is None and cut.reason == self.shown.reason

    def has_the_calls_of(self, other: "Bug") -> bool:
        """Whether the calls that were found for another build's bug are this one's too."""
        return type(other) is type(self)

    def is_its_error(self, message: str) -> bool:
        return False

    def ended(self, trial: Trial) -> bool:
        """Whether the process died of this bug."""
        return False

    @property
    def needs_a_control(self) -> bool:
        """Whether most careless cuts would show it too, so that only a control can tell."""
        return False

    def is_absent_from_a_control(self, outcome: Outcome) -> bool:
        return outcome == "clear"

    # Where is it?

    def faults(self) -> list["Bug"]:
        """Splits it into the bugs that are traced one by one. There are none if no call could be shown to have it."""
        return []

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        """Returns the calls that have shown it alone, the worst first. Raises NoSingleCall if there is none."""
        raise NoSingleCall("this kind of failure is not traced to a call")

    def calls_to_vary(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        """Like `locate`, but a call need not have been replayed: a neighbour counts only by failing itself."""
        return self.locate(replayer, seconds)

    def record(self, launcher: Launcher, seconds: float, save_values_of: Sequence[str] = ()) -> Recording:
        return Recording.of(launcher, seconds, save_values_of)

    def failing_entry(self, recording: Recording) -> CallEntry | None:
        """Returns the innermost recorded call that had the bug."""
        return None

    def cause_on(self, own: Launcher, seen: BuildResult, traced: Launcher, culprits: Sequence[Culprit]) -> Cause:
        """Experiments on a build that has this bug. The calls were looked for on `traced`, and may be none."""
        return Cause()

    # What does a replay say?

    def replay(self, replayer: Replayer, purpose: str, replays: Sequence[Replay], until_shown: bool) -> list[Replayed]:
        return replayer.run_each(purpose, replays, until_shown)

    def replay_options(self, call: RecordedCall, culprit: Culprit | None) -> dict[str, object]:
        """Says what the replayer does with the call, besides checking its values. By default it runs it untouched."""
        return {}

    def twin_of(self, call: RecordedCall) -> RecordedCall | None:
        """Returns the call that this one is timed against on the CPU, if it is timed."""
        return None

    def judge_replay(self, entry: ReplayEntry, call: RecordedCall, culprit: Culprit | None) -> Replayed:
        if entry.error is not None:
            return Replayed("shows" if self.is_its_error(entry.error) else "not_run", entry.error)
        if mistake := entry.certain_mistake:
            return Replayed("other_failure", mistake.error, mistake=mistake)
        return Replayed("clear")

    # What does isolated.py hold, and what does a run of it say?

    def isolated_program(self, culprit: Culprit, spelling: Spelling) -> tuple[str, dict[str, object]]:
        """Returns the form in `isolated.py.j2` that shows the bug, and that form's values."""
        return "single_call", {}

    def completed(self, call: IsolatedCall, culprit: Culprit) -> IsolatedCall:
        """Adds the measurements that a program or a test of the call needs."""
        return call

    def run_isolated(
        self, launcher: Launcher, call: IsolatedCall, files: dict[str, bytes]
    ) -> tuple[Trial, BuildResult | None]:
        """Runs the launcher's program, which is the call's. The result is None unless it shows the bug."""
        trial = self.run_plainly(replace(launcher, probe=Watcher), files)
        return trial, self.as_shown_by(trial)

    def run_plainly(self, launcher: Launcher, files: dict[str, bytes]) -> Trial:
        limits = self.job.limits
        plan, seconds = Plan(stall_seconds=limits.stall_seconds), limits.seconds + limits.stall_seconds
        return launcher.run("running the isolated program", plan, seconds=seconds, files=files)

    def as_shown_by(self, trial: Trial) -> BuildResult | None:
        failure = trial.failure
        is_an_exception = failure is not None and failure.kind == "exception"
        if failure and (self.is_raised_by_its_program(failure) if is_an_exception else self.ended(trial)):
            return BuildResult(name=self.shown.name, outcome="shows", failure=failure)
        return None

    def is_raised_by_its_program(self, failure: Failure) -> bool:
        return failure.name == "AssertionError"

    def is_mended_by(self, failure: Failure) -> bool:
        """Whether a control that fails in this way still counts as free of the bug."""
        return False

    # What does a test assert?

    def program_checks(self, seen: Seen) -> Iterator[Check]:
        """Offers tests of the whole program, the plainest first."""
        return iter(())

    def failure_pattern(self) -> str:
        """Returns a pattern for what a test prints when it runs into the bug."""
        return re.escape(self.shown.failure.name) if self.shown.failure else "AssertionError"

    def refusal(self, good: BuildResult | None) -> Refusal | None:
        """Returns the clean error that a test expects, where that is the fix."""
        return None

    def limit_of_a_call(self, isolated: BuildResult | None) -> LeakLimit | None:
        """Returns what a test of the isolated call allows a counter to gain."""
        return None

    @property
    def test_stall_seconds(self) -> int | None:
        """After this long, a test gives up."""
        return None

    @property
    def test_repeats(self) -> int:
        missed = 1 - self.shown.shown / max(self.shown.trials, 1)
        if not 0 < missed < 1:
            return 1
        return min(math.ceil(math.log(MISSED, missed)), MAX_REPEATS)


def is_within(factors: tuple[float, float], value: float, original: float) -> bool:
    return factors[0] * original <= value <= factors[1] * original


def _is_the_same_failure(original: Failure, cut: Failure | None) -> bool:
    if cut is None or (cut.kind, cut.name) != (original.kind, original.name):
        return False
    if original.kind == "crash":
        return not telling_lines(original.message) or shares_a_line(original.message, cut.message)
    return same_message(original.message, cut.message)
