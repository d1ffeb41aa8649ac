"""A runner refuses a Job that asks for something it does not know, since ignoring that could clear a build."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec


def runner(*arguments):
    return subprocess.run([sys.executable, "-m", "repro_runner", *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"neighbours": True}, "neighbours"),
        ({"builds": [{"name": "stable", "wheel": "x.whl"}]}, "builds.0.wheel"),
        ({"symptom": "overheats"}, "symptom"),
    ],
)
def test_a_job_from_a_later_version_is_refused_with_the_version_that_it_needs(tmp_path, change, named):
    job = make_job(ReproSpec(symptom="crash", runnable=True, code="pass")).model_dump(mode="json")
    (tmp_path / "job.json").write_text(json.dumps({**job, "written_by": "9.1.0", **change}))
    done = runner("run", tmp_path / "job.json", "--out", tmp_path / "out")
    assert done.returncode == 2 and named in done.stderr and "version 9.1.0" in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_runner_tells_its_version():
    assert runner("--version").stdout == f"repro-runner {version('triagebot')}\n"
