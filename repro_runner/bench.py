"""Runs trials of one program on one build."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from repro_runner.builds import Build
from repro_runner.contract import Device, Job
from repro_runner.events import read_events
from repro_runner.probe.journal import EVENTS_FILE, SAMPLES_FILE, STACK_FILE
from repro_runner.probe.plan import physical_ram
from repro_runner.sandbox import Command, Exit, Sandbox, read_untrusted, scratch_folder
from repro_runner.trial import Trial

Progress = Callable[[str], None]

START_UP_SECONDS = 60  # importing torch from a cold disk, and the program's own set-up
JOURNAL_BYTES, SAMPLES_BYTES = 2 * 2**20, 32 * 2**20
LOG_CHARACTERS = 16_000  # of each stream, so that a job's logs stay small enough to store
# The probe ends a loop at the ceiling by itself. The watchdog is for what passes it within one iteration.
WATCHDOG_HEADROOM = 1.25


@dataclass(eq=False)
class Workshop:
    """What all of a job's trials share."""

    job: Job
    sandbox: Sandbox
    progress: Progress
    logs: Path | None = None
    trial_seconds: float = 0
    _numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    @property
    def ceiling(self) -> int:
        return self.job.limits.memory_bytes or physical_ram() // 2

    def record(self, label: str, flags: list[str], ended: Exit, stack: str) -> None:
        self.trial_seconds += ended.seconds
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
class Bench:
    workshop: Workshop
    build: Build
    program: str
    device: Device
    label: str
    """Names the trials in progress lines and logs."""

    def run(self, purpose: str, *flags: object, seconds: float, files: Mapping[str, bytes] | None = None) -> Trial:
        workshop, job = self.workshop, self.workshop.job
        workshop.progress(f"{self.label}: {purpose}")
        arguments = ["--device", self.device, *map(str, flags)]
        with scratch_folder() as folder:
            inputs = {"repro.py": job.script.encode(), "given.py": self.program.encode(), **(files or {})}
            for name, content in inputs.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            # Without -u, what a C library prints just before it aborts stays in its buffer.
            argv = [str(self.build.python), "-u", "repro.py", "--journal", str(folder), "--program", "given.py"]
            argv += arguments
            memory = int(max(workshop.ceiling * WATCHDOG_HEADROOM, workshop.ceiling + 2**28))
            ended = workshop.sandbox.run(
                Command(argv, folder, self.build.read_paths, job.environment, seconds + START_UP_SECONDS, memory)
            )
            events = read_events(read_untrusted(folder / EVENTS_FILE, JOURNAL_BYTES))
            samples = read_untrusted(folder / SAMPLES_FILE, SAMPLES_BYTES)
            stack = read_untrusted(folder / STACK_FILE, JOURNAL_BYTES).decode(errors="replace")
        workshop.record(self.label, arguments, ended, stack)
        return Trial(self.device, ended, events, samples, stack)
