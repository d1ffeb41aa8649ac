"""Runs an isolated program as it stands: it has to show the same bug, and to pass where the bug is absent."""

import base64
from dataclasses import replace
from typing import Any

from repro_runner.isolation.bug import Bug
from repro_runner.judge.examiner import Examination, TrialOutcome, probe_of
from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.leak.observation import Effort, Observation
from repro_runner.judge.trial import Trial
from repro_runner.probe.watcher import Watcher
from repro_runner.records.evidence import BuildResult, IsolatedCall

JUDGED_BYTES = 2**28  # a leak's loop is as long as it takes to leak this much
FEWEST_ITERATIONS, MOST_ITERATIONS = 100, 100_000
LOOP_SHARE = 4  # a leak's loop gets this fraction of a trial's time
SAME_RATE = 4  # the judge and the replay measure a rate within this factor of each other


def run_isolated(call: IsolatedCall, bug: Bug, launcher: Launcher) -> BuildResult:
    """`shows` is the same bug, `clear` a run to the end without it, and anything else is `other_failure`."""
    limits = launcher.context.job.limits
    probe = probe_of(bug.kind) if bug.kind in ("leak", "hang") else Watcher
    examination: Examination[Any] = Examination(replace(launcher, program=call.program, probe=probe))
    rate = call.bytes_per_call or 1
    effort = Effort(int(min(max(JUDGED_BYTES / rate, FEWEST_ITERATIONS), MOST_ITERATIONS)), limits.seconds / LOOP_SHARE)
    trial = examination.launcher.run(
        "running the isolated program",
        *("--iterations", effort.iterations, "--seconds", effort.seconds, "--settle-seconds", 0),
        *("--stall-seconds", limits.stall_seconds, "--memory-bytes", launcher.context.ceiling),
        seconds=limits.seconds + limits.stall_seconds,
        files={name: base64.b64decode(data) for name, data in call.files.items()},
    )
    examination.identify(trial)
    if bug.kind == "leak":
        for loop in Observation(effort, trial).leaking:
            if loop.trend.bytes_per_iteration * SAME_RATE >= rate:
                return examination.result(TrialOutcome("shows"), memory=loop.memory(), shown=1, trials=1)
    elif _fails_with(bug, trial):
        return examination.result(TrialOutcome("shows", failure=trial.failure), shown=1, trials=1)
    if trial.finished and not trial.failure:
        return examination.result(TrialOutcome("clear"), trials=1)
    return examination.result(TrialOutcome("other_failure", "it failed in another way", trial.failure), trials=1)


def _fails_with(bug: Bug, trial: Trial) -> bool:
    failure = trial.failure
    if failure is None or failure.kind != "exception":
        return bug.ended(trial)
    if bug.kind in ("wrong", "wrong_on_the_cpu", "slow"):
        return failure.name == "AssertionError"
    return bug.is_its_error(failure.message)
