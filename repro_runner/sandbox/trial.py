"""One supervised process: its output, its limits and its end."""

import marshal
import os
import re
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from repro_runner.errors import SandboxUnavailable
from repro_runner.records.repro import Exit, Limit
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.family import Family
from repro_runner.sandbox.keeper import STARTED
from repro_runner.sandbox.watchdog import Watchdog

READ_BYTES = 2**16
# A program that prints on each iteration would wake us as often. After a short read we let its lines gather.
SHORT_READ_BYTES = 2048
GATHER_SECONDS = 0.002
START_SECONDS = 60  # a sandbox starts in milliseconds, so this only ends one that never will


class Output:
    """Keeps the start and the end of a stream of any length."""

    def __init__(self, limit: int) -> None:
        self._half = max(1, limit // 2)
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 4 * self._half:  # trimming copies, so it waits for a good amount
            self._trim()

    def text(self) -> str:
        self._trim()
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")

    def _trim(self) -> None:
        excess = max(0, len(self._kept) - 2 * self._half)
        del self._kept[self._half : self._half + excess]
        self._dropped += excess


class SupervisedProcess:
    """The runner's side of one keeper."""

    def __init__(self, process: subprocess.Popen[bytes], channel: socket.socket, family: Family, command: Command):
        assert process.stdout and process.stderr
        self._process = process
        self._channel = channel
        self._family = family
        self._command = command
        self._began = time.monotonic()
        self._stdout, self._stderr = Output(command.output_bytes), Output(command.output_bytes)
        self._pipes = {process.stdout.fileno(): self._stdout, process.stderr.fileno(): self._stderr}
        for pipe in self._pipes:
            os.set_blocking(pipe, False)

    def supervise(self, request: object, private_mounts: Sequence[str]) -> Exit:
        try:
            started = self._start(request)
            code, limit = self._watch(private_mounts) if started else (None, None)
            seconds = time.monotonic() - self._began
        finally:
            self._end()
        self._drain()
        if not started:
            raise SandboxUnavailable(f"the sandbox did not start: {last_line(self._stderr.text())}")
        code = -signal.SIGKILL if code is None else code
        exit_code, signal_name = (code, None) if code >= 0 else (None, _signal_name(-code))
        return Exit(exit_code, signal_name, limit, self._stdout.text(), self._stderr.text(), seconds)

    def _start(self, request: object) -> bool:
        self._channel.settimeout(START_SECONDS)
        try:
            self._channel.sendall(marshal.dumps(request))  # type: ignore[arg-type]
            return self._channel.recv(len(STARTED)) == STARTED
        except OSError:
            return False

    def _watch(self, private_mounts: Sequence[str]) -> tuple[int | None, Limit | None]:
        watchdog = Watchdog(self._command, self._family, private_mounts)
        with selectors.DefaultSelector() as selector:
            for descriptor in (*self._pipes, self._channel.fileno()):
                selector.register(descriptor, selectors.EVENT_READ)
            while (limit := watchdog.passed_limit()) is None:
                ready = {key.fd for key, _ in selector.select(watchdog.seconds_to_next_check())}
                if self._channel.fileno() in ready:
                    return self._exit_code(), "disk" if watchdog.disk_is_exceeded() else None
                sizes = {pipe: self._read(pipe) for pipe in ready}
                for closed in (pipe for pipe, size in sizes.items() if size == 0):
                    selector.unregister(closed)
                if 0 < sum(sizes.values()) < SHORT_READ_BYTES:
                    time.sleep(GATHER_SECONDS)
        return None, limit

    def _exit_code(self) -> int | None:
        """None if the keeper itself was killed."""
        with suppress(OSError):
            if said := re.fullmatch(rb"(-?\d{1,3})\n", self._channel.recv(16)):
                return int(said[1])
        return None

    def _read(self, pipe: int) -> int:
        data = os.read(pipe, READ_BYTES)
        self._pipes[pipe].add(data)
        return len(data)

    def _drain(self) -> None:
        for pipe in self._pipes:
            with suppress(BlockingIOError):
                while self._read(pipe):
                    pass

    def _end(self) -> None:
        self._family.kill()
        self._process.kill()
        self._process.wait()


def last_line(text: str) -> str:
    return (text.strip().splitlines() or ["it gave no reason"])[-1][:300]


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
