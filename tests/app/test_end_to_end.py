"""Real jobs, on simulated builds, through each executor."""

import shutil
from pathlib import Path

import psutil
import pytest
from sqlalchemy import select

from repro_runner.records.requests import BuildRequest
from tests.app.conftest import ACTIONS, World
from tests.app.material import CODE, LSTM, headline, leak_report
from tests.standin.served import HURRIED, eventually
from tests.workflow.steps import inputs_for, run_workflow
from triagebot.app.executors.local import runner_environment
from triagebot.store.tables import Execution

LEAK = "lstm:driver_leak:800000"
SMALL_LSTM = LSTM.replace("= 256", "= 4").replace("steps = 10", "steps = 1")


@pytest.mark.long
@pytest.mark.parametrize("executor", ["local", "actions"])
def test_a_leak_is_confirmed_and_then_found_fixed_in_a_new_nightly(github, serve, simulator, tmp_path, executor):
    def build(name, version, *faults):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        return f"--build={name}={simulator.write_venv(tmp_path / name, version, [*map(simulator.fault, faults)])}"

    builds = build("stable", "2.6.0", LEAK), build("nightly", "2.7.0.dev20250120", LEAK)
    # The local executor gets no settings but those that `triagebot setup` writes.
    world = World(serve(*builds, **ACTIONS if executor == "actions" else {}))
    github.runner = lambda run: run_workflow(run.inputs, tmp_path / str(run.id)).files()

    number = world.open(LSTM, labels=["module: mps"])
    (comment,) = world.comments(number)
    assert "reproduc" in headline(comment) and "```mermaid" in comment

    build("nightly", "2.7.0.dev20250125")
    (answer,) = world.say(number, "/repro nightly")
    assert "fixed in" in headline(answer) and "2.7.0.dev20250125" in answer
    assert [run.verdict_kind for run in world.runs(number)] == ["reproducible", "fixed_in_nightly"]
    assert len(world.dispatched) == (2 if executor == "actions" else 0)


def test_the_workflows_own_steps_bring_a_verdict_back(world, simulated_build, tmp_path):
    python = str(simulated_build("2.6.0", LEAK))

    def on_a_mac_with_one_build(run):
        job = run.job.model_copy(update={"builds": [BuildRequest(name="stable", python=python)]})
        return run_workflow(run.inputs | inputs_for(job), tmp_path / "runner").files()

    world.github.runner = on_a_mac_with_one_build
    (comment,) = world.comments(world.open(SMALL_LSTM))
    assert "reproduc" in headline(comment) and "```mermaid" in comment


def runners_of(app):
    found = []
    for process in psutil.process_iter(["cmdline", "cwd", "ppid"]):
        is_ours = Path(process.info["cwd"] or "/").is_relative_to(app.folder)
        if is_ours and "repro_runner" in (process.info["cmdline"] or []):
            found.append(process)
    return found


@pytest.mark.long
def test_a_local_job_outlives_a_crash_and_is_stopped_by_a_shutdown_or_a_cancel(github, serve, simulated_build):
    app = serve(f"--build=stable={simulated_build('2.6.0')}", **HURRIED)
    number = github.open_issue(leak_report(f"import time\n{CODE}    time.sleep(1)\n"))
    eventually(lambda: app.rows(select(Execution.running_at)) not in ([], [None]))
    (runner,) = runners_of(app)

    app.kill()
    app.start()
    eventually(lambda: app.metric("triagebot_steps_total").get(("executions", "ok"), 0) >= 2)
    assert (runners_of(app), app.rows(select(Execution.starts))) == ([runner], [1])

    assert "Cancelled 1 run." in World(app).say(number, "/repro cancel")[0]
    assert runners_of(app) == []

    github.say(number, "/repro")
    eventually(lambda: runners_of(app))
    assert (app.stop(), runners_of(app)) == (0, [])
    app.start()
    eventually(lambda: runners_of(app))
    assert app.rows(select(Execution.starts).order_by(Execution.id)) == [1, 2]


def test_the_runner_inherits_none_of_the_apps_credentials(monkeypatch):
    secrets = [
        "TRIAGEBOT_WEBHOOK_SECRET",
        "TRIAGEBOT_DATABASE_URL",
        "TRIAGEBOT_PRIVATE_KEY_FILE",
        "GH_TOKEN",
        "PGPASSWORD",
    ]
    for name in [*secrets, "TRIAGEBOT_NIGHTLY_INDEX"]:
        monkeypatch.setenv(name, "value")
    monkeypatch.setenv("TRIAGEBOT_EXTRA_PACKAGES", "peft")
    environment = runner_environment(["torch-scatter"])
    assert [name for name, value in environment.items() if value == "value"] == ["TRIAGEBOT_NIGHTLY_INDEX"]
    assert environment["TRIAGEBOT_EXTRA_PACKAGES"] == "peft,torch-scatter"
