import os
import time
from contextlib import ExitStack, closing
from functools import cache
from types import SimpleNamespace

import pytest
import time_machine
from sqlalchemy import event
from structlog.testing import capture_logs

from tests.app.world import ACTIONS, App, World
from tests.standin import GitHub
from tests.standin.postgres import new_database
from tests.standin.served import variables_for
from triagebot.github import app as github_app
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.tables import Base

_PARSED_KEY = cache(github_app._rsa_key)  # checking a key takes as long as a whole test


@pytest.fixture
def clock():
    """It stands still until it is advanced, for the App, its libraries and the stand-in alike."""
    with time_machine.travel(time.time(), tick=False) as traveller:
        yield SimpleNamespace(advance=traveller.shift)


@pytest.fixture
def github():
    with closing(GitHub()) as github:
        yield github
    assert github.violations == []


@pytest.fixture(scope="package")
def sqlite(tmp_path_factory):
    """Tests share a database, since an engine takes longer to compile its queries than a test takes to run them."""
    with closing(Database.in_file(tmp_path_factory.mktemp("app") / "triagebot.db")) as database:
        event.listen(database.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
        database.migrate()
        yield database


@pytest.fixture(scope="package")
def postgresql():
    with new_database() as url, closing(Database(url)) as database:
        database.migrate()
        yield database


@pytest.fixture
def app_database(sqlite):
    return sqlite


@pytest.fixture
def postgresql_if_there_is_one(request):
    return request.getfixturevalue("postgresql" if "TRIAGEBOT_TEST_DATABASE_URL" in os.environ else "sqlite")


@pytest.fixture
def serve(github, clock, app_database, tmp_path, monkeypatch):
    """Starts an App, which receives the webhook. Those of one test share their database."""
    monkeypatch.setattr(github_app, "_rsa_key", _PARSED_KEY)
    with app_database.write() as session:
        for table in reversed(Base.metadata.sorted_tables):
            session.execute(table.delete())
    with capture_logs() as entries, ExitStack() as stack:

        def serve(*arguments, name="app", **settings):
            url = f"http://{name}.invalid"
            for variable, value in variables_for(github, tmp_path / name, **{"public_url": url} | settings).items():
                monkeypatch.setenv(variable, value)
            app = App(github, clock, app_database, Settings.load(), arguments, url, entries)
            stack.enter_context(closing(app)).start().work()
            github.webhook_url = app.webhook_url
            return app

        yield serve


@pytest.fixture
def world(serve):
    return World(serve(**ACTIONS))
