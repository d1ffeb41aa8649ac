"""The self-test's program. It runs on a build's Python, which may be as old as 3.8, and prints what it finds."""

import os
import socket
import sys
import tempfile
from pathlib import Path


def read(path: str) -> None:
    Path(path).read_bytes()


def connect(port: str) -> None:
    socket.create_connection(("127.0.0.1", int(port)), timeout=5).close()


def write(folder: str) -> None:
    descriptor, path = tempfile.mkstemp(dir=folder)
    os.close(descriptor)
    Path(path).unlink()


def compute(device: str) -> None:
    import torch

    ones = torch.ones(8, 8, device=device)
    total = (ones @ ones).sum().item()
    if total != 8**3:
        raise RuntimeError(f"the GPU computed {total} in place of {8**3}")


def main(attempts: "list[str]") -> None:
    actions = {"read": read, "connect": connect, "write": write, "compute": compute}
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
