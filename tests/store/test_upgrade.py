"""Each release's database, as a served App wrote it, is migrated and must read as it did. So must its queued Job."""

import gzip
import json
import sqlite3
import zlib
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from pydantic_core import to_jsonable_python
from sqlalchemy import MetaData, inspect, select, text

from repro_runner.records.job import Job
from tests.store.sizes import stored_bytes
from triagebot.errors import BadInput
from triagebot.store.database import Database
from triagebot.store.signatures import stored_signatures
from triagebot.store.tables import Base, Delivery, Execution, Post, Run

RELEASED = Path(__file__).with_name("released")
VERSIONS = ["001", "004"]
# The columns that a migration has replaced on purpose. A test below says what became of each one's values.
REPLACED = {
    *((table, column) for table in ("deliveries", "runs", "posts") for column in ("repair_at", "repairs")),
    ("verifications", "retries"),
    ("verifications", "post_id"),
    ("runs", "progress_post_id"),
    ("executions", "script_id"),
    ("posts", "script_id"),
    ("posts", "script_at"),
}

each_release = pytest.mark.parametrize("version", VERSIONS)


def restore(version, path=":memory:"):
    connection = sqlite3.connect(path)
    connection.executescript(gzip.decompress((RELEASED / f"v{version}.sql.gz").read_bytes()).decode())
    return closing(connection)


def rows_in(connection):
    connection.row_factory = sqlite3.Row
    names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: [dict(row) for row in connection.execute(f"SELECT * FROM {name}")] for name in names}


@cache
def released_rows(version):
    with restore(version) as connection:
        return rows_in(connection)


@pytest.fixture
def version():
    return "001"


@pytest.fixture
def old(url, version):
    with closing(Database(url)) as database:
        with database.write() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", "triagebot.store:migrations")
            command.upgrade(config, version)
            tables = MetaData()
            tables.reflect(session.connection())
            for table in tables.sorted_tables:
                if table.name != "alembic_version" and released_rows(version)[table.name]:
                    session.execute(table.insert(), released_rows(version)[table.name])
        yield database


def holds(new, old):
    """Records may have gained fields since."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items() if key != "format")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def reads_as(now, stored):
    now = to_jsonable_python(now)
    if isinstance(stored, bytes):
        return holds(now, json.loads(zlib.decompress(stored)))
    return holds(now, json.loads(stored) if isinstance(now, dict | list) else stored)


@each_release
def test_every_value_reads_as_it_did(old, version):
    old.migrate()
    classes = {mapper.local_table.name: mapper.class_ for mapper in Base.registry.mappers}
    with old.read() as session:
        for name, released in released_rows(version).items():
            if name in ("alembic_version", "scripts"):
                continue
            table = classes[name]
            rows = {row.id: row for row in session.scalars(select(table))}
            attributes = {column.name: attribute for attribute, column in inspect(table).columns.items()}
            for before in released:
                replaced = {column for of, column in REPLACED if of == name}
                if before.get("script_id"):
                    replaced |= {"job", "body"}
                for column in before.keys() - replaced:
                    # The first release stored whole values. Later ones store them without their shared parts.
                    attribute = column if version == "001" else attributes[column]
                    assert reads_as(getattr(rows[before["id"]], attribute), before[column]), (
                        name,
                        before["id"],
                        column,
                    )


@pytest.mark.parametrize("version", ["004"])
def test_shared_parts_are_put_back_into_verdicts_jobs_and_comments(old, version):
    script_id = released_rows(version)["scripts"][0]["id"]
    with old.write() as session:  # the sample has no comment that holds one
        cut = "UPDATE posts SET body = 'before  after', script_id = :id, script_at = 7 WHERE id = 1"
        session.execute(text(cut), {"id": script_id})
    old.migrate()
    scripts = {row["id"]: json.loads(zlib.decompress(row["text"])) for row in released_rows(version)["scripts"]}
    with old.read() as session:
        runs = session.scalars(select(Run).where(Run.verdict_kind.is_not(None))).all()
        assert len(runs) > 100
        for run in runs:
            assert run.verdict.kind == run.verdict_kind
            assert all(machine.result.builds for machine in run.verdict.machines)
        for job in released_rows(version)["executions"]:
            whole = json.loads(zlib.decompress(job["job"])) | {"script": scripts[job["script_id"]]}
            assert holds(to_jsonable_python(session.get_one(Execution, job["id"]).job), whole)
        assert session.get_one(Post, 1).body == f"before {scripts[script_id]} after"


@pytest.mark.parametrize("version", ["004"])
def test_what_waited_goes_on_and_each_kept_comment_has_its_topic(old, version):
    with old.write() as session:
        session.execute(text("UPDATE deliveries SET state = 'failed', repair_at = 5"))
        session.execute(text("UPDATE runs SET state = 'held', note = 'there have been 9 runs in a day' WHERE id = 1"))
        session.execute(text("UPDATE runs SET repair_at = 7, repairs = 2, progress_post_id = 1 WHERE id = 2"))
    old.migrate()
    rows = released_rows(version)
    with old.read() as session:
        assert set(session.scalars(select(Delivery.state))) == {"pending"}
        held, failed = session.get_one(Run, 1), session.get_one(Run, 2)
        assert held.issue.report_pending and (failed.retry_at, failed.retries) == (7, 2)
        topics = dict(session.execute(select(Post.id, Post.topic)).all())
    assert topics.pop(1).startswith("progress of run ")
    verdicts = {issue["verdict_post_id"] for issue in rows["issues"]} - {None, 1}
    checks = {check["post_id"] for check in rows["verifications"]} - {None}
    assert {topics[id] for id in verdicts} == {"verdict"} and {topics[id][:5] for id in checks} == {"check"}


@each_release
def test_a_job_that_waited_through_the_upgrade_opens_whole(version):
    written = json.loads(gzip.decompress((RELEASED / f"v{version}-job.json.gz").read_bytes()))
    written["builds"] = [{"name": "old", "python": "/usr/bin/python3"}]  # the sample names none
    assert holds(to_jsonable_python(Job.model_validate_json(json.dumps(written), extra="forbid")), written)


def test_a_sqlite_file_is_copied_before_it_is_migrated_and_not_otherwise(tmp_path):
    path, backup = tmp_path / "app.db", tmp_path / "app.db.v001.backup"
    with restore("001", path) as crashed, closing(Database.in_file(path)) as database:
        crashed.execute("PRAGMA journal_mode=WAL")
        crashed.executescript("UPDATE issues SET title = 'only in the write-ahead log'")
        before = rows_in(crashed)
        database.migrate()
        database.migrate()
    with closing(Database.in_file(tmp_path / "new.db")) as database:
        database.migrate()
    assert list(tmp_path.glob("*.v0*")) == [backup] and backup.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(backup)) as copy:
        assert rows_in(copy) == before


def test_nothing_is_migrated_without_a_copy(tmp_path):
    (tmp_path / "app.db.v001.backup").mkdir()
    with restore("001", tmp_path / "app.db") as stored, closing(Database.in_file(tmp_path / "app.db")) as database:
        with pytest.raises(BadInput, match="was not upgraded, since it cannot be copied"):
            database.migrate()
        assert rows_in(stored) == released_rows("001")
    assert list(tmp_path.glob("*.partial")) == []


def test_what_was_lost_before_the_upgrade_is_tried_again(old):
    with old.write() as session:
        session.execute(text("UPDATE runs SET state = 'failed' WHERE id IN (1, 5)"))  # a report's, and a search
        session.execute(text("UPDATE posts SET state = 'failed' WHERE id IN (3, 11)"))  # a verdict, and progress
    old.migrate()
    with old.read() as session:
        due = [session.scalars(select(table.id).where(table.retry_at.is_not(None))).all() for table in (Run, Post)]
    assert due == [[1], [3]]


def test_a_real_leak_run_shrinks_to_under_100_kb(old):
    others = ("posts WHERE issue_id != 2", "executions WHERE run_id != 2", "runs WHERE id != 2", "deliveries")
    with old.write() as session:
        for rows in others:
            session.execute(text(f"DELETE FROM {rows}"))
    old.migrate()
    assert stored_bytes(old).total() < 100_000


def test_stored_verdicts_get_their_signatures(old):
    with old.write() as session:
        verdict = json.loads(session.scalar(text("SELECT verdict FROM runs WHERE id = 2")))
        for build in verdict["machines"][0]["result"]["builds"]:
            build["leaking_op"] = "aten::gelu"
        session.execute(text("UPDATE runs SET verdict = :verdict WHERE id = 2"), {"verdict": json.dumps(verdict)})
    old.migrate()
    with old.read() as session:
        (signature,) = stored_signatures(session, session.get_one(Run, 2))
    assert signature.op == "gelu" and signature.conditions.startswith("mps, ")
