"""A folder of environments that many processes share. Each is whole or absent, and stays while it is in use."""

import fcntl
import functools
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

SIZE_FILE = "size"  # its time of change is the environment's last use
UNFINISHED = "~"  # KEY~RANDOM is being made or removed


class EnvironmentCache:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._locks = folder.with_name(f"{folder.name}-locks")
        self._limit_bytes = limit_bytes

    def path(self, key: str) -> Path:
        return self._folder / key

    def recent(self) -> list[str]:
        """The keys, the most recently used first."""
        return [key for _, key, _ in self._entries()]

    @contextmanager
    def hold(self, key: str) -> Iterator[None]:
        """Keeps the environment from being evicted, whether or not it exists yet."""
        with self._flock(key, fcntl.LOCK_SH):
            with suppress(FileNotFoundError):
                os.utime(self.path(key) / SIZE_FILE)
            yield

    def has(self, key: str) -> bool:
        """An environment whose base Python was uninstalled does not count."""
        return (self.path(key) / SIZE_FILE).exists() and (self.path(key) / "bin" / "python").exists()

    def make(self, key: str, fill: Callable[[Path], None]) -> None:
        """Call it while holding the key. Of several callers one fills, and the others wait for it."""
        with FileLock(self._locks / f"{key}.making"):
            if self.has(key):
                return
            self._remove(key)
            for leftover in self._folder.glob(f"{key}{UNFINISHED}*"):
                _remove_tree(leftover)
            self._folder.mkdir(exist_ok=True)
            unfinished = self._unfinished_path(key)
            try:
                fill(unfinished)
                (unfinished / SIZE_FILE).write_text(str(_size(unfinished)))
                unfinished.rename(self.path(key))
            finally:
                _remove_tree(unfinished)

    def take_over(self, former: "EnvironmentCache") -> None:
        """Moves the other's environments here, in their order of use. One in use there is left for the next call."""
        for key in reversed(former.recent()):
            with suppress(OSError), former._alone(key), self.hold(key):
                self.make(key, functools.partial(_move, former.path(key)))
                former._remove(key)
        former.evict()

    def evict(self) -> bool:
        """Removes what killed runs left, and the least recently used beyond the limit. True if any of those went."""
        for leftover in self._folder.glob(f"*{UNFINISHED}*"):
            with suppress(BlockingIOError), self._alone(leftover.name.partition(UNFINISHED)[0]):
                _remove_tree(leftover)
        entries = self._entries()
        total = before = sum(size for _, _, size in entries)
        for _, key, size in reversed(entries):
            if total > self._limit_bytes:
                with suppress(BlockingIOError), self._alone(key):
                    self._remove(key)
                    total -= size
        return total < before

    def _entries(self) -> list[tuple[int, str, int]]:
        entries = []
        for file in self._folder.glob(f"*/{SIZE_FILE}"):
            with suppress(OSError, ValueError):
                if UNFINISHED not in file.parent.name:
                    entries.append((file.stat().st_mtime_ns, file.parent.name, int(file.read_text())))
        return sorted(entries, reverse=True)

    def _remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            _remove_tree(self.path(key).rename(self._unfinished_path(key)))

    def _unfinished_path(self, key: str) -> Path:
        return self.path(f"{key}{UNFINISHED}{uuid.uuid4().hex[:8]}")

    def _alone(self, key: str) -> AbstractContextManager[None]:
        return self._flock(key, fcntl.LOCK_EX | fcntl.LOCK_NB)

    @contextmanager
    def _flock(self, key: str, mode: int) -> Iterator[None]:
        """filelock's locks are exclusive, and many jobs may use one build at once."""
        self._locks.mkdir(parents=True, exist_ok=True)
        with (self._locks / f"{key}.using").open("a") as file:
            fcntl.flock(file, mode)
            yield


def _move(source: Path, target: Path) -> None:
    """To another disk it only copies, so that a failure halfway loses nothing."""
    try:
        source.rename(target)
    except OSError:
        shutil.copytree(source, target, symlinks=True)


def _size(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)


def _remove_tree(folder: Path) -> None:
    """The bytecode compilers of an interrupted uv go on writing for a moment."""
    for _ in range(10):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.2)
