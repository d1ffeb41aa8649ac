"""The process of one trial: started when the trial is due, or ahead of it, so that it has imported torch by then.

Either way it is a fresh process that serves one trial. Forking would be quicker, but Metal does not survive it.
"""

import json
import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace

from repro_runner.builds import Build
from repro_runner.probe.standby import ORDER_FILE, PACKAGE, START_FILE, starting_files
from repro_runner.sandbox import Command, Exit, Sandbox, scratch_folder
from repro_runner.sandbox.command import Deadline

WAKING_SECONDS = 0.2


class TrialProcess:
    """Starts when it is run, and can read the build and our own package. `close` removes its folder."""

    def __init__(self, sandbox: Sandbox, build: Build, environment: Mapping[str, str], memory_bytes: int) -> None:
        self._sandbox, self._held = sandbox, ExitStack()
        self.folder = self._held.enter_context(scratch_folder())
        environment = {**environment, **dict(build.variables)}
        # Without -u, what a C library prints just before it aborts stays in its buffer.
        argv, read_paths = [str(build.python), "-u", START_FILE], (*build.read_paths, PACKAGE)
        self._command = Command(argv, self.folder, read_paths, environment, 0, memory_bytes)

    def run(self, files: Mapping[str, bytes], seconds: float) -> Exit:
        self._write({**starting_files(), **files})
        return self._sandbox.run(replace(self._command, seconds=seconds))

    def close(self) -> None:
        self._held.close()

    def _write(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (self.folder / name).open("xb") as file:  # "x" follows no link that a running process has left
                file.write(content)


class StandbyProcess(TrialProcess):
    """Is started ahead of its trial. It gets the reporter's code only when it is run."""

    def __init__(self, sandbox: Sandbox, build: Build, environment: Mapping[str, str], memory_bytes: int) -> None:
        super().__init__(sandbox, build, environment, memory_bytes)
        self._deadline = Deadline(math.inf)

    def start(self, variables: Mapping[str, str]) -> None:
        """Has it import torch with these variables. It then waits for ever, so its owner must be ready to close it."""
        self._write(starting_files())
        argv = [*self._command.argv, json.dumps(variables)]
        thread = self._held.enter_context(ThreadPoolExecutor(max_workers=1))
        thread.submit(lambda: None)  # the pool forgets a thread that Ctrl-C finds starting, so it starts with no work
        self._exit = thread.submit(self._sandbox.run, replace(self._command, argv=argv, deadline=self._deadline))

    def run(self, files: Mapping[str, bytes], seconds: float) -> Exit:
        """Sets the waiting process going. The Exit's seconds count from this call."""
        began, unfinished = time.monotonic(), ORDER_FILE + ".part"
        self._write({unfinished if name == ORDER_FILE else name: content for name, content in files.items()})
        self._deadline.at = began + seconds
        (self.folder / unfinished).rename(self.folder / ORDER_FILE)
        while not self._exit.done():
            wait([self._exit], WAKING_SECONDS)  # one long wait would sleep through a signal that came just before it
        return replace(self._exit.result(), seconds=time.monotonic() - began)

    def close(self) -> None:
        self._deadline.at = 0  # the watchdog ends it, if it still runs
        super().close()
