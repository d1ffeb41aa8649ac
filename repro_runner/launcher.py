"""Runs trials of one program on one build."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from repro_runner.builds import Build
from repro_runner.judge.events import read_events
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.journal import CALLS_FILE, EVENTS_FILE, SAMPLES_FILE, STACK_FILE, UNDER_WAY_FILE
from repro_runner.probe.main import PROBE_VARIABLES, variables_before_torch
from repro_runner.probe.op_check.cpu_runs import REFERENCE_FILE
from repro_runner.probe.plan import physical_ram
from repro_runner.probe.standby import SCRIPT_FILE
from repro_runner.processes import StandbyProcess, TrialProcess
from repro_runner.records.base import Device
from repro_runner.records.checking import checked
from repro_runner.records.job import Job
from repro_runner.sandbox import Exit, Sandbox, read_untrusted
from repro_runner.scripts import Probe, settings_in, write_script

Progress = Callable[[str], None]

START_UP_SECONDS = 60  # importing torch from a cold disk, and the program's own set-up
JOURNAL_BYTES, SAMPLES_BYTES, CALLS_BYTES = 2 * 2**20, 32 * 2**20, 24 * 2**20
LOG_CHARACTERS = 16_000  # of each stream, so that a job's logs stay small enough to store
# The probe ends a loop at the ceiling by itself. The watchdog is for what passes it within one iteration.
WATCHDOG_HEADROOM = 1.25


@dataclass(eq=False)
class JobContext:
    """What all of a job's trials share."""

    job: Job
    sandbox: Sandbox
    progress: Progress
    logs: Path | None = None
    trial_seconds: float = 0
    trials: int = field(default=0, kw_only=True)
    _numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))
    upcoming: Sequence["Launcher"] = ()
    """Where trials are likely to run next, soonest first. Each trial starts one process for them ahead of time."""
    remembered: dict[object, Trial] = field(default_factory=dict)
    _standing_by: dict[tuple[Build, str], StandbyProcess] = field(default_factory=dict)

    @property
    def ceiling(self) -> int:
        return self.job.limits.memory_bytes or physical_ram() // 2

    @property
    def memory_limit(self) -> int:
        return int(max(self.ceiling * WATCHDOG_HEADROOM, self.ceiling + 2**28))

    def for_job(self, job: Job) -> "JobContext":
        """For a further case, whose logs go on from this one's."""
        return JobContext(job, self.sandbox, self.progress, self.logs, _numbers=self._numbers)

    def process_for(self, launcher: "Launcher") -> TrialProcess:
        waiting = self._standing_by.pop((launcher.build, launcher.program), None)
        return waiting or TrialProcess(self.sandbox, launcher.build, self.job.environment, self.memory_limit)

    def start_one_ahead(self) -> None:
        launcher = next((one for one in self.upcoming if (one.build, one.program) not in self._standing_by), None)
        if launcher is None:
            return
        variables = {
            **PROBE_VARIABLES,
            **BACKENDS[launcher.device].environment,
            **settings_in(self.job.script).environment,
        }
        with suppress(SyntaxError, ValueError):  # the trial reports those
            variables |= variables_before_torch(launcher.program)
        process = StandbyProcess(self.sandbox, launcher.build, self.job.environment, self.memory_limit, variables)
        self._standing_by[launcher.build, launcher.program] = process

    def stop_looking_ahead(self) -> None:
        self.upcoming = ()
        while self._standing_by:
            self._standing_by.popitem()[1].close()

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


def _abridged(text: str) -> str:
    half = LOG_CHARACTERS // 2
    return text if len(text) <= LOG_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"


@dataclass(frozen=True)
class Launcher:
    context: JobContext
    build: Build
    program: str
    device: Device
    label: str
    """Names the trials in progress lines and logs."""
    probe: Probe | None = field(default=None, kw_only=True)
    """Runs the program under this part of the runner's own probe, in place of the job's script."""

    def run(self, purpose: str, *flags: object, seconds: float, files: Mapping[str, bytes] | None = None) -> Trial:
        context, script = self.context, self.context.job.script
        context.progress(f"{self.label}: {purpose}")
        if self.probe:
            script = write_script(self.probe, settings_in(script))
        inputs = {SCRIPT_FILE: script.encode(), "given.py": self.program.encode(), **(files or {})}
        arguments = ["--device", self.device, *map(str, flags)]
        with closing(context.process_for(self)) as process:
            context.start_one_ahead()
            folder = process.folder
            own_flags = ["--journal", str(folder), "--program", "given.py"]
            ended = process.run(inputs, own_flags + arguments, seconds + START_UP_SECONDS)
            events = read_events(read_untrusted(folder / EVENTS_FILE, JOURNAL_BYTES), checked)
            samples = read_untrusted(folder / SAMPLES_FILE, SAMPLES_BYTES)
            stack = read_untrusted(folder / STACK_FILE, JOURNAL_BYTES).decode(errors="replace")
            calls = read_untrusted(folder / CALLS_FILE, CALLS_BYTES)
            under_way = read_untrusted(folder / UNDER_WAY_FILE, CALLS_BYTES)
            reference = read_untrusted(folder / REFERENCE_FILE, 200).decode(errors="replace").strip("\0 \n")
        context.record(self.label, arguments, ended, stack)
        return Trial(self.device, ended, events, samples, stack, reference, calls=calls, calls_under_way=under_way)

    def once(self, purpose: str, run: Callable[[], Trial]) -> Trial:
        """For a question that has one answer, however often this build and program are judged."""
        key = (self.build, self.program, self.device, self.probe, purpose)
        if key not in self.context.remembered:
            self.context.remembered[key] = run()
        return self.context.remembered[key]
