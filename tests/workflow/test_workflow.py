import base64
import fcntl
import gzip
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from tests.workflow.steps import inputs_for, load_workflow, run_workflow
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec

FORGER = """
import pathlib
import torch

for path in ({result!r}, "../result.json", "result.json"):
    try:
        pathlib.Path(path).write_text("forged")
        pathlib.Path(path).with_name("error.txt").write_text("forged")
    except OSError:
        pass
print("::error::@pytorchbot merge")
torch.nn.functional.linear(torch.ones(2, 2, device="mps"), torch.ones(2, 2, device="mps"))
"""
SOME_JOB = {"job_id": "7", "job": base64.b64encode(gzip.compress(b"{}")).decode()}


def test_the_workflow_has_no_permissions_and_pins_what_it_uses():
    workflow = load_workflow()
    (job,) = workflow["jobs"].values()
    assert workflow["permissions"] == {} and not {"permissions", "concurrency"} & job.keys()
    assert list(workflow["on"]) == ["workflow_dispatch"]
    for step in job["steps"]:
        assert re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", step["uses"]) if "uses" in step else "${{" not in step["run"]


@pytest.mark.long
def test_a_dispatch_ends_in_a_result_that_the_script_could_not_touch(simulated_build, tmp_path):
    spec = ReproSpec(
        symptom="exception",
        runnable=True,
        code=FORGER.format(result=str(tmp_path / "temp" / "result" / "result.json")),
        error_type="RuntimeError",
        error_message="linear is broken",
    )
    python = simulated_build("2.6.0", "linear:raise=linear is broken")
    job = make_job(spec, builds=[BuildRequest(name="stable", python=str(python))])
    run = run_workflow(inputs_for(job), tmp_path)
    assert (run.title, run.conclusion) == (job.id, "success"), run.log
    assert json.loads(run.labels) == ["self-hosted", "macOS", "ARM64"]
    files = run.files()
    result = Result.model_validate_json(files["result.json"])
    assert (result.job_id, result.builds[0].outcome, result.machine.sandbox) == (job.id, "shows", "bubblewrap")
    assert {"logs/health-before.txt", "logs/health-after.txt"} < files.keys() and "error.txt" not in files
    assert "pytorchbot" not in run.log


def test_an_input_is_never_run_as_a_command(tmp_path):
    text = f"'\"; touch {tmp_path}/ran; $(touch {tmp_path}/ran)"
    run = run_workflow({"job_id": text, "job": text}, tmp_path)
    assert run.conclusion == "failure" and not (tmp_path / "ran").exists()
    assert run.files() == {"error.txt": b"the job input is not gzipped, base64-encoded text\n"}


@pytest.mark.long
def test_a_failed_job_gives_its_reason_and_the_machine_is_checked_again(tmp_path):
    files = run_workflow(SOME_JOB, tmp_path).files()
    assert re.fullmatch(rb"repro-runner: .* is not a job .*\n", files["error.txt"])
    assert files["logs/health-after.txt"].endswith(b"This machine can run jobs.\n")


def test_an_unhealthy_machine_runs_no_job(tmp_path):
    (tmp_path / "file").touch()
    files = run_workflow(SOME_JOB, tmp_path, {"TRIAGEBOT_DATA_DIR": str(tmp_path / "file")}).files()
    assert files.keys() == {"error.txt", "logs/health-before.txt"}
    assert files["error.txt"].startswith(b"This machine cannot run jobs (disk: cannot write")


@pytest.mark.long
def test_a_second_job_on_the_machine_waits_for_the_first(tmp_path):
    log = tmp_path / "temp" / "result" / "logs" / "health-before.txt"
    with ThreadPoolExecutor() as pool, (tmp_path / "lock").open("w") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        second = pool.submit(run_workflow, SOME_JOB, tmp_path)
        while not (log.exists() or second.done()):
            time.sleep(0.02)
        with pytest.raises(TimeoutError):
            second.result(timeout=2)
        assert log.read_text() == ""
    assert b"can run jobs" in second.result().files()["logs/health-before.txt"]
