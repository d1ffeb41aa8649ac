"""What each executor hands to a real runner. The local one runs real jobs in test_story.py."""

import pytest

from repro_runner.records.requests import BuildRequest
from tests.app.material import LSTM, headline
from tests.workflow.steps import inputs_for, run_workflow
from triagebot.app.executors.local import runner_environment

LEAK = "lstm:driver_leak:800000"
SMALL_LSTM = LSTM.replace("= 256", "= 4").replace("steps = 10", "steps = 1")


@pytest.mark.long
def test_the_workflows_own_steps_bring_a_verdict_back(world, simulated_build, tmp_path):
    python = str(simulated_build("2.6.0", LEAK))

    def on_a_mac_with_one_build(run):
        job = run.job.model_copy(update={"builds": [BuildRequest(name="stable", python=python)]})
        return run_workflow(run.inputs | inputs_for(job), tmp_path / "runner").files()

    world.github.runner = on_a_mac_with_one_build
    (comment,) = world.comments(world.open(SMALL_LSTM))
    assert "reproduc" in headline(comment) and "```mermaid" in comment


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
