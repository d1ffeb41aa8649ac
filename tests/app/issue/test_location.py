"""Issues and repositories move, with a webhook that tells of it and under --poll, where nothing does."""

import pytest
from sqlalchemy import select

from tests.app.material import CODE, headline, leak_report
from tests.app.world import ACTIONS, HOUR, MINUTE, World
from tests.standin import Fault
from triagebot.store.tables import Delivery, Issue

NEW_NAME = "pytorch/torch"


def test_the_app_follows_a_reinstall_and_a_rename_of_which_it_was_not_told(serve, github):
    world = World(serve(**ACTIONS))
    world.configure("verdict_labels: {reproducible: confirmed}")
    old = world.open()
    comment = github.say(old, f"```python\n{CODE.replace('5000', '7654')}```", author="passer-by")
    world.say(old, f"/repro from {comment['html_url']}")

    for change in (lambda: github.reinstall(announce=False), lambda: github.rename(NEW_NAME, announce=False)):
        number, _ = (world := World(world.app)).waiting_run()
        change()
        github.complete(world.dispatched[0], world.mac(world.dispatched[0]))
        assert len(world.comments(number)) == len(world.dispatched) == 1
        assert github.labels(number) == ["confirmed"]

    github.runner = world.mac
    assert "7654" in world.say(old, "/repro nightly")[0]
    assert world.is_public(old) and f"/{NEW_NAME}/" in world.issue(old).url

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


def test_a_repository_that_is_taken_out_is_dropped_and_taken_up_again_when_it_is_back(serve, github):
    world = World(serve(**ACTIONS))
    judged = world.open()
    waiting, run = (world := World(world.app)).waiting_run()
    github.grant(False)
    world.app.settle()
    github.deliver(github.events[0] | {"guid": "late"}, world.app.webhook_url)
    world.app.settle()
    assert run.conclusion == "cancelled" and not world.is_public(judged)
    assert world.app.rows(select(Issue.state)) == ["uninstalled"] * 2

    github.runner = world.mac
    github.grant(True)
    assert "reproduc" in headline(*world.comment_arrives(waiting))
    world.app.until(lambda: world.is_public(judged))
    assert len(world.comments(judged)) == 1

    github.make_private()
    world.app.settle()
    github.deliver(github.events[0] | {"guid": "from when it was public"}, world.app.webhook_url)
    world.app.settle()
    assert not world.is_public(judged)


def test_what_is_delivered_while_the_repository_is_out_is_answered_when_it_is_back(world):
    world.open()
    world.github.webhook_url = None
    opened, asked = world.github.open_issue(leak_report()), world.github.open_issue(leak_report(), announce=False)
    world.github.say(asked, "/repro help")
    world.github.grant(False)
    world.app.wait(10 * MINUTE)  # in which the catch-up finds both
    assert (world.issue(opened).state, world.comments(asked)) == ("uninstalled", [])
    world.github.grant(True, announce=False)
    assert len(world.comment_arrives(opened)) == len(world.comment_arrives(asked)) == 1


def test_pages_are_hidden_and_the_app_is_unhealthy_while_its_repositories_cannot_be_listed(world):
    number = world.open()
    world.github.chaos = lambda call: Fault(502) if call.path.endswith("/installation/repositories") else None
    world.app.wait(HOUR / 2)
    assert world.is_public(number) and world.app.http.get("/healthz").is_success
    world.app.wait(HOUR)
    assert not world.is_public(number) and world.issue(number).state == "open"
    assert world.app.http.get("/healthz").json()["status"] == "stalled"
    world.github.reset()
    world.app.until(lambda: world.is_public(number))
    assert world.app.http.get("/healthz").is_success


@pytest.mark.parametrize("fault", [Fault(502), Fault(429, {"Retry-After": "3600"})], ids=["outage", "rate limit"])
def test_an_installation_that_fails_holds_up_no_other(world, fault):
    listing, token = world.github.apps_list_installations, "/installations/7/access_tokens"

    def with_another_first(call):
        reply = listing(call)
        reply.body = [reply.body[0] | {"id": 7}, *reply.body]
        return reply

    world.github.apps_list_installations = with_another_first
    world.github.chaos = lambda call: fault if call.path.endswith(token) else None
    world.github.runner = lambda run: {} if len(world.dispatched) < 3 else world.mac(run)
    number = world.open()
    world.comment_arrives(number, within=15 * MINUTE)
    deleted = world.open()
    world.github.remove(deleted, "deleted", announce=False)
    world.app.wait(HOUR + 10 * MINUTE)
    assert world.is_public(number) and not world.is_public(deleted)
    assert world.app.http.get("/healthz").json()["status"] == "stalled"


@pytest.mark.long
def test_polling_notices_what_no_list_tells(serve, github):
    world = World(serve("--poll", **ACTIONS, webhook_secret=None))
    github.webhook_url = None
    fates = {github.open_issue(leak_report()): fate for fate in ("deleted", "transferred", "hidden")}
    old = github.open_issue(leak_report(CODE + 'open("notes.txt", "w")\n'), age=365 * 24 * 3600)
    github.say(old, "/repro")  # of code that needs approval, with the issue dated a second after the command
    for number in (*fates, old):
        assert "reproduc" in headline(*world.comment_arrives(number)) and world.is_public(number)

    for number, fate in fates.items():
        github.remove(number, fate)
    github.change(old, "edited", title="A new title")
    world.app.until(lambda: not any(world.is_public(number) for number in fates))
    world.app.until(lambda: world.issue(old).title == "A new title")
    assert [world.issue(number).state for number in fates] == ["deleted", "transferred", "transferred"]

    github.make_private()
    world.app.until(lambda: not world.is_public(old))
    github.make_private(False)
    world.app.until(lambda: world.is_public(old))
    github.grant(False)
    world.app.until(lambda: world.issue(old).state == "uninstalled")


def test_the_catch_up_fetches_no_delivery_that_is_only_a_hint(serve, github):
    github.emit("workflow_run", "completed")
    github.emit("installation", "created", None)
    number = github.open_issue(leak_report())
    World(serve(**ACTIONS)).comment_arrives(number)
    assert len(github.called("apps/get-webhook-delivery")) == 1


def test_a_missed_delivery_does_not_show_a_repository_that_is_private_by_now(world):
    world.github.webhook_url = None
    number = world.github.open_issue(leak_report())
    world.github.make_private(announce=False)
    world.app.until(lambda: world.app.rows(select(Issue)))
    assert not world.is_public(number) and len(world.comments(number)) == 1


def test_a_missed_delivery_that_cannot_be_fetched_holds_up_no_other(world):
    world.github.webhook_url = None
    _, second = world.github.open_issue(leak_report()), world.github.open_issue(leak_report())
    stuck = f"/deliveries/{world.github.deliveries[0]['id']}"
    world.github.chaos = lambda call: Fault(502) if call.path.endswith(stuck) else None
    assert len(world.comment_arrives(second)) == 1


def test_a_repository_that_failed_the_poll_is_asked_for_all_that_it_withheld_even_after_a_restart(serve, github):
    app = serve("--poll", **ACTIONS, webhook_secret=None)
    github.webhook_url = None
    github.chaos = lambda call: Fault(502) if call.path == f"/repos/{github.name}/issues" else None
    github.open_issue(leak_report())
    app.wait(5 * MINUTE)
    github.reset()
    app.restart().work()
    assert app.rows(select(Delivery.event)) == ["issues"]
