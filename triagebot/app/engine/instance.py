"""Who this process is among those that share a database."""

import hashlib
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from triagebot.store.database import Database
from triagebot.store.leases import free_leases


def host_name(folder: Path) -> str:
    """The same across restarts, and for instances that can see each other's local jobs."""
    return f"{socket.gethostname()}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"


@contextmanager
def lease_owner(database: Database, folder: Path) -> Iterator[str]:
    """A new owner's name. Each owner locks a file while it lives, so a restart can resume a dead one's rows at once."""
    folder.mkdir(exist_ok=True)
    owner = secrets.token_hex(6)
    alive = FileLock(folder / f"{owner}.owner")
    with FileLock(folder / "starting.lock"):
        for path in folder.glob("*.owner"):
            with suppress(Timeout), FileLock(path, timeout=0):
                free_leases(database, path.stem)
                path.unlink(missing_ok=True)
        alive.acquire()
    try:
        yield owner
    finally:
        alive.release()
