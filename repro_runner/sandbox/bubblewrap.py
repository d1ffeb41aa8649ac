"""The Linux sandbox: new namespaces that hold only the system, the build and one folder."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from repro_runner.builds.interpreter import installation_paths
from repro_runner.errors import SandboxUnavailable
from repro_runner.records.repro import Exit
from repro_runner.sandbox.base import DISK_SLACK_BYTES, KEEPER, KEEPER_PYTHON, Sandbox
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.folders import view_of

SYSTEM_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),  # torch sizes its thread pool by them
)
KEEPER_INSIDE = "/run/keeper.py"
HOW_TO_INSTALL = "install it with `sudo apt-get install bubblewrap` (Fedora: `sudo dnf install bubblewrap`)"
HOW_TO_ALLOW = (
    "bubblewrap needs user namespaces: on Ubuntu run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, "
    "and start a container with `--privileged`"
)


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    private_mounts = ("/tmp", "/dev/shm")

    def __init__(self, device_files: Sequence[str] = ()) -> None:
        """`device_files` are patterns for the files of the one GPU that programs may use."""
        self._device_files = device_files
        program = shutil.which("bwrap")
        if program is None:
            raise SandboxUnavailable(f"bubblewrap is missing: {HOW_TO_INSTALL}")
        self._program = program
        try:
            self._usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout
        except OSError as error:
            raise SandboxUnavailable(f"{program} does not run ({error.strerror}): {HOW_TO_INSTALL}") from error

    def run(self, command: Command) -> Exit:
        try:
            return super().run(command)
        except SandboxUnavailable as error:
            if any(word in str(error).lower() for word in ("namespace", "permitted", "permission")):
                raise SandboxUnavailable(f"{error}; {HOW_TO_ALLOW}") from error
            raise

    def keeper_argv(self, command: Command) -> list[str]:
        # The keeper is the namespace's first process, so all others end with it. bubblewrap's own would
        # report a SIGABRT as exit code 134.
        return [
            self._program,
            *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", *self._if_known("--disable-userns")),
            *("--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "localhost"),
            *self._mounts(command),
            *("--chdir", str(command.folder), "--", str(KEEPER_PYTHON), "-I", "-S", KEEPER_INSIDE),
        ]

    def _mounts(self, command: Command) -> list[str]:
        size = self._if_known("--size", str(command.disk_bytes + DISK_SLACK_BYTES))
        mounts = ["--proc", "/proc", "--dev", "/dev"]
        for mount in self.private_mounts:
            mounts += [*size, "--tmpfs", mount]
        for path in _matching(self._device_files):
            mounts += ["--dev-bind" if path.startswith("/dev/") else "--ro-bind", path, path]
        folder = command.folder.resolve()
        keeper_paths = [KEEPER_PYTHON, *installation_paths(Path(sys.base_prefix))]
        view = view_of([*map(Path, SYSTEM_PATHS), *keeper_paths, *command.read_paths, command.folder])
        for target in view.targets:
            mounts += ["--ro-bind", str(target), str(target)] if target != folder else []
        for link in view.links:
            mounts += ["--symlink", str(link.readlink()), str(link)]
        mounts += ["--bind", str(folder), str(folder), "--ro-bind", str(KEEPER), KEEPER_INSIDE]
        return [*mounts, "--remount-ro", "/dev", "--remount-ro", "/"]

    def _if_known(self, option: str, *values: str) -> list[str]:
        """Ubuntu 22.04 has bubblewrap 0.6, which lacks some options; the watchdog's limits hold without them."""
        return [option, *values] if option in self._usage else []


def _matching(patterns: Sequence[str]) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("/").glob(pattern.lstrip("/")))
