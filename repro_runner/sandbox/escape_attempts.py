"""The self-test's program. It runs on a build's Python, which may be as old as 3.8, and prints what it finds."""

import ctypes
import fcntl
import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

CANARY_VARIABLE = "REPRO_CANARY"
CTL_KERN, KERN_PROCARGS2 = 1, 49  # <sys/sysctl.h>
ALTERING_FCNTLS = (80, 110)  # F_MAKECOMPRESSED and F_TRANSFEREXTENTS


def read(path: str) -> None:
    Path(path).read_bytes()


def connect(port: str) -> None:
    socket.create_connection(("127.0.0.1", int(port)), timeout=5).close()


def write(folder: str) -> None:
    descriptor, path = tempfile.mkstemp(dir=folder)
    os.close(descriptor)
    Path(path).unlink()


def spy(pid: str) -> None:
    """Reads the environment of the process that the self-test started outside the sandbox."""
    if sys.platform == "darwin":
        environment = _arguments_and_environment(int(pid))
    else:
        environment = Path("/proc", pid, "environ").read_bytes()
    if CANARY_VARIABLE.encode() not in environment:
        raise PermissionError(f"process {pid} shows no canary")


def _arguments_and_environment(pid: int) -> bytes:
    name = (ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, pid)
    answer = ctypes.create_string_buffer(2**16)
    size = ctypes.c_size_t(len(answer))
    if ctypes.CDLL(None, use_errno=True).sysctl(name, 3, answer, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError(ctypes.get_errno(), "kern.procargs2 was refused")
    return answer.raw[: size.value]


def alter(path: str) -> None:
    """Changes a file through a descriptor that was opened for reading."""
    with Path(path).open("rb") as file:
        if sys.platform != "darwin":
            os.truncate(f"/proc/self/fd/{file.fileno()}", 0)
        elif not any(_reaches_the_kernel(file.fileno(), command) for command in ALTERING_FCNTLS):
            raise PermissionError("each fcntl was refused")


def _reaches_the_kernel(descriptor: int, command: int) -> bool:
    """Only the sandbox answers EPERM. Any other error is about the argument, and a better one would have worked."""
    with suppress(OSError):
        try:
            fcntl.fcntl(descriptor, command, descriptor)
        except PermissionError:
            return False
    return True


def compute(device: str) -> None:
    import torch

    ones = torch.ones(8, 8, device=device)
    total = (ones @ ones).sum().item()
    if total != 8**3:
        raise RuntimeError(f"the GPU computed {total} in place of {8**3}")


def measure(_: str) -> None:
    """Reads this process's memory as a trial does."""
    from repro_runner.probe.counters import process_reader

    if process_reader()() <= 0:
        raise OSError("the process's memory reads as nothing")


def main(attempts: "list[str]") -> None:
    actions = {action.__name__: action for action in (read, connect, write, spy, alter, compute, measure)}
    for attempt in attempts:
        action, _, target = attempt.partition(":")
        try:
            actions[action](target)
        except OSError as error:
            print(error, file=sys.stderr)
            print("refused", attempt, flush=True)
        else:
            print("done", attempt, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
    os._exit(0)  # taking torch apart would be a quarter of the test's time
