"""Tells when a running program has passed one of its limits."""

import os
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from repro_runner.records.repro import Limit
from repro_runner.sandbox.command import Command, Deadline
from repro_runner.sandbox.family import Family

# Memory fills at a few GB/s, so a program overshoots its limit by some 100 MB between two checks.
CHECK_SECONDS = 0.05
DISK_CHECK_SECONDS = 0.25
# A folder of many files is slow to measure; the pause grows so that measuring takes this share of the time at most.
DISK_CHECK_SHARE = 0.05
RESERVE_BYTES = 2**30  # what the machine needs to stay usable
SMALLEST_FILE_BYTES = 4096  # an empty file costs an inode


class Watchdog:
    def __init__(self, command: Command, family: Family, private_mounts: Sequence[str]) -> None:
        self._command = command
        self._family = family
        self._private_mounts = private_mounts
        self._free_at_start = self._free_bytes()
        now = time.monotonic()
        self._deadline = command.deadline or Deadline(now + command.seconds)
        self._next_check = now + CHECK_SECONDS
        self._next_disk_check = now + DISK_CHECK_SECONDS

    def seconds_to_next_check(self) -> float:
        return max(0, min(self._next_check, self._deadline.at) - time.monotonic())

    def passed_limit(self) -> Limit | None:
        now = time.monotonic()
        if now >= self._deadline.at:
            return "time"
        if now < self._next_check:
            return None
        self._next_check = now + CHECK_SECONDS
        self._family.refresh()
        if len(self._family.members) > self._command.processes:
            return "processes"
        if self._family.memory_exceeds(self._command.memory_bytes):
            return "memory"
        return "disk" if now >= self._next_disk_check and self.disk_is_exceeded() else None

    def disk_is_exceeded(self) -> bool:
        began = time.monotonic()
        self._family.refresh()
        room = self._command.disk_bytes - self._mounted_bytes() - self._deleted_bytes()
        exceeded = _holds_more_than(self._command.folder, room) or self._is_filling_the_disk()
        self._next_disk_check = began + max(DISK_CHECK_SECONDS, (time.monotonic() - began) / DISK_CHECK_SHARE)
        return exceeded

    def _is_filling_the_disk(self) -> bool:
        """Covers what cannot be measured, such as Metal's shared folders. Others write too, hence the reserve."""
        free = self._free_bytes()
        return free < RESERVE_BYTES and self._free_at_start - free > self._command.disk_bytes

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._command.folder.parent).free

    def _mounted_bytes(self) -> int:
        for pid in self._family.members:
            with suppress(OSError):
                mounts = [os.statvfs(f"/proc/{pid}/root{mount}") for mount in self._private_mounts]
                return sum(
                    (mount.f_blocks - mount.f_bfree) * mount.f_frsize
                    + (mount.f_files - mount.f_ffree) * SMALLEST_FILE_BYTES
                    for mount in mounts
                )
        return 0

    def _deleted_bytes(self) -> int:
        """Files that are open but have no name, which only Linux lists."""
        files = (file for pid in self._family.members for file in _open_files(pid))
        nameless = {
            (file.st_dev, file.st_ino): file.st_blocks * 512
            for file in files
            if stat.S_ISREG(file.st_mode) and file.st_nlink == 0
        }
        return sum(nameless.values())


def _open_files(pid: int) -> Iterator[os.stat_result]:
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                yield entry.stat()


def _holds_more_than(folder: Path, room: int) -> bool:
    pending = [str(folder)]
    while pending and room >= 0:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        room -= max(entry.stat(follow_symlinks=False).st_blocks * 512, SMALLEST_FILE_BYTES)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True  # locked, or nested too deep to measure: it could hide any amount
    return room < 0
