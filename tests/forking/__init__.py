"""Trials that are forked from a process which has imported their build's torch, with no sandbox around them.

The probe, the program, the watchdog and the judge are the real ones. Starting Python and importing torch are most of
what a test's trial costs, and this pays for them once for each build. The toy torch imports at once, so all toy builds
share one process, which has imported only the probe.
"""

import os
import socket
import subprocess
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from repro_runner.launcher import JobContext
from repro_runner.probe.standby import starting_files
from repro_runner.processes import TrialProcess
from repro_runner.sandbox import Command, scratch_folder
from repro_runner.sandbox.base import KEEPER, Unconfined, _environment

SERVER = Path(__file__).with_name("server.py")


class ForkServer(Unconfined):
    """Runs trials one after another. Its process takes the place of each trial's keeper."""

    def __init__(self, held, python, variables):
        folder = held.enter_context(scratch_folder())
        for name, content in {**starting_files(), KEEPER.name: SERVER.read_bytes()}.items():
            (folder / name).write_bytes(content)
        (folder / "tmp").mkdir()
        self.environment = variables
        self._requests, theirs = socket.socketpair()
        # Under the keeper's name, `doctor` in another test takes its trials for supervised ones.
        argv = [str(python), "-u", KEEPER.name, str(theirs.fileno()), *_coverage_arguments()]
        with theirs:
            self._process = subprocess.Popen(
                argv,
                cwd=folder,
                env=_environment(Command(argv, folder, (), variables, 0, 0)),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # Python sets its streams up for their kind, and a trial's are pipes
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
            )
        held.enter_context(self._process)
        held.enter_context(self._requests)  # the server ends when this is closed

    @property
    def has_ended(self):
        return self._process.poll() is not None

    def _start_keeper(self, command, channel):
        (stdout, to_stdout), (stderr, to_stderr) = os.pipe(), os.pipe()
        socket.send_fds(self._requests, [bytes(command.folder)], [channel, to_stdout, to_stderr])
        os.close(to_stdout)
        os.close(to_stderr)
        streams = {"stdout": os.fdopen(stdout, "rb"), "stderr": os.fdopen(stderr, "rb")}
        return SimpleNamespace(pid=self._process.pid, kill=lambda: None, wait=lambda: None, **streams)


def _coverage_arguments():
    """Under `--cov`, returns the folder that holds coverage.py, and its settings for subprocesses."""
    if "COVERAGE_PROCESS_CONFIG" not in os.environ:
        return []
    import coverage

    return [str(Path(coverage.__file__).parents[1]), os.environ["COVERAGE_PROCESS_CONFIG"]]


class ToyServers:
    """Lasts for many tests. It has a server for each set of variables, on a Python that has no torch."""

    def __init__(self, held, folder):
        venv.create(folder, symlinks=True)
        self._held, self._python, self._servers = held, folder / "bin" / "python", {}

    def server_with(self, variables):
        key = tuple(sorted(variables.items()))
        if key not in self._servers or self._servers[key].has_ended:
            self._servers[key] = ForkServer(self._held, self._python, variables)
        return self._servers[key]


def is_a_toy(build):
    installed = {path.name for path in Path(build.python).parents[1].glob("lib/*/site-packages/*")}
    return installed - {"__pycache__"} == {"torch.py"}


@contextmanager
def forking_trials(monkeypatch, toy_servers):
    """Makes every job in this process fork its trials."""
    servers = {}

    def process_for(context, launcher):
        build, variables = context._start_up_of(launcher)
        key = (context.sandbox, build, variables)  # a sandbox serves one job, and a build may change before the next
        if key not in servers:
            variables = {**context.job.environment, **dict(build.variables + variables)}
            if is_a_toy(build):
                servers[key] = toy_servers.server_with(variables)
            else:
                servers[key] = ForkServer(held, build.python, variables)
        return TrialProcess(servers[key], build, context.job.environment, context.memory_limit)

    with ExitStack() as held:
        monkeypatch.setattr(JobContext, "_process_for", process_for)
        monkeypatch.setattr(JobContext, "_start_one_ahead", lambda context: None)
        monkeypatch.setattr("repro_runner.build_provider.self_test", lambda *arguments: None)
        yield
