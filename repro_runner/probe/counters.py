"""The three memory counters. Reading them neither synchronizes nor frees anything."""

from __future__ import annotations

import ctypes
import os
import platform
from typing import Callable

from repro_runner.probe.backends import BACKENDS

COUNTER_NAMES = ("allocated", "driver", "process")


class RusageInfo(ctypes.Structure):
    """`rusage_info_v0` of macOS's <sys/resource.h>."""

    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("times_wakeups_pageins_and_wired", ctypes.c_uint64 * 6),
        ("resident_size", ctypes.c_uint64),
        ("phys_footprint", ctypes.c_uint64),
        ("start_and_exit_times", ctypes.c_uint64 * 2),
    )


def footprint_reader() -> Callable[[], int]:
    """Activity Monitor's figure. RSS would miss Metal's buffers and compressed memory."""
    pid_rusage, pid, info = ctypes.CDLL("/usr/lib/libproc.dylib").proc_pid_rusage, os.getpid(), RusageInfo()
    pointer = ctypes.byref(info)

    def read() -> int:
        if pid_rusage(pid, 0, pointer) != 0:  # without this counter, a leak outside Metal's buffers would be clear
            raise PermissionError("the process's memory footprint cannot be read")
        return int(info.phys_footprint)

    return read


def rss_reader() -> Callable[[], int]:
    statm, page = os.open("/proc/self/statm", os.O_RDONLY), os.sysconf("SC_PAGE_SIZE")
    return lambda: int(os.pread(statm, 128, 0).split()[1]) * page


def process_reader() -> Callable[[], int]:
    return footprint_reader() if platform.system() == "Darwin" else rss_reader()


def counters_reader(device: str) -> Callable[[], tuple[int, int, int]]:
    backend = BACKENDS[device]
    allocated, driver, process = backend.counter("allocated"), backend.counter("driver"), process_reader()
    return lambda: (allocated(), driver(), process())
