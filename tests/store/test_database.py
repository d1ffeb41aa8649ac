import sqlite3
import subprocess
import sys
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, select, text

from triagebot.errors import BadInput
from triagebot.store.database import Database, insert_once
from triagebot.store.tables import Base, Issue


def test_the_migrations_make_exactly_the_tables(database):
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": _differs})
        assert compare_metadata(context, Base.metadata) == []


def _differs(context, _found_column, _column, found, wanted):
    return found.compile(context.dialect) != wanted.compile(context.dialect)


def test_instances_that_start_together_both_get_their_tables(url):
    code = "import sys, triagebot.store.database as d; print(); input(); d.Database(sys.argv[1]).migrate()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, "-uc", code, url]
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        for process in (one, other):
            process.stdout.readline()
        for process in (one, other):
            process.stdin.write(b"\n")
        assert (one.wait(), other.wait()) == (0, 0)


def test_a_new_file_that_another_instance_is_setting_up_is_waited_for(tmp_path):
    other = sqlite3.connect(tmp_path / "new.db", check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(0.3, other.close).start()
    database = Database.in_file(tmp_path / "new.db")
    database.migrate()
    assert "issues" in inspect(database.engine).get_table_names()
    database.close()


def test_a_migration_that_fails_leaves_nothing_behind(url):
    database = Database(url)
    with database.write() as session:
        session.execute(text("CREATE TABLE posts (id INTEGER)"))
    with pytest.raises(BadInput, match="already exists"):
        database.migrate()
    assert inspect(database.engine).get_table_names() == ["posts"]
    database.close()


def test_a_database_from_a_newer_version_is_refused(database):
    with database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(BadInput, match="newer triagebot"):
        database.migrate()


def test_a_row_is_inserted_once_whatever_its_text_holds(database):
    row = {"repository": "a/b", "number": 1, "installation_id": 2**40, "title": "nul \0, half \ud800, '; DROP --"}
    with database.write() as session:
        assert [insert_once(session, Issue, **row) for _ in range(2)] == [True, False]
        assert session.scalars(select(Issue.title)).all() == ["nul \ufffd, half ?, '; DROP --"]
