"""What every sandbox does: a clean environment, resource limits and the watchdog."""

import os
import resource
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from repro_runner.errors import SandboxUnavailable
from repro_runner.records.repro import Exit
from repro_runner.sandbox import keeper
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.family import Family
from repro_runner.sandbox.trial import SupervisedProcess

KEEPER = Path(keeper.__file__)
KEEPER_PYTHON = Path(sys.executable).resolve()
SWEEP = (
    "import sys; sys.path.insert(0, sys.argv[1]);"
    "from repro_runner.sandbox.family import sweep_own_descendants; sweep_own_descendants(sys.argv[2])"
)
# The kernel's limits lie a little beyond ours, so that the watchdog sees the excess and can name it.
DISK_SLACK_BYTES = 2**20
THREADS_PER_PROCESS = 64  # Linux counts threads as processes


class Sandbox:
    """Subclasses add the confinement."""

    name: str
    confines = True
    private_mounts: tuple[str, ...] = ()
    """File systems that only the program sees. What it writes there counts against its disk limit."""
    environment: Mapping[str, str] = {}
    """What programs need to be told in order to work under this confinement."""

    def run(self, command: Command) -> Exit:
        """Runs the command to its end or to a limit. No process that it started is left afterwards."""
        with suppress(FileExistsError):
            (command.folder / "tmp").mkdir()
        sweep = [sys.executable, "-I", "-c", SWEEP, str(KEEPER.parents[2]), str(command.folder)]
        environment = {**self.environment, **_environment(command)}
        request = (self.program_argv(command), environment, _kernel_limits(command), sweep)
        strangers = psutil.pids()
        ours, theirs = socket.socketpair()
        with theirs, ours:
            process = self._start_keeper(command, theirs.fileno())
            theirs.close()
            assert process.stdout and process.stderr
            with process.stdout, process.stderr:
                family = Family(process.pid, command.folder, strangers)
                return SupervisedProcess(process, ours, family, command).supervise(request, self.private_mounts)

    def keeper_argv(self, command: Command) -> list[str]:
        return [str(KEEPER_PYTHON), "-I", "-S", str(KEEPER)]

    def program_argv(self, command: Command) -> list[str]:
        return [*map(str, command.argv)]

    def _start_keeper(self, command: Command, channel: int) -> subprocess.Popen[bytes]:
        argv = [*self.keeper_argv(command), str(channel)]
        try:
            return subprocess.Popen(
                argv,
                cwd=command.folder,
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[channel],
                start_new_session=True,
            )
        except OSError as error:
            raise SandboxUnavailable(f"cannot start {argv[0]}: {error.strerror}") from error


class Unconfined(Sandbox):
    """For `--no-sandbox`: the limits hold, but the program can reach all that its user can."""

    name = "none"
    confines = False


def _environment(command: Command) -> dict[str, str]:
    program = Path(command.argv[0])
    own_tools = [str(program.parent)] if program.is_absolute() else []
    return {
        "PATH": os.pathsep.join([*own_tools, "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]),
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "USER": "repro",  # torch names its caches after the user, and the password file is out of reach
        "MPL_IGNORE_SYSTEM_FONTS": "1",  # with a fresh HOME, matplotlib would list them again in every trial
        **command.environment,
        "HOME": str(command.folder),
        "TMPDIR": str(command.folder / "tmp"),
    }


def _kernel_limits(command: Command) -> dict[int, int]:
    """Backstops for what can happen between two of the watchdog's checks."""
    return {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: command.disk_bytes + DISK_SLACK_BYTES,
        resource.RLIMIT_NPROC: _task_limit(command.processes),
    }


def _task_limit(processes: int) -> int:
    """The kernel counts all of the user's tasks, so the limit starts from those that exist."""
    if sys.platform == "linux":
        existing = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        return existing + max(processes, Command.processes) * THREADS_PER_PROCESS
    return len(psutil.pids()) + 2 * processes
