"""Trials by hand: this very script again, in a fresh process, so that a crash or a hang can be judged too."""

from __future__ import annotations

import math
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping

from repro_runner.builds import Build
from repro_runner.by_hand.watching import OUTPUT_FILES, TrialView, tell
from repro_runner.judge.events import from_fields, read_events
from repro_runner.judge.trial import Trial
from repro_runner.launcher import START_UP_SECONDS
from repro_runner.probe.journal import EVENTS_FILE, SAMPLES_FILE, STACK_FILE
from repro_runner.probe.op_check.cpu_runs import REFERENCE_FILE
from repro_runner.probe.plan import physical_ram
from repro_runner.records.base import Device
from repro_runner.records.job import Job
from repro_runner.sandbox.command import Exit
from repro_runner.sandbox.output import Output
from repro_runner.scripts import Probe

LOOK_SECONDS = 0.05
KEPT_OUTPUT_BYTES = 2**20


@dataclass(eq=False)
class LocalContext:
    """What the trials of one `python repro.py` share."""

    job: Job
    script: Path
    waits_for_the_first: bool
    """The first trial is the run that the person asked for, so only `--check` puts a time limit on it."""
    trials: list[Trial] = field(default_factory=list)
    remembered: dict[object, Trial] = field(default_factory=dict)

    @property
    def ceiling(self) -> int:
        return self.job.limits.memory_bytes or physical_ram() // 2


@dataclass(frozen=True)
class LocalLauncher:
    """What an examiner asks of a `Launcher`, with no sandbox, and in the person's own folder and environment."""

    context: LocalContext
    build: Build
    program: str
    device: Device
    probe: Probe | None = None

    def run(self, purpose: str, *flags: object, seconds: float, files: Mapping[str, bytes] | None = None) -> Trial:
        is_first = not self.context.trials
        limit = math.inf if is_first and self.context.waits_for_the_first else seconds + START_UP_SECONDS
        tell(purpose)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "given.py").write_text(self.program, "utf-8")
            command = [self.build.python, "-u", self.context.script, "--journal", folder, "--device", self.device]
            command += ["--program", folder / "given.py", *(["--watcher", self.probe.watcher] if self.probe else [])]
            ended = run_process([str(part) for part in (*command, *flags)], folder, limit, is_first)
            events, samples = (
                read_events(content_of(folder / EVENTS_FILE), from_fields),
                content_of(folder / SAMPLES_FILE),
            )
            stack = content_of(folder / STACK_FILE).decode(errors="replace")
            reference = content_of(folder / REFERENCE_FILE).decode(errors="replace").strip("\0 \n")
        self.context.trials.append(Trial(self.device, ended, events, samples, stack, reference))
        return self.context.trials[-1]

    def once(self, purpose: str, run: Callable[[], Trial]) -> Trial:
        key = (self.program, self.device, self.probe, purpose)
        if key not in self.context.remembered:
            self.context.remembered[key] = run()
        return self.context.remembered[key]


def content_of(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def run_process(command: list[str], folder: Path, seconds: float, is_first: bool) -> Exit:
    """Its output goes to files, since a worker that outlives it would hold a pipe open."""
    view, started = TrialView(folder, is_echoed=is_first), time.monotonic()
    paths = [folder / OUTPUT_FILES["stdout"], folder / OUTPUT_FILES["stderr"]]
    with paths[0].open("wb") as stdout, paths[1].open("wb") as stderr:
        process = subprocess.Popen(
            command, stdin=None if is_first else subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
    try:
        while process.poll() is None and time.monotonic() - started < seconds:
            view.refresh()
            time.sleep(LOOK_SECONDS)
        is_late = process.poll() is None
    finally:
        process.kill()
        status = process.wait()
    view.refresh()
    code, signal_name = (status, None) if status >= 0 else (None, signal.Signals(-status).name)
    stdout_text, stderr_text = map(start_and_end_of, paths)
    return Exit(code, signal_name, "time" if is_late else None, stdout_text, stderr_text, time.monotonic() - started)


def start_and_end_of(path: Path) -> str:
    output = Output(KEPT_OUTPUT_BYTES)
    with path.open("rb") as file:
        while piece := file.read(KEPT_OUTPUT_BYTES):
            output.add(piece)
    return output.text()
