"""Starting, stopping, and hearing of events without the webhook."""

import socket
import time

import pytest
from pydantic import SecretStr

from tests.app.conftest import ACTIONS, World
from tests.app.material import CODE, NO_CODE, headline, leak_report
from tests.standin import APP_ID, SECRET, Fault, private_key
from tests.standin.issues import iso
from tests.standin.served import eventually
from triagebot.app import service
from triagebot.errors import BadInput
from triagebot.settings import Settings

WRITES_A_FILE = leak_report(CODE + 'open("notes.txt", "w").write("done")\n')


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"webhook_secret": None}, "TRIAGEBOT_WEBHOOK_SECRET is not set"),
        ({"app_id": None}, "TRIAGEBOT_APP_ID is not set"),
        ({"private_key_file": "missing.pem"}, "cannot read TRIAGEBOT_PRIVATE_KEY_FILE"),
        ({"private_key_file": __file__}, "not an RSA key"),
        ({"database_url": "mysql://db/x"}, "must start with postgresql://"),
        ({"database_url": "nonsense"}, "is not a URL"),
        ({"database_url": "sqlite:///missing/folder/x.db"}, "cannot use the database"),
        ({"builds": ["latest"]}, "is not a build"),
        ({"port": "taken"}, "cannot listen on 127.0.0.1"),
    ],
)
def test_serve_does_not_start_with_a_bad_setting(github, tmp_path, monkeypatch, change, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.pem").write_text(private_key())
    values = {"app_id": str(APP_ID), "private_key_file": "key.pem", "webhook_secret": SecretStr(SECRET), **change}
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match=complaint):
        port = taken.getsockname()[1] if "port" in change else 0
        options = {"poll": False, "device": "mps", "builds": change.get("builds", []), "wheels": None}
        service.serve(Settings(github_api_url=github.url, **values), host="127.0.0.1", port=port, **options)


@pytest.mark.parametrize(("name", "value"), [("RUNS_PER_DAY", "many"), ("LIMITS", "{"), ("GITHUB_API_URL", "github")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"TRIAGEBOT_{name}", value)
    with pytest.raises(BadInput, match=f"TRIAGEBOT_{name}"):
        Settings.load()


@pytest.mark.long
def test_deliveries_that_were_missed_are_caught_up_at_the_start_and_later(github, serve):
    github.page_size = 2
    missed = [github.open_issue(leak_report()) for _ in range(3)]
    world = World(serve(**ACTIONS, catch_up_seconds=0.3))
    eventually(lambda: all(map(github.bot_comments, missed)))
    github.webhook_url = None
    github.say(missed[0], "/repro help")
    eventually(lambda: len(github.bot_comments(missed[0])) == 2)
    rounds = len(github.called("apps/list-webhook-deliveries"))
    eventually(lambda: len(github.called("apps/list-webhook-deliveries")) > rounds + 6)
    assert [len(world.comments(number)) for number in missed] == [2, 1, 1]
    assert world.app.stop() == 0


def test_polling_needs_no_webhook_and_no_secret(github, serve):
    old = github.open_issue(leak_report(), age=365 * 24 * 3600)
    world = World(serve("--poll", **ACTIONS, webhook_secret=None))
    github.webhook_url = None
    assert world.app.http.post("/webhook").status_code == 404

    number = github.open_issue(NO_CODE)
    github.say(old, "Me too.", author="passer-by")
    eventually(lambda: len(github.bot_comments(number)) == 1)
    github.edit(number, leak_report())
    eventually(lambda: len(github.bot_comments(number)) == 2)
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    github.say(number, "/repro nightly")
    eventually(lambda: len(github.bot_comments(number)) == 3)
    assert "fixed in" in headline(world.comments(number)[-1])

    def command_and_swap_between_two_polls(call):
        if call.operation == "apps/list-installations":
            github.chaos = lambda call: None
            github.say(number, "/repro")
            github.edit(number, WRITES_A_FILE, updated_at=iso(time.time() + 5))

    github.chaos = command_and_swap_between_two_polls
    eventually(lambda: len(github.bot_comments(number)) == 4)
    assert "changed after the command" in world.comments(number)[-1]

    # Code that the bot first saw within the command's own second may be newer than the command.
    (held,) = eventually(lambda: [run for run in world.runs(number) if run.state == "held"])
    with github.lock:
        github.say(number, "/repro")["created_at"] = iso(held.created_at)
        github.change(number, "edited", updated_at=iso(time.time() + 5))
    eventually(lambda: len(github.bot_comments(number)) == 5)
    assert "changed after the command" in world.comments(number)[-1]
    assert (world.comments(old), len(world.dispatched)) == ([], 2)


@pytest.mark.long
def test_a_restart_collects_the_dispatched_job_without_waiting_for_a_lease(github, serve):
    world = World(serve(**ACTIONS, lease_seconds=3600, repositories="PyTorch/PyTorch, other/one"))

    def die_at_the_dispatch(call):
        if call.operation == "actions/create-workflow-dispatch":
            world.app.kill()
            return Fault(502, after_effect=True)
        return None

    github.chaos = die_at_the_dispatch
    number = github.open_issue(leak_report())
    eventually(lambda: world.dispatched)
    world.app.start()
    assert (len(world.comments(number)), len(world.dispatched)) == (1, 1)

    github.emit("issues", "opened", "stranger/fork", issue=github.issues[number])
    assert github.deliveries[-1]["status_code"] == 200 and len(world.runs(number)) == 1
