"""Leases: one instance at a time works on a row, and one that lost its lease can write nothing more."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import Select, update
from sqlalchemy.orm import Session

from triagebot.errors import TriageError
from triagebot.store.database import Database, lock_issue
from triagebot.store.tables import Work

Row = TypeVar("Row", bound=Work)


class LeaseLost(TriageError):
    """The row was taken over or cancelled during the step."""


@dataclass(frozen=True)
class Lease(Generic[Row]):
    database: Database
    row: Row
    """A copy from the moment of the claim."""
    seconds: float

    @contextmanager
    def commit(self) -> Iterator[tuple[Session, Row]]:
        """A transaction that happens only if the lease still holds, with the row as it is now."""
        with self.database.write() as session:
            if issue_id := getattr(self.row, "issue_id", None):
                lock_issue(session, issue_id)
            if not self._update(session, lease_until=time.time() + self.seconds):
                raise LeaseLost(f"{self.row.__tablename__} {self.row.id} is no longer ours")
            yield session, session.get_one(type(self.row), self.row.id)

    def renew(self) -> None:
        with self.database.write() as session:
            self._update(session, lease_until=time.time() + self.seconds)

    def release(self, *, delay: float = 0, attempts: int = 0) -> None:
        with self.database.write() as session:
            self._update(session, lease=None, lease_until=0, due_at=time.time() + delay, attempts=attempts)

    def _update(self, session: Session, **values: object) -> bool:
        table = type(self.row)
        statement = update(table).where(table.id == self.row.id, table.lease == self.row.lease).values(**values)
        return session.connection().execute(statement).rowcount == 1


def claim(database: Database, table: type[Row], ready: Select[int], owner: str, seconds: float) -> Lease[Row] | None:
    """Leases the first due row among those whose ids `ready` selects."""
    while True:
        now = time.time()
        free = (table.due_at <= now) & (table.lease_until <= now)
        with database.read() as session:
            id = session.scalar(ready.where(free).limit(1))
        if id is None:
            return None
        lease = f"{owner}:{secrets.token_hex(6)}"
        take = update(table).where(table.id == id, free)
        take = take.values(lease=lease, lease_until=now + seconds, attempts=table.attempts + 1)
        with database.write() as session:
            if session.connection().execute(take).rowcount == 0:
                continue
            # Another instance may have finished the row between the two statements above.
            if session.scalar(ready.where(table.id == id)) is not None:
                return Lease(database, session.get_one(table, id), seconds)
            session.rollback()


def free_leases(database: Database, owner: str) -> None:
    """For an owner that is known to be dead, so that its rows need not wait for their leases to end."""
    for table in Work.__subclasses__():
        with database.write() as session:
            held = table.lease.startswith(f"{owner}:", autoescape=True)
            session.execute(update(table).where(held).values(lease=None, lease_until=0))
