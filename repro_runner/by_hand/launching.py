"""Trials by hand. Each has a fresh process, as on a runner, so that a crash or a hang can be judged too."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Iterable

from repro_runner.by_hand.watching import OUTPUT_FILES, TrialView, tell
from repro_runner.judge.events import from_fields
from repro_runner.judge.launching import START_UP_SECONDS, Launcher, TrialContext, TrialRequest
from repro_runner.judge.trial import Trial
from repro_runner.probe.standby import START_FILE, starting_files
from repro_runner.probe.watcher import Probe
from repro_runner.records.repro import Exit, StandaloneJob

LOOK_SECONDS = 0.05
KEPT_OUTPUT_BYTES = 2**19  # from the start of each stream, and again from its end


class LocalContext(TrialContext):
    """Runs trials with no sandbox, in the person's own folder and environment.

    The first trial is the run that the person asked for, so it has no time limit if `waits_for_the_first`.
    """

    def __init__(self, job: StandaloneJob, watcher: Probe, waits_for_the_first: bool) -> None:
        super().__init__(job)
        self._watcher, self._waits_for_the_first = watcher, waits_for_the_first
        self.trials: list[Trial] = []

    def run(self, request: TrialRequest) -> Trial:
        is_first = not self.trials
        limit = math.inf if is_first and self._waits_for_the_first else request.seconds + START_UP_SECONDS
        beside_the_script = Path(sys.argv[0]).resolve().parent
        inputs = request.inputs(request.launcher.probe or self._watcher, [beside_the_script])
        tell(request.purpose)
        with tempfile.TemporaryDirectory() as folder_name:
            folder = Path(folder_name)
            for name, content in {**starting_files(), **inputs}.items():
                (folder / name).write_bytes(content)
            ended = _run_process([sys.executable, "-u", str(folder / START_FILE)], folder, limit, is_first)
            self.trials.append(request.outputs(ended, partial(_read, folder), from_fields))
        return self.trials[-1]

    def expect(self, launchers: Iterable[Launcher]) -> None:
        """Starts nothing ahead."""

    def stop_looking_ahead(self) -> None:
        """Has nothing to end."""


def _read(folder: Path, name: str, limit: int) -> bytes:
    if not (folder / name).exists():
        return b""
    with (folder / name).open("rb") as file:
        return file.read(limit)


def _run_process(command: list[str], folder: Path, seconds: float, is_first: bool) -> Exit:
    """Runs it with its output in files, since a worker that outlives it would hold a pipe open."""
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
    stdout_text, stderr_text = map(_start_and_end_of, paths)
    return Exit(code, signal_name, "time" if is_late else None, stdout_text, stderr_text, time.monotonic() - started)


def _start_and_end_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(KEPT_OUTPUT_BYTES)
        left_out = max(path.stat().st_size - 2 * KEPT_OUTPUT_BYTES, 0)
        file.seek(left_out, os.SEEK_CUR)
        gap = f"\n[{left_out} bytes left out]\n".encode() if left_out else b""
        return (start + gap + file.read(KEPT_OUTPUT_BYTES)).decode(errors="replace")
