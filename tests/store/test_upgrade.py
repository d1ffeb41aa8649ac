"""The first release's database, as a served App wrote it, is migrated and must read as it did."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from pydantic import BaseModel
from sqlalchemy import MetaData, func, select, text

from tests.store.sizes import stored_bytes
from triagebot.store.database import Database
from triagebot.store.signatures import stored_signatures
from triagebot.store.tables import Delivery, Execution, HandledCommand, Issue, Post, RecurringTask, Run, Script

TABLES = (Issue, Run, Execution, Post, HandledCommand, Delivery, RecurringTask)


@pytest.fixture(scope="module")
def released():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            gzip.decompress(Path(__file__).with_name("released-v001.sql.gz").read_bytes()).decode()
        )
        connection.row_factory = sqlite3.Row
        names = [table.__tablename__ for table in TABLES]
        return {name: [dict(row) for row in connection.execute(f"SELECT * FROM {name}")] for name in names}


@pytest.fixture
def old(url, released):
    with closing(Database(url)) as database:
        with database.write() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", "triagebot.store:migrations")
            command.upgrade(config, "001")
            first = MetaData()
            first.reflect(session.connection())
            for name, rows in released.items():
                session.execute(first.tables[name].insert(), rows)
        yield database


def holds(new, old):
    """Records may have gained fields since."""
    if isinstance(new, BaseModel):
        return holds(new.model_dump(mode="json"), old)
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items() if key != "format")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_value_reads_as_it_did(old, released):
    old.migrate()
    with old.read() as session:
        for table in TABLES:
            rows = session.scalars(select(table).order_by(table.id)).all()
            for row, before in zip(rows, released[table.__tablename__], strict=True):
                for name, value in before.items():
                    now = getattr(row, name)
                    is_document = isinstance(now, BaseModel | dict | list)
                    assert holds(now, json.loads(value) if is_document else value), (table, row.id, name)
        scripts = session.scalar(select(func.count(Script.id)))
        holders = [session.scalar(select(func.count(table.script_id))) for table in (Execution, Post)]
    assert holders == [7, 4] and scripts < sum(holders)


def test_what_was_lost_before_the_upgrade_is_due_for_repair(old):
    with old.write() as session:
        session.execute(text("UPDATE runs SET state = 'failed' WHERE id IN (1, 5)"))  # a report's, and a search
        session.execute(text("UPDATE posts SET state = 'failed' WHERE id IN (3, 11)"))  # a verdict, and progress
    old.migrate()
    with old.read() as session:
        due = [session.scalars(select(table.id).where(table.repair_at.is_not(None))).all() for table in (Run, Post)]
    assert due == [[1], [3]]


def test_a_real_leak_run_shrinks_to_under_100_kb(old):
    others = ("posts WHERE issue_id != 2", "executions WHERE run_id != 2", "runs WHERE id != 2", "deliveries")
    with old.write() as session:
        for rows in others:
            session.execute(text(f"DELETE FROM {rows}"))
    old.migrate()
    assert stored_bytes(old).total() < 100_000


def test_stored_verdicts_get_their_signatures(old):
    wrong = {"op": "aten::gelu", "error": "it gave 3", "inputs": ["float16 shape=(2, 3) strides=(1, 2)"]}
    with old.write() as session:
        verdict = json.loads(session.scalar(text("SELECT verdict FROM runs WHERE id = 2")))
        for build in verdict["machines"][0]["result"]["builds"]:
            build["divergence"] = wrong
        session.execute(text("UPDATE runs SET verdict = :verdict WHERE id = 2"), {"verdict": json.dumps(verdict)})
    old.migrate()
    with old.read() as session:
        (signature,) = stored_signatures(session, session.get_one(Run, 2))
    assert signature.op == "gelu" and signature.conditions.endswith("float16, non-contiguous")
