"""Databases on the server that .ci/postgres starts."""

import os
import uuid
from contextlib import contextmanager

import psycopg
import pytest


@contextmanager
def new_database():
    server, name = os.environ.get("TRIAGEBOT_TEST_DATABASE_URL"), f"test_{uuid.uuid4().hex}"
    if not server:
        pytest.skip("needs PostgreSQL: run the tests through .ci/postgres")
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
