import json
import subprocess
import sys

import psutil
import pytest
import typer
from typer.testing import CliRunner

from repro_runner.doctor import doctor
from repro_runner.machine import describe_machine
from repro_runner.sandbox import scratch_folder
from tests import toy_torch


def consult(*arguments):
    app = typer.Typer()
    app.command()(doctor)
    result = CliRunner().invoke(app, ["--free-gb=0", *map(str, arguments)], catch_exceptions=False)
    *checks, conclusion = result.stdout.splitlines()
    return result.exit_code, {line.split()[1]: line for line in checks}, conclusion


def test_a_healthy_machine_passes_each_check(simulated_build):
    code, checks, _ = consult("--build", simulated_build("2.6.0"))
    assert code == 0
    assert [name for name, line in checks.items() if line.startswith("ok")] == [
        *("machine", "disk", "uv", "processes", "sandbox", "GPU")
    ]


@pytest.mark.long
def test_the_full_check_measures_each_counter_and_the_ops(forked_trials, simulated_build, tmp_path, monkeypatch):
    monkeypatch.setattr("repro_runner.calibration.SAMPLED_OPS", ("linear",))
    out = tmp_path / "doctor.json"
    code, _, conclusion = consult("--full", "--out", out, "--build", simulated_build("2.16.0", "addmm:scaled:1e-7"))
    measured = {each["name"]: each for each in json.loads(out.read_text())["measurements"]}
    assert {name: each["text"] for name, each in measured.items() if not each["holds"]} == {}
    assert (code, conclusion.startswith("The thresholds hold")) == (0, True)
    assert list(measured) == ["healthy", "allocated", "driver", "process", "ops"]
    assert measured["driver"]["details"]["memory"]["curve"]["counters"]["driver"]
    assert 0 < measured["ops"]["details"]["times_noise"]["aten::linear"] < measured["ops"]["details"]["allowance"]


def test_the_full_check_fails_where_a_healthy_loop_is_not_clear(forked_trials, tmp_path, monkeypatch):
    monkeypatch.setattr("repro_runner.calibration.TRAINING", "import torch\nfor step in range(9): torch.op(1, 'cpu')")
    python = toy_torch.write_build(
        tmp_path / "toy", "2.6.0", ("pass", "setattr(memory, str(calls), b'x' * (2**16 + size))")
    )
    code, checks, conclusion = consult("--full", "--device=cpu", "--out", tmp_path / "doctor.json", "--build", python)
    assert checks["healthy"].startswith("FAIL") and "judged to leak" in checks["healthy"]
    assert (code, "do not hold on this machine (healthy, process)" in conclusion) == (1, True)


def test_each_fault_is_listed_and_the_last_line_names_the_first(tmp_path):
    code, checks, conclusion = consult("--free-gb=1e9", "--build", tmp_path / "python")
    assert code == 1
    assert checks["GPU"].startswith("FAIL") and checks["sandbox"].startswith("ok")
    assert conclusion.startswith("This machine cannot run jobs (disk:") and "make room" in conclusion


def test_a_process_left_in_a_trials_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # out of sight of the tests that run beside this one
    with scratch_folder() as folder, subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=folder) as stray:
        code, checks, _ = consult()
    assert code == 1
    assert f"kill -9 {stray.pid}" in checks["processes"]


def test_a_data_folder_that_breaks_compiling_is_warned_of(tmp_path):
    code, checks, _ = consult("--data-dir", tmp_path / "Big Disk")
    assert code == 0
    assert checks["disk"].startswith("warn") and "torch.compile" in checks["disk"]


def test_a_macos_that_new_wheels_install_on_but_cannot_use_is_warned_of(monkeypatch):
    mac = describe_machine("none").model_copy(update={"macos": "14.7"})
    monkeypatch.setattr("repro_runner.doctor.describe_machine", lambda sandbox: mac)
    assert "no GPU before macOS 15" in consult()[1]["machine"]


def test_the_machine_is_described():
    machine = describe_machine("bubblewrap")
    assert (machine.ram_bytes, machine.sandbox) == (psutil.virtual_memory().total, "bubblewrap")
    assert machine.system.split()[0] == {"linux": "Linux", "darwin": "macOS"}[sys.platform]
    assert machine.chip and (machine.macos is None) == (sys.platform == "linux")
