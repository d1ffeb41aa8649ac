"""Issues and repositories move, with a webhook that tells of it and under --poll, where nothing does."""

import time
from contextlib import closing

import pytest
from sqlalchemy import select, update

from tests.app.conftest import ACTIONS, World
from tests.app.engine.test_failures import waiting_run
from tests.app.material import CODE, headline, leak_report
from tests.standin import APP_ID, REPOSITORY, Fault, private_key
from tests.standin.served import eventually
from triagebot.app.engine.context import Context
from triagebot.app.engine.metrics import Metrics
from triagebot.app.events.recurring import Poll
from triagebot.github.app import GitHubApp
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.leases import Lease
from triagebot.store.tables import Delivery, Issue, RecurringTask

NEW_NAME = "pytorch/torch"


def is_public(world, number, repository=REPOSITORY):
    return world.app.http.get(f"/issues/{repository}/{number}").status_code == 200


def soon(condition):
    return eventually(condition, seconds=60)


@pytest.mark.long
def test_the_app_follows_a_reinstall_and_a_rename_of_which_it_was_not_told(serve, github):
    world = World(serve(**ACTIONS))
    world.configure("verdict_labels: {reproducible: confirmed}")
    old = world.open()
    comment = github.say(old, f"```python\n{CODE.replace('5000', '7654')}```", author="passer-by")
    world.say(old, f"/repro from {comment['html_url']}")

    for change in (lambda: github.reinstall(announce=False), lambda: github.rename(NEW_NAME, announce=False)):
        number, _ = waiting_run(world := World(world.app))
        change()
        github.complete(world.dispatched[0], world.mac(world.dispatched[0]))
        assert len(world.comments(number)) == len(world.dispatched) == 1
        assert github.labels(number) == ["confirmed"]

    github.runner = world.mac
    assert "7654" in world.say(old, "/repro nightly")[0]
    assert is_public(world, old, NEW_NAME) and f"/{NEW_NAME}/" in world.issue(old).url

    github.deliver(github.events[0] | {"guid": "from before both"}, world.app.webhook_url)
    world.app.settle()
    places = {(issue.repository, issue.installation_id, issue.state) for issue in world.app.rows(select(Issue))}
    assert places == {(NEW_NAME, github.installation_id, "open")}

    # The repository is deleted, and a new one takes its name and its numbers.
    github.repository_id += 1
    github.comments.clear()
    github.emit("issues", "opened", issue=github.issues[old])
    assert len(world.comments(old)) == 1
    namesakes = world.app.rows(select(Issue).filter_by(number=old).order_by(Issue.id))
    assert [(issue.state, issue.repository == NEW_NAME) for issue in namesakes] == [
        ("uninstalled", False),
        ("open", True),
    ]


@pytest.mark.long
def test_a_repository_that_is_taken_out_is_dropped_and_taken_up_again_when_it_is_back(serve, github):
    world = World(serve(**ACTIONS | {"repair_seconds": 0.1}))
    judged = world.open()
    waiting, run = waiting_run(world := World(world.app))
    github.grant(False)
    world.app.settle()
    github.deliver(github.events[0] | {"guid": "late"}, world.app.webhook_url)
    world.app.settle()
    assert run.conclusion == "cancelled" and not is_public(world, judged)
    assert world.app.rows(select(Issue.state)) == ["uninstalled"] * 2

    github.runner = world.mac
    github.grant(True)
    assert "reproduc" in headline(*world.comment_arrives(waiting))
    soon(lambda: is_public(world, judged))
    assert len(world.comments(judged)) == 1

    github.make_private()
    world.app.settle()
    github.deliver(github.events[0] | {"guid": "from when it was public"}, world.app.webhook_url)
    world.app.settle()
    assert not is_public(world, judged)


@pytest.mark.long
def test_a_repository_that_comes_back_during_a_survey_gets_another(serve, github):
    world = World(serve(**ACTIONS))
    number = world.open()
    github.grant(False)
    world.app.settle()
    survey = RecurringTask.name == "survey"
    soon(lambda: world.app.rows(select(RecurringTask.id).where(survey, RecurringTask.due_at > time.time())))

    with world.app.database() as database:
        with database.write() as session:
            session.execute(update(RecurringTask).where(survey).values(lease="other", lease_until=time.time() + 3600))
        under_way = Lease(database, *world.app.rows(select(RecurringTask).where(survey)), seconds=3600)
        github.grant(True)
        world.app.settle()
        under_way.release(delay=3600)
    soon(lambda: is_public(world, number))


@pytest.mark.long
def test_polling_notices_what_no_list_tells(serve, github):
    world = World(serve("--poll", **ACTIONS | {"poll_seconds": 0.1}, webhook_secret=None))
    github.webhook_url = None
    fates = {github.open_issue(leak_report()): fate for fate in ("deleted", "transferred", "hidden")}
    old = github.open_issue(leak_report(CODE + 'open("notes.txt", "w")\n'), age=365 * 24 * 3600)
    github.say(old, "/repro")  # of code that needs approval, with the issue dated a second after the command
    for number in (*fates, old):
        assert "reproduc" in headline(*world.comment_arrives(number)) and is_public(world, number)

    for number, fate in fates.items():
        github.remove(number, fate)
    github.change(old, "edited", title="A new title")
    soon(lambda: not any(is_public(world, number) for number in fates))
    soon(lambda: world.issue(old).title == "A new title")
    assert [world.issue(number).state for number in fates] == ["deleted", "transferred", "transferred"]

    github.make_private()
    soon(lambda: not is_public(world, old))
    github.make_private(False)
    soon(lambda: is_public(world, old))
    github.grant(False)
    soon(lambda: world.issue(old).state == "uninstalled")


@pytest.mark.long
def test_the_catch_up_fetches_no_delivery_that_is_only_a_hint(serve, github):
    github.emit("workflow_run", "completed")
    github.emit("installation", "created", None)
    number = github.open_issue(leak_report())
    World(serve(**ACTIONS)).comment_arrives(number)
    assert len(github.called("apps/get-webhook-delivery")) == 1


@pytest.mark.long
def test_a_missed_delivery_does_not_show_a_repository_that_is_private_by_now(serve, github):
    world = World(serve(**ACTIONS | {"catch_up_seconds": 3600}))
    github.webhook_url = None
    eventually(
        lambda: len(
            world.app.rows(select(RecurringTask.id).where(RecurringTask.name == "survey", RecurringTask.cursor > 0))
        )
    )
    number = github.open_issue(leak_report())
    github.make_private(announce=False)

    def is_caught_up():
        with world.app.database() as database, database.write() as session:
            session.execute(update(RecurringTask).filter_by(name="catch_up").values(due_at=0))
        return github.bot_comments(number)

    soon(is_caught_up)
    assert not is_public(world, number)


def test_a_repository_that_refused_the_poll_is_asked_for_all_that_it_withheld(github, tmp_path):
    github.open_issue(leak_report(), age=1800)
    github.fail("issues/list-for-repo", *[Fault(403)] * 4)  # two rounds, with the runners' repository
    with (
        closing(Database.in_file(tmp_path / "app.db")) as database,
        closing(GitHubApp(github.url, str(APP_ID), private_key())) as app,
    ):
        database.migrate()
        poll, context = Poll(), Context(Settings(), database, app, Metrics(database))
        poll(context, time.time() - 1801)
        poll(context, time.time())
        poll(context, time.time())
        with database.read() as session:
            assert session.scalars(select(Delivery.event)).all() == ["issues"]
