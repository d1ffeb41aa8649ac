"""The processes that one program started, wherever they went."""

import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from repro_runner.probe.counters import RusageInfo

KILL_PATIENCE_SECONDS = 10  # a process that is stuck in the GPU driver cannot be killed at all
RUSAGE_INFO_V0 = 0
SANDBOX_FILTER_PATH = 1


class Family:
    """The descendants of `root`. Each process on the machine is examined once, so a refresh is cheap."""

    def __init__(self, root: int, folder: Path, strangers: Iterable[int] = ()) -> None:
        self.members: dict[int, psutil.Process] = {}
        self._root = root
        self._folder = folder
        self._strangers = {0, *strangers} - {root}

    def refresh(self) -> None:
        alive = set(psutil.pids())
        self._strangers &= alive | {0}
        self.members = {pid: member for pid, member in self.members.items() if pid in alive}
        for pid in sorted(alive - self._strangers - self.members.keys()):
            with suppress(psutil.Error):
                self._belongs(pid)

    def memory_exceeds(self, limit: int) -> bool:
        if sys.platform == "darwin":
            return sum(map(footprint, self.members)) > limit
        # Forked workers share pages, which RSS counts once for each. PSS does not, but is slow to read.
        return self._total(_resident_bytes) > limit and self._total(_proportional_bytes) > limit

    def kill(self) -> None:
        deadline = time.monotonic() + KILL_PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self.refresh()
            if not self._total(_kill):
                return
            time.sleep(0.001)

    def _total(self, measure: Callable[[psutil.Process], int]) -> int:
        total = 0
        for member in self.members.values():
            with suppress(psutil.Error):
                total += measure(member)
        return total

    def _belongs(self, pid: int) -> bool:
        if pid == self._root or pid in self.members:
            return True
        if pid in self._strangers:
            return False
        process = psutil.Process(pid)
        if self._belongs(process.ppid()) or self._is_stray(process):
            self.members[pid] = process
            return True
        self._strangers.add(pid)
        return False

    def _is_stray(self, process: psutil.Process) -> bool:
        """macOS hands orphans to launchd, so they are known by their sandbox or else by their HOME."""
        if sys.platform == "darwin":
            with suppress(psutil.Error, OSError, SystemError):  # psutil 7.2 raises the last for some processes
                if process.create_time() < self._folder.stat().st_birthtime - 1:
                    return False
                if is_confined_to(process.pid, self._folder.resolve()):
                    return True
                return process.environ().get("HOME") == str(self._folder)
        return False


def _resident_bytes(process: psutil.Process) -> int:
    return int(process.memory_info().rss)


def _proportional_bytes(process: psutil.Process) -> int:
    try:
        return int(getattr(process.memory_full_info(), "pss"))  # noqa: B009 - only Linux has the field
    except psutil.AccessDenied:
        return _resident_bytes(process)


def _kill(process: psutil.Process) -> bool:
    """Whether the process was still alive."""
    was_alive = process.status() != psutil.STATUS_ZOMBIE
    process.kill()
    return was_alive


def sweep_own_descendants(folder: str) -> None:
    """What the keeper turns into when the runner has died."""
    Family(os.getpid(), Path(folder)).kill()


@functools.cache
def _macos() -> ctypes.CDLL:
    """Loads the library that tells what macOS knows about a process and psutil does not."""
    library = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    library.proc_pid_rusage.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.POINTER(RusageInfo))
    # Only the fixed arguments are declared: arm64 passes variadic ones differently.
    library.sandbox_check.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    return library


def footprint(pid: int) -> int:
    """Activity Monitor's number, which unlike RSS includes Metal and compressed memory; 0 if the process is gone."""
    usage = RusageInfo()
    failed = _macos().proc_pid_rusage(pid, RUSAGE_INFO_V0, ctypes.byref(usage))
    return 0 if failed else int(usage.phys_footprint)


def is_confined_to(pid: int, folder: Path) -> bool:
    """Only a trial's own processes may write in its folder but not beside it, and they cannot shed that mark."""
    return _may_write(pid, folder) and not _may_write(pid, folder.parent)


def _may_write(pid: int, path: Path) -> bool:
    quiet = ctypes.c_int.in_dll(_macos(), "SANDBOX_CHECK_NO_REPORT").value
    denied = _macos().sandbox_check(
        pid, b"file-write-data", SANDBOX_FILTER_PATH | quiet, ctypes.c_char_p(os.fsencode(path))
    )
    return bool(denied == 0)
