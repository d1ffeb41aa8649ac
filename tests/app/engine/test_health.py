"""What the App says of itself: at its start, at /healthz and at /metrics."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event, update

from tests.app.dashboard.material import TOKEN
from tests.app.world import ACTIONS, World
from tests.standin import APP_ID, RUNNERS, Fault, private_key
from tests.standin.served import eventually
from triagebot.app.engine import health
from triagebot.app.engine.health import DatabaseCheck, GitHubCheck
from triagebot.github.app import GitHubApp
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.tables import Issue

COUNTED = [("done", "runs"), ("done", "executions"), ("sent", "posts")]


@pytest.fixture
def checking(github):
    apps = []

    def app_with(id):
        apps.append(GitHubApp(github.url, str(id), private_key()))
        return apps[-1]

    def checking(app_id=APP_ID, runner_app_id=None, **settings):
        return GitHubCheck(app_with(app_id), Settings(**settings), runner_app_id and app_with(runner_app_id))

    yield checking
    for app in apps:
        app.close()


def statuses(check):
    check.check()
    return [fault.status for fault in check.faults]


def test_a_wrong_app_id_is_unhealthy(checking):
    assert statuses(checking(runner_repository=RUNNERS)) == []
    assert statuses(checking(APP_ID + 100)) == ["github_rejects_app"]


def test_a_wrong_id_of_the_runners_app_names_its_own_setting(checking):
    check = checking(runner_app_id=APP_ID + 100, runner_repository=RUNNERS)
    assert statuses(check) == ["github_rejects_app"] and "TRIAGEBOT_RUNNER_APP_ID" in check.faults[0].remedy


@pytest.mark.parametrize("operation", ["apps/list-installations", "apps/list-repos-accessible-to-installation"])
def test_refused_calls_are_unhealthy_until_they_are_answered(github, checking, operation):
    check = checking()
    github.fail(operation, Fault(403, message="IP address not allowed"))
    assert (statuses(check), statuses(check)) == (["github_refuses"], [])


def test_an_outage_is_unhealthy_at_the_start_or_when_it_lasts(github, checking, monkeypatch):
    check = checking()
    assert statuses(check) == []
    github.chaos = lambda call: Fault(502)
    assert (statuses(check), statuses(checking())) == ([], ["github_unavailable"])
    monkeypatch.setattr(health, "OUTAGE_SECONDS", 0)
    assert statuses(check) == ["github_unavailable"]


def test_a_missing_installation_is_told_and_leaves_the_app_healthy(checking):
    check = checking(repositories="other/one", runner_repository="other/runners")
    assert (statuses(check), check.is_installed) == ([None], False)
    assert "runner repository" in check.faults[0].text and check.install_url.endswith("/installations/new")


def test_an_installation_that_may_not_write_issues_is_unhealthy(github, checking):
    listing = github.apps_list_installations

    def without_the_permission(call):
        reply = listing(call)
        reply.body = [installation | {"permissions": {"issues": "read"}} for installation in reply.body]
        return reply

    github.apps_list_installations = without_the_permission
    assert statuses(checking()) == ["github_refuses"]


@pytest.mark.parametrize("trouble", ["read-only", "locked"])
def test_a_database_that_answers_reads_but_takes_no_writes_is_unhealthy(trouble, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "FRESH_SECONDS", 0)
    with closing(Database.in_file(tmp_path / "app.db")) as database:
        database.migrate()
        check = DatabaseCheck(database)
        assert check.fault() is None
        with closing(sqlite3.connect(tmp_path / "app.db")) as other:
            if trouble == "locked":
                monkeypatch.setattr(health, "WRITE_SECONDS", 0.1)
                other.execute("BEGIN IMMEDIATE")
            else:
                event.listen(database.engine, "checkout", lambda raw, *_: raw.execute("PRAGMA query_only=ON"))
            assert check.fault().status == "database_unavailable"
        if trouble == "locked":
            eventually(lambda: check.fault() is None)


def test_only_public_issues_are_counted_without_the_token(serve):
    world = World(app := serve(dashboard_token=TOKEN, **ACTIONS))
    assert app.events("installed")[0]["repositories"] == ["pytorch/pytorch"]
    missing = app.http.get("/issues/pytorch")
    assert (missing.status_code, app.http.get("/nothing/here").text.count("no such page")) == (404, 1)

    world.open()
    assert 'triagebot_verdicts{verdict="reproducible"} 1' in app.http.get("/metrics").text
    world.write(update(Issue).values(private=True))
    public = app.http.get("/metrics").text
    assert not any(f'state="{state}",table="{table}"' in public for state, table in COUNTED)
    assert "reproducible" not in public
    whole = app.http.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    assert all(f'state="{state}",table="{table}"' in whole for state, table in COUNTED)
    assert app.http.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
