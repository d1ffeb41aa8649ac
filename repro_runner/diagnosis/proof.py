"""Proves an application's suspects, and writes the small program. Both run in fresh processes of its interpreter."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from repro_runner.diagnosis.stages import Stage
from repro_runner.isolation.bugs.leak import Leak
from repro_runner.isolation.culprit import Culprit, NoSingleCall
from repro_runner.isolation.recording import Recording
from repro_runner.isolation.writing.isolated import isolated_call, spellings
from repro_runner.launcher import JobContext, Progress
from repro_runner.probe.application.experiments import SUSPECTS_FILE, SuspectsWatcher
from repro_runner.probe.calls.data import RecordedCall, TensorSpec
from repro_runner.probe.plan import Plan
from repro_runner.records.base import Counter, Device
from repro_runner.records.evidence import BuildResult, IsolatedCall
from repro_runner.records.job import Job
from repro_runner.records.repro import Build
from repro_runner.records.requests import BuildRequest
from repro_runner.sandbox import choose_sandbox

BUILD_NAME = "application"
PUBLIC_VALUE = re.compile(r"[\d.]{1,12}|true|false", re.I)  # any other value of a variable may be a path or a name


class Prover:
    def __init__(self, python: Path, device: Device, environment: Mapping[str, str], progress: Progress) -> None:
        request = BuildRequest(name=BUILD_NAME, python=str(python))
        job = Job(id="diagnose", symptom="leak", device=device, program="pass", builds=[request])
        public = {name: value for name, value in environment.items() if PUBLIC_VALUE.fullmatch(value)}
        self._public_job = job.model_copy(update={"environment": public})
        own_job = job.model_copy(update={"environment": dict(environment)})
        context = JobContext(own_job, choose_sandbox(False, device), progress)
        self._launcher = context.launcher(Build(BUILD_NAME, python, None, ()), label="triagebot")

    def culprits(self, suspects: bytes, stage: Stage, rates: dict[Counter, float]) -> tuple[list[Culprit], str | None]:
        """Returns the ops that account for these rates when each runs alone, and where the first one was called."""
        seconds = self._public_job.limits.seconds
        trial = replace(self._launcher, probe=SuspectsWatcher).run(
            "running the suspects alone, while the application is paused",
            Plan(seconds=seconds, task={"rates": rates}),
            seconds=2 * seconds,
            files={SUSPECTS_FILE: suspects},
        )
        entries, counter = Recording(trial).entries("leaks"), max(rates, key=lambda each: rates[each])
        memory = replace(stage.memory(shows=True), counter=counter, bytes_per_iteration=rates[counter], rates=rates)
        bug = Leak(self._public_job, BuildResult(name=BUILD_NAME, outcome="shows", memory=memory))
        try:
            culprits = bug.accounting_for_it(entries, [])
        except NoSingleCall:
            return [], None
        calls = [entry for entry in entries if entry.call.op == culprits[0].call.op]
        return culprits, max(calls, key=lambda entry: entry.bytes_per_iteration).message or None

    def small_program(self, row: BuildResult, culprit: Culprit) -> IsolatedCall | None:
        """Returns the plainest way to write the call that shows its leak with made-up values."""
        bug = Leak(self._public_job, row)
        within, forward = (call and without_values(call) for call in (culprit.within, culprit.forward))
        culprit = replace(culprit, call=without_values(culprit.call), within=within, forward=forward)
        for spelling in spellings(culprit):
            call = isolated_call(bug, culprit, spelling)
            _, shown = bug.run_isolated(replace(self._launcher, program=call.program), call, {})
            if shown:
                return call
        return None


def without_values(call: RecordedCall) -> RecordedCall:
    """Drops even the few values that a verdict keeps, since they may be labels or tokens of the application's."""

    def made_up(tensor: TensorSpec) -> TensorSpec:
        return replace(tensor, data=None, data_dtype=None)

    return call.with_tensors(made_up)
