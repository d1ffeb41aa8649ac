from contextlib import closing, nullcontext

import pytest

from tests.standin.postgres import new_database
from triagebot.store.database import Database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    with nullcontext(f"sqlite:///{tmp_path}/test.db") if request.param == "sqlite" else new_database() as url:
        yield url


@pytest.fixture
def database(url):
    with closing(Database(url)) as database:
        database.migrate()
        yield database
