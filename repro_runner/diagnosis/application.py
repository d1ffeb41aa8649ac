"""The application's process: starting it, giving orders to the probe in it, reading what that wrote, and ending it."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from repro_runner.diagnosis.command import PythonCommand
from repro_runner.probe.application.start import run_application
from repro_runner.probe.journal import EVENTS_FILE, SAMPLES_FILE
from repro_runner.probe.standby import START_FILE, starting_files
from repro_runner.records.base import Device

POLL_SECONDS = 0.05
CLEAN_UP_SECONDS = 30  # its `finally` blocks may save a checkpoint
TERMINATING_SECONDS = 3
ANSWER_SECONDS = 60  # beyond an experiment's own time, for weighing, and for reading native stacks
START = """\
import pathlib, sys

sys.path.insert(0, {folder!a})
from {module} import run_application

run_application(pathlib.Path({folder!a}), {settings!a})
"""


class Application:
    """Starts at once, in the current folder. The probe's files go into `folder`."""

    def __init__(
        self, command: PythonCommand, device: Device, folder: Path, environment: Mapping[str, str], stdout: int | None
    ) -> None:
        self.folder, self.stage = folder.resolve(), 0
        its_end, self._orders = os.pipe()
        settings = {"form": command.form, "target": command.target, "arguments": command.arguments}
        start = START.format(
            folder=str(self.folder),
            module=run_application.__module__,
            settings={**settings, "device": device, "orders": its_end},
        )
        for name, content in {**starting_files(), START_FILE: start.encode()}.items():
            (self.folder / name).write_bytes(content)
        for name in (EVENTS_FILE, SAMPLES_FILE):
            (self.folder / name).touch()
        # In a session of its own, it gets a Ctrl-C only from us, and its workers can be ended with it.
        self._process = subprocess.Popen(
            [command.python, *command.flags, self.folder / START_FILE],
            stdout=stdout,
            env={**os.environ, **environment},
            pass_fds=[its_end],
            start_new_session=True,
        )
        os.close(its_end)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def error(self) -> str:
        """Says how it or one of its threads has failed, if it has."""
        failed, status = self.event("failed"), self._process.poll()
        if failed:
            return str(failed["error"])
        if status and status < 0:
            return signal.strsignal(-status) or f"signal {-status}"
        return f"exit status {status}" if status else ""

    def samples(self) -> bytes:
        return (self.folder / SAMPLES_FILE).read_bytes()

    def event(self, name: str, **having: object) -> dict[str, Any] | None:
        *whole_lines, _ = (self.folder / EVENTS_FILE).read_bytes().split(b"\n")
        for event in map(json.loads, whole_lines):
            if event["event"] == name and having.items() <= event.items():
                return dict(event)
        return None

    def order(self, experiment: str | None, **settings: Any) -> dict[str, Any] | None:
        """Begins a new stage. Returns the experiment's facts, or None if it could not be made.

        An experiment leaves the application paused. With none, it goes on as it is.
        """
        self.stage += 1
        with suppress(BrokenPipeError):
            order = {"stage": self.stage, "experiment": experiment, **settings}
            os.write(self._orders, json.dumps(order).encode() + b"\n")
        deadline = time.monotonic() + settings.get("seconds", 0) + ANSWER_SECONDS
        while self.is_running and time.monotonic() < deadline and not self.event("answer", stage=self.stage):
            time.sleep(POLL_SECONDS)
        answer = self.event("answer", stage=self.stage)
        return answer["facts"] if answer else None

    def end(self) -> None:
        """Has the probe end it cleanly, and then ends whatever is left of it and its workers."""
        os.close(self._orders)
        try:
            self._wait(CLEAN_UP_SECONDS)
        finally:
            self._signal(signal.SIGTERM)
            self._wait(TERMINATING_SECONDS)
            self._signal(signal.SIGKILL)
            self._process.wait()

    def _wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(self._process.pid, number)
