import textwrap
from types import SimpleNamespace

import pytest

from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from tests import toy_torch
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.verdict import decide

VERSIONS = {"reported": "2.5.1", "stable": "2.6.0", "nightly": "2.7.0.dev20250125"}


@pytest.fixture
def investigate_on(tmp_path, forked_trials):
    """Runs a program on the given interpreters, with the real probe and judge."""

    def investigate(symptom, code, pythons, *, device="mps", limits=None, **claim):
        spec = ReproSpec(symptom=symptom, runnable=True, code="import torch\n" + textwrap.dedent(code), **claim)
        builds = [BuildRequest(name=name, python=str(python)) for name, python in pythons.items()]
        job = make_job(spec, builds=builds, device=device, limits=Limits(**{"seconds": 6, **(limits or {})}))
        result = run_job(job, RunnerOptions(data_dir=tmp_path / "data", logs=tmp_path / "logs"))
        rows = {build.name: build for build in result.builds}
        return SimpleNamespace(
            verdict=decide(spec, [result], forced=True).kind,
            control=result.control,
            result=result,
            logs=sorted(log.name for log in (tmp_path / "logs").glob("*")),
            **rows,
        )

    return investigate


@pytest.fixture
def investigate(investigate_on, tmp_path):
    """The same on toy builds: `stable="memory.driver += 1000"` is what `torch.op()` does on that build."""

    def on_toys(symptom, code, op_seconds=0, **keywords):
        faults = {name: keywords.pop(name) for name in VERSIONS if name in keywords}
        pythons = {
            name: toy_torch.write_build(tmp_path / name, VERSIONS[name], fault, op_seconds=op_seconds)
            for name, fault in faults.items()
        }
        return investigate_on(symptom, code, pythons, **keywords)

    return on_toys
