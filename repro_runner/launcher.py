"""Runs a job's trials in the sandbox, within its time budget, and logs them."""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from repro_runner.builds import Build
from repro_runner.judge.examiner import examiner_class, probe_of
from repro_runner.judge.launching import OUTPUT_BYTES, START_UP_SECONDS, Launcher, TrialContext, TrialRequest
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.main import PROBE_VARIABLES, variables_before_torch
from repro_runner.processes import StandbyProcess, TrialProcess
from repro_runner.progress import reporting_on
from repro_runner.records.checking import checked
from repro_runner.records.job import Job
from repro_runner.sandbox import Exit, Sandbox, read_untrusted
from repro_runner.saved_trials import Outputs, SavedTrials
from repro_runner.suite_files import files_of_the_test

Progress = Callable[[str], None]
StartUp = tuple[Build, tuple[tuple[str, str], ...]]
"""A build, and the variables with which it imports torch. A process that started so can run any such trial."""

LOG_CHARACTERS = 16_000  # of each stream, so that a job's logs stay small enough to store
# The probe ends a loop at the ceiling by itself. The watchdog is for what passes it within one iteration.
WATCHDOG_HEADROOM = 1.25
MOST_STANDING_BY = 3  # each holds a torch in memory


class OutOfTime(Exception):
    """Raised in place of a trial that would start after the deadline."""


@dataclass
class Budget:
    seconds: float = math.inf
    _started: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._started)

    def check(self) -> None:
        if self.left <= 0:
            raise OutOfTime

    @contextmanager
    def limited_to(self, share: float) -> Iterator[None]:
        """Lets a step use only this share of what is left. If it runs out, the search goes on after the step."""
        whole = self.seconds
        if math.isfinite(whole):
            self.seconds -= max(self.left, 0) * (1 - share)
        try:
            with suppress(OutOfTime):
                yield
        finally:
            self.seconds = whole


class JobContext(TrialContext):
    """Call `stop_looking_ahead` when the job ends."""

    job: Job

    def __init__(self, job: Job, sandbox: Sandbox, progress: Progress, logs: Path | None = None) -> None:
        super().__init__(job)
        self.sandbox, self.progress, self.logs = sandbox, progress, logs
        self.budget = Budget(job.search.seconds if job.search else math.inf)
        self.trials, self.trial_seconds = 0, 0.0
        self.saved = SavedTrials()
        self._numbers = itertools.count(1)
        self._upcoming: list[StartUp] = []
        self._standing_by: list[tuple[StartUp, StandbyProcess]] = []
        self._test_files: dict[Build, dict[str, bytes]] = {}

    @property
    def memory_limit(self) -> int:
        return int(max(self.ceiling * WATCHDOG_HEADROOM, self.ceiling + 2**28))

    def for_job(self, job: Job) -> "JobContext":
        """Makes the context of a further case, whose logs go on from this one's."""
        context = JobContext(job, self.sandbox, self.progress, self.logs)
        context._numbers, context.memray_for, context.saved = self._numbers, self.memray_for, self.saved
        return context

    def launcher(self, build: Build, program: str | None = None, label: str | None = None) -> Launcher:
        return Launcher(self, build, program or self.job.program, self.job.device, label or build.name)

    def run(self, request: TrialRequest) -> Trial:
        self.budget.check()
        launcher, request = request.launcher, self._with_test_files(request)
        inputs = request.inputs(launcher.probe or probe_of(self.job.symptom))
        name = self.saved.name_of(launcher.build, self.job.environment, inputs)
        earlier = self.saved.take(name)
        self.progress(f"{launcher.label}: {request.purpose}{' (from the earlier run)' if earlier else ''}")
        ended, files = earlier or self._run_anew(request, inputs)
        trial = request.outputs(ended, lambda file, limit: files.get(file, b"")[:limit], checked)
        if launcher.program == self.job.program:
            self.saved.save(name, ended, files)
        flags = request.plan.as_flags()
        self.record(launcher.label, flags, replace(ended, seconds=0) if earlier else ended, trial.stack)
        return trial

    def _run_anew(self, request: TrialRequest, inputs: dict[str, bytes]) -> Outputs:
        seconds = request.seconds + START_UP_SECONDS
        with closing(self._process_for(request.launcher)) as process:
            self._standing_by = [each for each in self._standing_by if each[1] is not process]
            self._start_one_ahead()
            with reporting_on(request, process.folder, seconds, self.progress):
                ended = process.run(inputs, seconds)
            return ended, {name: read_untrusted(process.folder / name, limit) for name, limit in OUTPUT_BYTES.items()}

    def expect(self, launchers: Iterable[Launcher]) -> None:
        self._upcoming = [self._start_up_of(each) for each in itertools.islice(launchers, MOST_STANDING_BY)]

    def start_ahead_on(self, build: Build) -> None:
        """Starts the process of the job's first trial, which gets no program until that trial is run."""
        if not examiner_class(self.job.symptom).measures_time:
            self.expect([self.launcher(build)])
            self._start_one_ahead()

    def stop_looking_ahead(self) -> None:
        self._upcoming = []
        while self._standing_by:
            self._end_the_oldest()

    def record(self, label: str, flags: list[str], ended: Exit, stack: str) -> None:
        self.trial_seconds += ended.seconds
        self.trials += 1
        if self.logs is None:
            return
        ending = (
            f"stopped at its {ended.stopped_by} limit" if ended.stopped_by else ended.signal or f"exit {ended.code}"
        )
        streams = {"stdout": ended.stdout, "stderr": ended.stderr, "stack": stack}
        sections = [f"--- {name}\n{_abridged(text)}" for name, text in streams.items() if text]
        self.logs.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"[^\w.-]+", "-", label)[:80]
        text = "\n".join([f"$ python repro.py {' '.join(flags)}", f"{ending} after {ended.seconds:.1f} s", *sections])
        (self.logs / f"{next(self._numbers):03}-{name}.log").write_text(text + "\n", "utf-8", "replace")

    def _with_test_files(self, request: TrialRequest) -> TrialRequest:
        launcher = request.launcher
        if not examiner_class(self.job.symptom).runs_a_test_of_the_suite or launcher.program != self.job.program:
            return request
        if launcher.build not in self._test_files:
            self._test_files[launcher.build] = files_of_the_test(launcher)
        return replace(request, files=self._test_files[launcher.build])

    def _start_up_of(self, launcher: Launcher) -> StartUp:
        variables = {**PROBE_VARIABLES, **BACKENDS[launcher.device].environment, **self.job.report_environment}
        with suppress(SyntaxError, ValueError):  # the trial reports those
            variables |= variables_before_torch(launcher.program)
        return launcher.build, tuple(sorted(variables.items()))

    def _process_for(self, launcher: Launcher) -> TrialProcess:
        wanted = self._start_up_of(launcher)
        for start_up, process in self._standing_by:
            if start_up == wanted:
                return process
        return TrialProcess(self.sandbox, launcher.build, self.job.environment, self.memory_limit)

    def _start_one_ahead(self) -> None:
        """Starts the process of the first expected trial that has none."""
        waiting = [start_up for start_up, _ in self._standing_by]
        wanted = next((start_up for start_up in self._upcoming if start_up not in waiting), None)
        if wanted is None:
            return
        self._upcoming.remove(wanted)
        if len(self._standing_by) == MOST_STANDING_BY:
            self._end_the_oldest()
        build, variables = wanted
        process = StandbyProcess(self.sandbox, build, self.job.environment, self.memory_limit)
        self._standing_by.append((wanted, process))
        process.start(dict(variables))

    def _end_the_oldest(self) -> None:
        """Lists a process for as long as it runs, or Ctrl-C could leave one that nobody ends."""
        self._standing_by[0][1].close()
        del self._standing_by[0]


def _abridged(text: str) -> str:
    half = LOG_CHARACTERS // 2
    return text if len(text) <= LOG_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"
