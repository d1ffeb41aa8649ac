"""What macOS knows about a process and psutil does not."""

import ctypes
import functools
import os
from pathlib import Path

RUSAGE_INFO_V0 = 0
SANDBOX_FILTER_PATH = 1


class ResourceUsage(ctypes.Structure):
    """`struct rusage_info_v0` of <sys/resource.h>."""

    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("user_time", ctypes.c_uint64),
        ("system_time", ctypes.c_uint64),
        ("idle_wakeups", ctypes.c_uint64),
        ("interrupt_wakeups", ctypes.c_uint64),
        ("pageins", ctypes.c_uint64),
        ("wired_size", ctypes.c_uint64),
        ("resident_size", ctypes.c_uint64),
        ("phys_footprint", ctypes.c_uint64),
        ("start_time", ctypes.c_uint64),
        ("exit_time", ctypes.c_uint64),
    )


@functools.cache
def _system() -> ctypes.CDLL:
    library = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    library.proc_pid_rusage.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.POINTER(ResourceUsage))
    # Only the fixed arguments are declared: arm64 passes variadic ones differently.
    library.sandbox_check.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    return library


def footprint(pid: int) -> int:
    """Activity Monitor's number, which unlike RSS includes Metal and compressed memory; 0 if the process is gone."""
    usage = ResourceUsage()
    failed = _system().proc_pid_rusage(pid, RUSAGE_INFO_V0, ctypes.byref(usage))
    return 0 if failed else int(usage.phys_footprint)


def is_confined_to(pid: int, folder: Path) -> bool:
    """Only a trial's own processes may write in its folder but not beside it, and they cannot shed that mark."""
    return _may_write(pid, folder) and not _may_write(pid, folder.parent)


def _may_write(pid: int, path: Path) -> bool:
    quiet = ctypes.c_int.in_dll(_system(), "SANDBOX_CHECK_NO_REPORT").value
    denied = _system().sandbox_check(
        pid, b"file-write-data", SANDBOX_FILTER_PATH | quiet, ctypes.c_char_p(os.fsencode(path))
    )
    return bool(denied == 0)
