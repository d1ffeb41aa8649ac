"""A runner refuses a Job that asks for something it does not know, since ignoring that could clear a build."""

import json
from importlib.metadata import version

import pytest

from repro_runner.cli import main
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from tests import toy_torch
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"neighbours": True}, "neighbours"),
        ({"builds": [{"name": "stable", "wheel": "x.whl"}]}, "builds.0.wheel"),
        ({"symptom": "overheats"}, "symptom"),
    ],
)
def test_a_job_from_a_later_version_is_refused_with_the_version_that_it_needs(call_main, tmp_path, change, named):
    job = make_job(ReproSpec(symptom="crash", runnable=True, code="pass")).model_dump(mode="json")
    (tmp_path / "job.json").write_text(json.dumps({**job, "written_by": "9.1.0", **change}))
    done = call_main(main, "run", tmp_path / "job.json", "--out", tmp_path / "out")
    assert done.returncode == 2 and named in done.stderr and "version 9.1.0" in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_runner_tells_its_version(call_main):
    assert call_main(main, "--version").stdout == f"repro-runner {version('triagebot')}\n"


def test_a_stored_job_runs_with_the_settings_that_its_script_stated(tmp_path):
    python = toy_torch.write_build(tmp_path / "build", "2.6.0")
    program = "import os, sys\nraise RuntimeError(sys.argv[1] + os.environ['MODE'])\n"
    script = "PROGRAM = ''\nARGUMENTS = ['a']\nENVIRONMENT = {'MODE': 'b'}\nraise SystemExit('never run')\n"
    builds = [BuildRequest(name="old", python=str(python))]
    job = Job(id="1", symptom="exception", device="cpu", program=program, script=script, builds=builds)
    assert run_job(job, RunnerOptions(data_dir=tmp_path)).builds[0].failure.message == "ab"
