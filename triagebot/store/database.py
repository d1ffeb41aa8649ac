"""The database: SQLite for one machine, PostgreSQL for several."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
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
        """Brings the tables up to date, wholly or not at all. Instances that start together take turns.

        A SQLite file is copied first, since no migration can be undone.
        """
        try:
            with self.write() as session:
                if not self._is_sqlite:
                    session.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
                config = Config(attributes={"connection": session.connection()})
                config.set_main_option("script_location", "triagebot.store:migrations")
                version = MigrationContext.configure(session.connection()).get_current_revision()
                scripts = ScriptDirectory.from_config(config)
                if self._is_sqlite and version and not scripts.get_revision(version).is_head:
                    self._back_up(version)
                command.upgrade(config, "head")
        except DBAPIError as error:
            raise BadInput(f"cannot use the database: {str(error.orig).splitlines()[0]}") from None
        except CommandError as error:
            raise BadInput(f"the database was written by a newer triagebot: {error}") from None

    def _back_up(self, version: str) -> None:
        """Copies the file to NAME.vVERSION.backup beside it. The caller holds the write lock, so no row is missed."""
        backup = Path(f"{self.engine.url.database}.v{version}.backup")
        partial = backup.with_suffix(".partial")
        try:
            partial.unlink(missing_ok=True)
            partial.touch(mode=0o600)
            with self.engine.connect() as connection:
                connection.execute(text("VACUUM INTO :path"), {"path": str(partial)})
            partial.replace(backup)
        except (OSError, DBAPIError) as error:
            with suppress(OSError):
                partial.unlink()
            reason = error.orig if isinstance(error, DBAPIError) else error.strerror
            raise BadInput(f"the database was not upgraded, since it cannot be copied to {backup}: {reason}") from None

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
    _use_a_write_ahead_log(connection)
    # FULL, because GitHub never again sends a delivery that was acknowledged just before a power cut.
    for pragma in ("synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _use_a_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite refuses this change at once while another instance is making it, but does wait for a write's turn."""
    try:
        connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.OperationalError:
        connection.executescript("BEGIN IMMEDIATE; ROLLBACK; PRAGMA journal_mode=WAL")
