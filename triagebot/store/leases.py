"""Leases: one instance at a time works on a row, and one that lost its lease can write nothing more."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Generic, TypeVar

from sqlalchemy import BindParameter, Double, Select, Update, bindparam, update
from sqlalchemy.orm import Session

from triagebot.errors import TriageError
from triagebot.store.database import Database, lock_issue
from triagebot.store.tables import Work

Row = TypeVar("Row", bound=Work)
NOW: BindParameter[float] = bindparam("now", type_=Double())
"""The time of a claim, for use in its `ready`."""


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

    def release(self, *, delay: float = 0, attempts: int = 0, faults: int = 0) -> None:
        counts = {"attempts": attempts, "faults": faults}
        with self.database.write() as session:
            self._update(session, lease=None, lease_until=0, due_at=time.time() + delay, **counts)

    def _update(self, session: Session, **values: object) -> bool:
        ours = {"row_id": self.row.id, "our_lease": self.row.lease}
        return session.connection().execute(_leased(type(self.row)), ours | values).rowcount == 1


def claim(database: Database, table: type[Row], ready: Select[int], owner: str, seconds: float) -> Lease[Row] | None:
    """Leases the first due row among those whose ids `ready` selects."""
    first, take, is_still_ready = _claiming(table, ready)
    while True:
        now = time.time()
        with database.engine.connect() as connection:
            id = connection.scalar(first, {"now": now})
        if id is None:
            return None
        lease = {"lease": f"{owner}:{secrets.token_hex(6)}", "lease_until": now + seconds}
        with database.write() as session:
            if session.connection().execute(take, {"row_id": id, "now": now, **lease}).rowcount == 0:
                continue
            # Another instance may have finished the row between the two statements above.
            if session.connection().scalar(is_still_ready, {"row_id": id, "now": now}) is not None:
                return Lease(database, session.get_one(table, id), seconds)
            session.rollback()


# These statements take longer to build than to run, and an idle App runs the first many times a second.
@lru_cache(maxsize=64)
def _claiming(table: type[Work], ready: Select[int]) -> tuple[Select[int], Update, Select[int]]:
    is_free, is_it = (table.due_at <= NOW) & (table.lease_until <= NOW), table.id == bindparam("row_id")
    take = update(table).where(is_it, is_free).values(attempts=table.attempts + 1)
    return ready.where(is_free).limit(1), take, ready.where(is_it)


@cache
def _leased(table: type[Work]) -> Update:
    return update(table).where(table.id == bindparam("row_id"), table.lease == bindparam("our_lease"))


def free_leases(database: Database, owner: str) -> None:
    """For an owner that is known to be dead, so that its rows need not wait for their leases to end."""
    for table in Work.__subclasses__():
        with database.write() as session:
            held = table.lease.startswith(f"{owner}:", autoescape=True)
            session.execute(update(table).where(held).values(lease=None, lease_until=0))
