from contextlib import closing, nullcontext

import pytest

from tests.app.dashboard.material import visitor
from tests.standin.postgres import new_database
from triagebot.store.database import Database
from triagebot.store.tables import Base


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shared_database(request, tmp_path_factory):
    file = tmp_path_factory.mktemp("dashboard") / "app.db"
    server = nullcontext(f"sqlite:///{file}") if request.param == "sqlite" else new_database()
    with server as url, closing(Database(url)) as database:
        database.migrate()
        yield database


@pytest.fixture
def database(shared_database):
    with shared_database.write() as session:
        for table in reversed(Base.metadata.sorted_tables):
            session.execute(table.delete())
    return shared_database


@pytest.fixture(scope="package")
def client(shared_database):
    with visitor(shared_database) as client:
        yield client
