"""Proves before each job that the sandbox holds, and that the GPU and the memory counter work inside it."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from repro_runner.builds import Build, inspect_interpreter
from repro_runner.errors import SandboxUnavailable
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.standby import PACKAGE, starting_files
from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.records.repro import Exit
from repro_runner.sandbox.base import KEEPER_PYTHON, Sandbox, Unconfined
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.folders import scratch_folder
from repro_runner.sandbox.trial import last_line

PROGRAM = Path(__file__).with_name("escape_attempts.py")
CANARY_VARIABLE = "REPRO_CANARY"  # as in PROGRAM, which is never imported since it uses torch
SECONDS = 180  # macOS verifies each library of a new build at its first import
MEMORY_BYTES = 4 * 2**30
MEASURING = "measure:process"
BREACHES = {
    "read": "a file outside it could be read",
    "connect": "a loopback listener could be reached",
    "write": "a read-only folder could be written to",
    "alter": "a read-only file could be changed",
    "spy": "another process's environment could be read",
}


def self_test(sandbox: Sandbox, builds: Sequence[Build], device: Device) -> None:
    """Raises SandboxUnavailable if the sandbox leaks, or breaks what works outside it.

    A build that fails outside the sandbox too is not the sandbox's fault, so the next is tried. A wheel that
    is not trusted takes no part: the test believes what a build prints, and may run it unconfined.
    """
    if not sandbox.confines:
        return
    if not any(_proves(sandbox, build, device) for build in builds if build.is_trusted):
        own = inspect_interpreter(Path(sys.executable))
        if not _proves(sandbox, Build("runner", own.python, None, own.read_paths), "cpu"):
            raise SandboxUnavailable("the sandbox's self-test could not run: reinstall repro-runner")


def gpu_fault(sandbox: Sandbox, build: Build, device: Device = DEFAULT_DEVICE) -> str | None:
    """Why this build cannot compute on the GPU in this sandbox; None if it can."""
    ended = _attempt(sandbox, build, [f"compute:{device}"])
    return None if f"done compute:{device}" in ended.stdout.splitlines() else _reason(ended)


def _proves(sandbox: Sandbox, build: Build, device: Device) -> bool:
    """False if the build itself is unfit for the test."""
    with scratch_folder() as outside, socket.create_server(("127.0.0.1", 0)) as listener, _bystander() as pid:
        canary, read_only = outside / "canary", outside / "read-only"
        canary.write_text("out of reach")
        read_only.write_text("shown as a build's files are")
        escapes = [f"read:{canary}", f"connect:{listener.getsockname()[1]}"]
        escapes += [f"write:{path}" for path in (*build.read_paths, PACKAGE) if path.is_dir()]
        escapes += [f"alter:{read_only}", f"spy:{pid}"]
        widened = replace(build, read_paths=(*build.read_paths, read_only))
        computing = [f"compute:{device}"] if BACKENDS[device].is_gpu else []
        ended = _attempt(sandbox, widened, [MEASURING, *escapes, *computing])
    said = ended.stdout.splitlines()
    for escape in escapes:
        if f"done {escape}" in said:
            raise _failure(sandbox, BREACHES[escape.partition(":")[0]])
    if not all(f"refused {escape}" in said for escape in escapes):
        if _attempt(Unconfined(), build, []).code == 0:
            raise _failure(sandbox, f"{build.python} runs outside it but not inside ({_reason(ended)})")
        return False
    if f"done {MEASURING}" not in said:
        raise _failure(sandbox, f"a program cannot read its own memory inside it ({_reason(ended)})")
    if computing and f"done compute:{device}" not in said:
        if gpu_fault(Unconfined(), build, device) is None:
            raise _failure(sandbox, f"the GPU works outside it but not inside ({_reason(ended)})")
        return False
    return True


@contextmanager
def _bystander() -> Iterator[int]:
    """A process of this user outside the sandbox, with a canary in its environment.

    It is a Python, because macOS hides the environment of Apple's own programs from everyone.
    """
    argv = [str(KEEPER_PYTHON), "-I", "-S", "-c", "import sys; sys.stdin.read()"]
    environment = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env={**environment, CANARY_VARIABLE: "1"}) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _attempt(sandbox: Sandbox, build: Build, attempts: list[str]) -> Exit:
    with scratch_folder() as folder:
        for name, content in {**starting_files(), PROGRAM.name: PROGRAM.read_bytes()}.items():
            (folder / name).write_bytes(content)
        argv = [str(build.python), PROGRAM.name, *attempts]
        return sandbox.run(Command(argv, folder, (PACKAGE, *build.read_paths), {}, SECONDS, MEMORY_BYTES))


def _reason(ended: Exit) -> str:
    return f"it passed its {ended.stopped_by} limit" if ended.stopped_by else last_line(ended.stderr)


def _failure(sandbox: Sandbox, what: str) -> SandboxUnavailable:
    return SandboxUnavailable(f"the {sandbox.name} sandbox failed its self-test: {what}; run `repro-runner doctor`")
