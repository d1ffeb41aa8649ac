"""The one least-recently-used cache, for builds, wheels, artifacts and models. Many processes may share its folder."""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from repro_runner.errors import BuildUnavailable

SIZE_FILE = "size"  # in an entry that is a folder, written last
UNFINISHED = "~"  # KEY~RANDOM is being made or removed


class _Entry(NamedTuple):
    used_at: float
    key: str
    size: int


class Cache:
    """An entry is a file or a folder. It is whole or absent, and stays while it is held.

    An entry's time of change is its last use. `is_sound` may find further damage in one that has lost nothing.
    """

    def __init__(self, folder: Path, limit_bytes: int, is_sound: Callable[[Path], bool] = lambda entry: True) -> None:
        self.folder = folder
        self._locks = folder.with_name(f"{folder.name}-locks")
        self._limit_bytes = limit_bytes
        self._is_sound = is_sound

    def path(self, key: str) -> Path:
        return self.folder / key

    def recent(self) -> list[str]:
        """Returns the keys, the most recently used first."""
        return [entry.key for entry in reversed(self._entries())]

    def has(self, key: str) -> bool:
        """Tells whether the entry can be used. One that has lost files, as to a cleaner of caches, cannot."""
        entry = self.path(key)
        try:
            if entry.is_dir() and _size_on_disk(entry) < int((entry / SIZE_FILE).read_text()):
                return False
            return entry.exists() and self._is_sound(entry)
        except (OSError, ValueError):
            return False

    def touch(self, key: str) -> None:
        """Counts the entry as just used."""
        now = time.time_ns()
        with suppress(FileNotFoundError):
            os.utime(self.path(key), ns=(now, now))

    @contextmanager
    def hold(self, key: str) -> Iterator[None]:
        """Keeps the entry from being evicted, whether or not it exists yet."""
        with self._lock(f"{key}.using", fcntl.LOCK_SH):
            self.touch(key)
            yield

    def make(self, key: str, fill: Callable[[Path], object]) -> None:
        """Makes the entry unless it is there. Of several callers one fills it, and the others wait."""
        with self._lock(f"{key}.making", fcntl.LOCK_EX):
            if self.has(key):
                return
            self.remove(key)
            for leftover in self.folder.glob(f"{key}{UNFINISHED}*"):  # `evict` spares them, since the key is held
                _delete(leftover)
            with self.filling(key) as unfinished:
                fill(unfinished)

    @contextmanager
    def filling(self, key: str) -> Iterator[Path]:
        """Yields a path at which to make a file or a folder. It becomes the entry if the block ends without error."""
        self.folder.mkdir(parents=True, exist_ok=True)
        unfinished = self._unfinished_path(key)
        with self.hold(key):
            try:
                yield unfinished
                if unfinished.is_dir():
                    (unfinished / SIZE_FILE).write_text(str(_size_on_disk(unfinished)))
                unfinished.replace(self.path(key))
                self.touch(key)
            finally:
                _delete(unfinished)

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            _delete(self.path(key).rename(self._unfinished_path(key)))

    def evict(self, unused_since: float = 0) -> bool:
        """Removes what killed runs left, what is unused since that time, and the least recently used beyond the limit.

        Returns whether an entry went.
        """
        for leftover in self.folder.glob(f"*{UNFINISHED}*"):
            with suppress(BlockingIOError), self._alone(leftover.name.partition(UNFINISHED)[0]):
                _delete(leftover)
        entries = self._entries()
        total = before = sum(entry.size for entry in entries)
        for entry in entries:
            if total > self._limit_bytes or entry.used_at < unused_since:
                with suppress(BlockingIOError), self._alone(entry.key):
                    self.remove(entry.key)
                    total -= entry.size
        return total < before

    def _entries(self) -> list[_Entry]:
        """Returns them with the least recently used first."""
        entries = []
        for path in self.folder.glob("[!.]*"):
            if UNFINISHED not in path.name:
                with suppress(OSError):  # another process has just removed it
                    entries.append(_Entry(path.stat().st_mtime, path.name, size_of(path)))
        return sorted(entries)

    def _unfinished_path(self, key: str) -> Path:
        return self.path(f"{key}{UNFINISHED}{uuid.uuid4().hex[:8]}")

    def _alone(self, key: str) -> AbstractContextManager[None]:
        return self._lock(f"{key}.using", fcntl.LOCK_EX | fcntl.LOCK_NB)

    @contextmanager
    def _lock(self, name: str, mode: int) -> Iterator[None]:
        self._locks.mkdir(parents=True, exist_ok=True)
        with (self._locks / name).open("a") as file:
            fcntl.flock(file, mode)
            yield


def gigabytes(variable: str, default: float) -> int:
    """Reads a size limit from the environment, and returns it in bytes."""
    try:
        return int(float(os.environ.get(variable) or default) * 10**9)
    except (ValueError, OverflowError):
        raise BuildUnavailable(f"{variable} must be a number of gigabytes") from None


def size_of(entry: Path) -> int:
    with suppress(OSError, ValueError):
        return int((entry / SIZE_FILE).read_text())
    return _size_on_disk(entry)


def _size_on_disk(path: Path) -> int:
    """Adds up its files, less the note of their size."""
    if not path.is_dir():
        return path.stat().st_size
    total, folders = 0, [str(path)]
    note = str(path / SIZE_FILE)
    while folders:
        with os.scandir(folders.pop()) as children:
            for child in children:
                if child.is_dir(follow_symlinks=False):
                    folders.append(child.path)
                elif child.path != note:
                    total += child.stat(follow_symlinks=False).st_size
    return total


def _delete(path: Path) -> None:
    """Tries for two seconds, since the bytecode compilers of an interrupted uv go on writing for a moment."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for _ in range(10):
        shutil.rmtree(path, ignore_errors=True)
        if not path.exists():
            return
        time.sleep(0.2)
