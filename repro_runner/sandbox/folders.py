"""Which paths a stranger's program has to be shown, and the handling of what it left on the disk."""

import itertools
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SCRATCH_PREFIX = "repro-trial-"
MAX_LINKS = 40  # as in the kernel


@dataclass(frozen=True)
class VisiblePaths:
    targets: list[Path]
    """Real files and folders, none inside another."""
    links: list[Path]
    """The symbolic links on the way to them that lie outside all of them."""


def view_of(paths: Iterable[Path]) -> VisiblePaths:
    """Returns what must be visible for each path to lead, inside a sandbox, where it leads outside."""
    existing = [path.absolute() for path in dict.fromkeys(paths) if path.exists()]
    real = {path.resolve() for path in existing}
    links = {link for path in existing for link in _links_on_the_way(path)}
    return VisiblePaths(
        targets=sorted(path for path in real if real.isdisjoint(path.parents)),
        links=sorted(link for link in links if real.isdisjoint(link.parents)),
    )


def _links_on_the_way(path: Path) -> list[Path]:
    links: list[Path] = []
    here, pending = Path("/"), list(reversed(path.parts))
    while pending and len(links) < MAX_LINKS:
        part = pending.pop()
        step = here.parent if part == ".." else here / part
        if step.is_symlink():
            links.append(step)
            pending.extend(reversed(step.readlink().parts))
        else:
            here = step
    return links


def read_untrusted(path: Path, limit: int) -> bytes:
    """At most `limit` bytes of a regular file, and nothing of a link, a FIFO, a device or a missing file.

    Only the last part of the path is distrusted, so keep such files directly in the trial's folder.
    """
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return b""
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    with os.fdopen(descriptor, "rb") as file:
        return file.read(min(limit, os.fstat(descriptor).st_size))


def scratch_parent() -> Path:
    # macOS's own temporary folder is so long that a Unix socket below it would pass the limit of 104 bytes.
    return Path("/tmp" if sys.platform == "darwin" else tempfile.gettempdir()).resolve()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder that is removed afterwards, whatever was done to it."""
    folder = scratch_parent() / f"{SCRATCH_PREFIX}{secrets.token_hex(6)}"
    try:
        folder.mkdir(mode=0o700)  # mkdtemp would leave it behind if Ctrl-C came before it had returned the name
        yield folder
    finally:
        with suppress(FileNotFoundError):
            _remove(folder)


def _remove(folder: Path) -> None:
    """Moves each subfolder up before emptying it, since a tree can be too deep for recursion or for a path."""
    _unlock(folder)
    flat = Path(tempfile.mkdtemp(dir=folder))
    names, pending = itertools.count(), [folder]
    while pending:
        for entry in [entry for entry in pending.pop().iterdir() if entry != flat]:
            if _unlock(entry):
                pending.append(entry.rename(flat / str(next(names))))
            else:
                entry.unlink()
    for emptied in [*flat.iterdir(), flat, folder]:
        emptied.rmdir()


def _unlock(path: Path) -> bool:
    """Whether the path is a real folder."""
    if sys.platform == "darwin":
        with suppress(OSError):
            os.chflags(path, 0, follow_symlinks=False)
    is_folder = stat.S_ISDIR(path.lstat().st_mode)
    if is_folder:
        path.chmod(0o700)
    return is_folder
