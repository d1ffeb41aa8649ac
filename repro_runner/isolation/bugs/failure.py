"""Bugs that end the program at one call: an exception, a crash or a hang."""

import builtins
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from repro_runner.isolation.bugs.base import Bug
from repro_runner.isolation.culprit import Culprit
from repro_runner.isolation.locating import failing_call, failing_call_as_recorded
from repro_runner.isolation.recording import CallEntry, Recording
from repro_runner.isolation.replays import Replayer
from repro_runner.isolation.writing.body import let_errors_through
from repro_runner.isolation.writing.seen import Check, Refusal, Seen
from repro_runner.judge.examiner import probe_of
from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import same_message
from repro_runner.judge.refusals import LACKS_THE_CALL, is_ordinary
from repro_runner.judge.symptoms.crash import crashed_alike
from repro_runner.judge.trial import Trial
from repro_runner.probe.calls.recorder import recording_until_a_stall
from repro_runner.records.evidence import BuildResult, Failure, IsolatedCall


class Stoppage(Bug):
    """What the three have in common."""

    def faults(self) -> list[Bug]:
        return [self] if self.shown.failure else []

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        return [failing_call(replayer, seconds)]

    def calls_to_vary(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        return [failing_call_as_recorded(replayer, seconds)]

    def failing_entry(self, recording: Recording) -> CallEntry | None:
        return recording.last_under_way if self.ended(recording.trial) else None

    def is_raised_by_its_program(self, failure: Failure) -> bool:
        return self.is_its_error(failure.message)

    def is_mended_by(self, failure: Failure) -> bool:
        """A failure on bad input may be mended by a plain error."""
        return is_ordinary(failure) and not LACKS_THE_CALL.search(failure.message)

    def program_checks(self, seen: Seen) -> Iterator[Check]:
        """The test runs the program. Where the fix is a clean error, it expects that error."""
        tree, refusal = seen.tree(), self.refusal(seen.good)
        if refusal is None:
            yield Check("plain", tree, self.failure_pattern())
            return
        if seen.good and seen.good.failure:
            let_errors_through(tree, seen.good.failure.lines)
        yield Check("plain", tree, f"AssertionError|{self.failure_pattern()}", {"refusal": refusal}, "own")

    def refusal(self, good: BuildResult | None) -> Refusal | None:
        """Returns the good build's error. With no good build, any other than the bug's, if the report asks for one."""
        bad = self.shown.failure
        if bad is None:
            return None
        unlike = _opening(bad.message) if bad.kind == "exception" else ""
        if good is None:
            return Refusal("Exception", unlike=unlike) if self.job.claim.wants_error else None
        if good.failure is None:
            return None
        error = good.failure.name if hasattr(builtins, good.failure.name) else "Exception"
        return Refusal(error, _opening(good.failure.message), unlike)


class Error(Stoppage):
    """An exception, or an op that the device lacks."""

    test_suffix = "error"

    def is_its_error(self, message: str) -> bool:
        return self.shown.failure is not None and same_message(self.shown.failure.message, message)

    def failing_entry(self, recording: Recording) -> CallEntry | None:
        return next((entry for entry in recording.entries("raised") if self.is_its_error(entry.message)), None)


class Crash(Stoppage):
    test_suffix = "crash"

    def ended(self, trial: Trial) -> bool:
        failure = self.shown.failure
        return failure is not None and crashed_alike(trial, failure.name, failure.message)


class Hang(Stoppage):
    is_waited_for = True
    test_suffix = "hang"

    def ended(self, trial: Trial) -> bool:
        return trial.stall is not None

    def record(self, launcher: Launcher, seconds: float, save_values_of: Sequence[str] = ()) -> Recording:
        return Recording.of(
            launcher, seconds + self.job.limits.stall_seconds, save_values_of, probe=recording_until_a_stall
        )

    def run_isolated(
        self, launcher: Launcher, call: IsolatedCall, files: dict[str, bytes]
    ) -> tuple[Trial, BuildResult | None]:
        trial = self.run_plainly(replace(launcher, probe=probe_of("hang")), files)
        return trial, self.as_shown_by(trial)

    def failure_pattern(self) -> str:
        return r"Timeout \("

    def refusal(self, good: BuildResult | None) -> Refusal | None:
        return None

    @property
    def test_stall_seconds(self) -> int:
        return math.ceil(2 * self.job.limits.stall_seconds)


def _opening(message: str) -> str:
    """Returns the longest stretch of its first line that has no path or number."""
    stretches = re.findall(r"[A-Za-z_][A-Za-z_ ]*[A-Za-z_]", message.partition("\n")[0])
    return str(max(stretches, key=len, default=""))[:80]
