"""Starting, stopping, and hearing of events without the webhook."""

import socket
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from pydantic import SecretStr
from sqlalchemy import select

from tests import toy_torch
from tests.app.material import CODE, NO_CODE, headline, leak_report
from tests.app.world import ACTIONS, LOCAL, Crash, World
from tests.searches.material import REPORT
from tests.standin import APP_ID, RUNNERS, SECRET, Fault, private_key
from tests.standin.issues import iso
from tests.standin.served import Served
from triagebot.app import service
from triagebot.errors import BadInput
from triagebot.settings import Settings
from triagebot.store.tables import Execution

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
    values = {"app_id": str(APP_ID), "private_key_file": "key.pem", "webhook_secret": SecretStr(SECRET)}
    values |= {name: value for name, value in change.items() if name not in ("builds", "port")}
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match=complaint):
        port = taken.getsockname()[1] if "port" in change else 0
        options = service.Options(builds=change.get("builds", ()))
        service.serve(Settings(github_api_url=github.url, **values), options, host="127.0.0.1", port=port)


@pytest.mark.parametrize(("name", "value"), [("RUNS_PER_DAY", "many"), ("LIMITS", "{"), ("GITHUB_API_URL", "github")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"TRIAGEBOT_{name}", value)
    with pytest.raises(BadInput, match=f"TRIAGEBOT_{name}"):
        Settings.load()


def test_deliveries_that_were_missed_are_caught_up_at_the_start_and_later(github, serve):
    github.page_size = 2
    missed = [github.open_issue(leak_report()) for _ in range(3)]
    world = World(serve(**ACTIONS))
    world.app.until(lambda: all(map(github.bot_comments, missed)))
    github.webhook_url = None
    github.say(missed[0], "/repro help")
    world.app.until(lambda: len(github.bot_comments(missed[0])) == 2)
    rounds = len(github.called("apps/list-webhook-deliveries"))
    world.app.until(lambda: len(github.called("apps/list-webhook-deliveries")) > rounds + 3)
    assert [len(world.comments(number)) for number in missed] == [2, 1, 1]


def test_polling_needs_no_webhook_and_no_secret(github, serve):
    old = github.open_issue(leak_report(), age=365 * 24 * 3600)
    world = World(serve("--poll", **ACTIONS, webhook_secret=None))
    github.webhook_url = None
    assert world.app.http.post("/webhook").status_code == 404

    number = github.open_issue(NO_CODE)
    github.say(old, "Me too.", author="passer-by")
    world.app.until(lambda: len(github.bot_comments(number)) == 1)
    github.edit(number, leak_report())
    world.app.until(lambda: len(github.bot_comments(number)) == 2)
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    github.say(number, "/repro nightly")
    world.app.until(lambda: len(github.bot_comments(number)) == 3)
    assert "fixed in" in headline(world.comments(number)[-1])

    def command_and_swap_between_two_polls(call):
        if call.operation == "apps/list-installations":
            github.chaos = lambda call: None
            github.say(number, "/repro")
            github.edit(number, WRITES_A_FILE, updated_at=iso(time.time() + 5))

    github.chaos = command_and_swap_between_two_polls
    world.app.until(lambda: len(github.bot_comments(number)) == 4)
    assert "changed after the command" in world.comments(number)[-1]

    # Code that the bot first saw within the command's own second may be newer than the command.
    (held,) = world.app.until(lambda: [run for run in world.runs(number) if run.state == "held"])
    with github.lock:
        github.say(number, "/repro")["created_at"] = iso(held.created_at)
        github.change(number, "edited", updated_at=iso(time.time() + 5))
    world.app.until(lambda: len(github.bot_comments(number)) == 5)
    assert "changed after the command" in world.comments(number)[-1]
    assert (world.comments(old), len(world.dispatched)) == ([], 2)


def test_a_restart_collects_the_dispatched_job_without_waiting_for_a_lease(github, serve):
    world = World(serve(**ACTIONS, lease_seconds=3600, repositories="PyTorch/PyTorch, other/one"))

    def die_at_the_dispatch(call):
        if call.operation == "actions/create-workflow-dispatch":
            github.reset()
            github.actions_create_workflow_dispatch(call, *RUNNERS.split("/"), "repro.yml")
            raise Crash

    github.chaos = die_at_the_dispatch
    number = github.open_issue(leak_report())
    with pytest.raises(Crash):
        world.app.settle()
    world.app.restart()
    assert (len(world.comments(number)), len(world.dispatched)) == (1, 1)

    github.emit("issues", "opened", "stranger/fork", issue=github.issues[number])
    assert github.deliveries[-1]["status_code"] == 200 and len(world.runs(number)) == 1


def runners_of(app):
    found = []
    for process in psutil.process_iter(["cmdline", "cwd"]):
        is_ours = Path(process.info["cwd"] or "/").is_relative_to(app.folder)
        if is_ours and "repro_runner" in (process.info["cmdline"] or []):
            found.append(process)
    return found


def test_a_real_process_keeps_its_job_through_a_kill_and_stops_it_for_a_cancel_or_a_shutdown(github, tmp_path):
    python = toy_torch.write_build(tmp_path / "build", "2.6.0", "time.sleep(600)")
    settings = LOCAL | {"limits": '{"stall_seconds": 600}', "retry_seconds": 0.05}
    with closing(Served(github, tmp_path, f"--build=stable={python}", **settings).start()) as app:
        github.webhook_url = app.webhook_url
        assert app.events("serving")[0]["dashboard"] == f"{app.url}/"
        secrets = [next(iter(github.tokens)), SECRET, "postgresql://bot:hunter2@db/x"]
        github.fail("issues/get", Fault(500, message=" ".join(secrets)))
        number = github.open_issue(REPORT)
        app.until(lambda: app.rows(select(Execution.running_at)) not in ([], [None]))
        (runner,) = runners_of(app)

        app.kill()
        app.start()
        app.until(lambda: app.metric("triagebot_steps_total").get(("executions", "ok"), 0) >= 2)
        assert (runners_of(app), app.rows(select(Execution.starts))) == ([runner], [1])
        assert "Cancelled 1 run." in World(app).say(number, "/repro cancel")[0]
        assert runners_of(app) == []

        github.say(number, "/repro")
        app.until(lambda: runners_of(app))
        github.chaos = lambda call: Fault(401, message="A JSON web token could not be decoded")
        github.say(number, "/repro help")
        app.until(lambda: app.http.get("/healthz").json()["status"] == "github_rejects_app")
        assert "Check TRIAGEBOT_APP_ID" in app.http.get("/").text
        assert (app.stop(), runners_of(app)) == (0, [])

    assert "TRIAGEBOT_APP_ID" in app.events("unhealthy")[0]["remedy"]
    assert "[redacted] [redacted] postgresql://[redacted]@db/x" in app.events("step_failed")[0]["error"]
    assert not any(secret in app.log() for secret in (SECRET, "hunter2", *github.tokens))


def test_a_local_job_that_a_shutdown_stopped_is_run_again(serve, github, tmp_path):
    python = toy_torch.write_build(tmp_path / "build", "2.6.0", "time.sleep(600)")
    app = serve(f"--build=stable={python}", **LOCAL, limits='{"stall_seconds": 600}')
    github.open_issue(REPORT)
    app.until(lambda: runners_of(app))
    app.close()
    assert runners_of(app) == []
    app.start().until(lambda: runners_of(app))
    assert app.rows(select(Execution.starts)) == [2]
