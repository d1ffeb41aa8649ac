"""The database: SQLite for one machine, PostgreSQL for several."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from triagebot.errors import BadInput
from triagebot.store.tables import Base, Issue

_MIGRATION_LOCK = 0x7472696167  # any number that all instances agree on


class Database:
    def __init__(self, url: str | URL) -> None:
        self.engine = _engine(url)
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite has one writer, and its own wait for the turn sleeps for up to 100 ms at a time.
        self._turn: AbstractContextManager[object] = threading.Lock() if self._is_sqlite else nullcontext()

    @classmethod
    def in_file(cls, path: Path) -> "Database":
        return cls(URL.create("sqlite", database=str(path)))

    def read(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Call nothing slow inside it."""
        with self._turn, self.read() as session, session.begin():
            if self._is_sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            yield session

    def migrate(self) -> None:
        """Brings the tables up to date, wholly or not at all. Instances that start together take turns."""
        try:
            with self.write() as session:
                if not self._is_sqlite:
                    session.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
                config = Config(attributes={"connection": session.connection()})
                config.set_main_option("script_location", "triagebot.store:migrations")
                command.upgrade(config, "head")
        except DBAPIError as error:
            raise BadInput(f"cannot use the database: {str(error.orig).splitlines()[0]}") from None
        except CommandError as error:
            raise BadInput(f"the database was written by a newer triagebot: {error}") from None

    def close(self) -> None:
        self.engine.dispose()


def insert_once(session: Session, table: type[Base], **values: object) -> bool:
    """Inserts the row unless a unique column says that it is there. Returns whether it was new."""
    insert = sqlite.insert if session.get_bind().dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).on_conflict_do_nothing().returning(table.__table__.c.id)
    return session.connection().execute(statement, values).first() is not None


def lock_issue(session: Session, id: int) -> Issue:
    """Every decision about an issue is made under this lock, which is taken before any other of its rows."""
    return session.get_one(Issue, id, with_for_update={"key_share": True}, populate_existing=True)


def _engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise BadInput("TRIAGEBOT_DATABASE_URL is not a URL such as postgresql://user:password@host/name") from None
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True, pool_size=10, max_overflow=50)
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput("TRIAGEBOT_DATABASE_URL must start with postgresql:// or sqlite://")
    try:
        url = url.set(drivername="postgresql+psycopg")
        return create_engine(url, connect_args={"connect_timeout": 5}, hide_parameters=True, pool_pre_ping=True)
    except ImportError:
        raise BadInput("PostgreSQL needs its driver: install triagebot with the `postgres` extra") from None


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # FULL, because GitHub never again sends a delivery that was acknowledged just before a power cut.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
