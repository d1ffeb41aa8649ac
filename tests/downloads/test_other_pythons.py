"""Runs the probe and the standalone script on the Pythons that a build can have, which come from conda-forge.

Each gets the toy torch. The oldest also gets conda-forge's CPU build of torch, since the op check needs a real one.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from repro_runner.builds.wheels import OTHER_PYTHONS
from repro_runner.probe.standby import starting_files
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from tests import toy_torch
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script

pytestmark = pytest.mark.downloads

OLDEST, OF_CI_WHEELS, NEWEST = min(OTHER_PYTHONS), (3, 12), max(OTHER_PYTHONS)
CALL = "torch.op()"
REPORTS = {
    "leak": ("def run():\n    for step in range(300):\n        torch.op()\nrun()", "memory.driver += 50_000", {}),
    "exception": (f"try:\n    {CALL}\nexcept RuntimeError: pass", "raise RuntimeError('no')", {"error_message": "no"}),
    "crash": (CALL, "os.abort()", {"signal": "SIGABRT"}),
    "hang": (CALL, "time.sleep(60)", {}),
}
IMPORT_ALL = """
import importlib, pkgutil, repro_runner.judge.symptoms, repro_runner.probe
for package in (repro_runner.probe, repro_runner.judge.symptoms):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
"""
CHECK_OPS = """
import torch
from repro_runner.probe.op_check.checking import OpChecker
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.draws import DrawCheck
from repro_runner.probe.op_check.operands import OpCall

for factor in (1, 1.01):
    device = lambda call: call.run() * factor
    checker = OpChecker(device, Journal(None), DrawCheck(device, ""), 2**30)
    outcome = checker.run(OpCall(torch.ops.aten.mm.default, [torch.randn(8, 8), torch.randn(8, 8)], {}))[1]
    print(outcome.status, bool(outcome.mistake))
"""


def conda_python(version):
    name = "{}.{}".format(*version)
    folder = Path(__file__).parents[2] / ".cache" / f"python{name}"
    packages = [f"python={name}", "numpy", *(["pytorch=*=cpu_generic*"] if version == OLDEST else [])]
    if not (folder / "whole").exists():
        conda = shutil.which("micromamba") or shutil.which("conda") or pytest.fail("Install micromamba or conda.")
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--quiet", "--yes", "--prefix", folder, "--override-channels", "--channel", "conda-forge"]
        subprocess.run([conda, "create", *options, *packages], check=True)
        (folder / "whole").touch()
    return folder / "bin" / "python"


@pytest.fixture(scope="module", params=[OLDEST, OF_CI_WHEELS, NEWEST], ids=lambda version: "{}.{}".format(*version))
def python(request):
    return conda_python(request.param)


def toy_build(python, folder, fault):
    toy_torch.write_build(folder / "ours", "2.6.0", fault)
    subprocess.run([python, "-m", "venv", "--without-pip", "--system-site-packages", folder / "its"], check=True)
    shutil.copy(next(folder.glob("ours/lib/*/site-packages/torch.py")), next(folder.glob("its/lib/*/site-packages")))
    return folder / "its" / "bin" / "python"


def spec_of(symptom):
    code, _, claim = REPORTS[symptom]
    return ReproSpec(symptom=symptom, runnable=True, code=f"import torch\n{code}\n", **claim)


def outcomes(spec, pythons, folder, **options):
    builds = [BuildRequest(name=name, python=str(python)) for name, python in pythons.items()]
    job = make_job(spec, builds=builds, limits=Limits(seconds=6, stall_seconds=1, trials=2), **options)
    return [(row.outcome, row.reason) for row in run_job(job, RunnerOptions(data_dir=folder)).builds]


def printed_by(python, code, folder):
    for name, content in starting_files().items():
        (folder / name).write_bytes(content)
    return subprocess.check_output([python, "-B", "-c", code], cwd=folder, text=True)


def test_each_module_of_the_probe_and_each_symptom_imports(python, tmp_path):
    assert printed_by(python, IMPORT_ALL + "print('all')", tmp_path) == "all\n"


@pytest.mark.parametrize("symptom", REPORTS)
def test_a_symptom_shows_on_its_build_alone(python, symptom, tmp_path):
    faults = {"stable": REPORTS[symptom][1], "nightly": "pass"}
    pythons = {name: toy_build(python, tmp_path / name, fault) for name, fault in faults.items()}
    rows = outcomes(spec_of(symptom), pythons, tmp_path)
    assert [outcome for outcome, _ in rows] == ["shows", "clear"], rows


def test_the_standalone_script_judges_itself(python, tmp_path):
    (tmp_path / "repro.py").write_text(render_script(spec_of("leak")))
    argv = [toy_build(python, tmp_path, REPORTS["leak"][1]), "repro.py"]
    ended = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert "The bug shows on torch 2.6.0" in ended.stderr


def test_the_op_check_works_with_a_real_torch_on_the_oldest(tmp_path):
    assert printed_by(conda_python(OLDEST), CHECK_OPS, tmp_path).splitlines() == ["checked False", "checked True"]


def test_a_real_torch_on_the_oldest_is_judged_on_the_cpu(tmp_path):
    code = "import torch\nkept = torch.ones(2, device='mps')\ntorch.ones(3, device='mps') + kept\n"
    spec = ReproSpec(symptom="exception", runnable=True, code=code, error_message="The size of tensor a (3) must match")
    assert outcomes(spec, {"stable": conda_python(OLDEST)}, tmp_path, device="cpu")[0][0] == "shows"
