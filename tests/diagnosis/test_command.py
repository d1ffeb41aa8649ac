"""`triagebot diagnose` on whole applications."""

import json
import signal
import subprocess
import sys
import venv

import psutil
import pytest

from tests import toy_torch
from triagebot.api import read_report

DIAGNOSE = ["diagnose", "--json", "--out", "found"]
SHOWS_ITSELF = """
import json, sys
print(json.dumps([__name__, __file__, sys.argv, sys.path, sys.flags.optimize, sys.flags.isolated, sorted(globals())]))
"""
SERVER = """
import pathlib, threading, torch
from secret_model import score

def serve():
    try:
        for (batch,) in iter(lambda: [torch.randn(2, 3, 8, 8)], None):
            score(batch.to("mps"))
    finally:
        pathlib.Path("closed").touch()

print("listening")
threading.Thread(target=serve).start()
"""
MODEL = """import torch

def score(customers):
    return torch.nn.functional.max_pool2d(customers.relu(), 2).sum().item()
"""
COLLECTOR = """
import pathlib, torch
from torch.utils.data import DataLoader

class Evaluator:
    def __init__(self):
        self.outputs = []

    def run(self):
        while True:
            for batch in DataLoader(torch.ones(100_000, 4), 100, num_workers=1):
                for row in batch:
                    self.outputs.append(row.to("mps").relu().exp().neg())

try:
    Evaluator().run()
finally:
    pathlib.Path("closed").touch()
"""


@pytest.fixture
def diagnosed(triagebot):
    return lambda *words: triagebot(*DIAGNOSE, *words)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return toy_torch.write_build(tmp_path_factory.mktemp("toy"), "2.6.0")


@pytest.mark.parametrize("words", [["-O", "app/main.py", "--json", "é"], ["-m", "app.main"], ["-I", "app/main.py"]])
def test_the_application_starts_as_its_interpreter_would_start_it(diagnosed, toy, tmp_path, words):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(SHOWS_ITSELF)
    plain = subprocess.run([toy, *words], cwd=tmp_path, capture_output=True, text=True, check=True)
    ended = diagnosed(toy, *words)
    assert plain.stdout in ended.stderr
    assert json.loads(ended.stdout)["outcome"] == "unsure"


def test_a_failure_is_told_and_an_earlier_report_does_not_stay(diagnosed, toy, tmp_path):
    (tmp_path / "found").mkdir()
    (tmp_path / "found/report.md").write_text("This report was drafted by `triagebot diagnose`.")
    found = json.loads(diagnosed("--", toy, "-c", "open('data.csv')").stdout)
    assert (found["outcome"], found["ending"]) == ("unsure", "failed")
    assert found["error"].startswith("FileNotFoundError")
    assert not (tmp_path / "found/report.md").exists()


def test_an_interpreter_with_no_torch_is_refused_before_the_application_starts(diagnosed, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    ended = diagnosed("--", "bare/bin/python", "-c", "open('started', 'w')")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "has no torch" in ended.stderr
    assert not (tmp_path / "started").exists()


def test_a_leak_in_an_endless_servers_thread_becomes_an_issue(diagnosed, simulated_build, tmp_path):
    python = simulated_build("2.13.0", "max_pool2d:driver_leak:200000")
    (tmp_path / "main.py").write_text(SERVER)
    (tmp_path / "secret_model.py").write_text(MODEL)
    limits = ["--seconds", 300, "--max-memory", "1000GB"]  # the leak is only simulated, and a fast machine gains a lot
    found = json.loads(diagnosed(*limits, "--env", "TORCH_HOME=/secret", python, "main.py").stdout)
    expected = {"outcome": "shows", "counter": "driver", "leak_cause": "per_call", "line": "secret_model.py:4"}
    assert {key: found[key] for key in expected} == expected
    assert (found["relief"], found["ending"]) == ("none", "evidence")
    assert (tmp_path / "closed").exists()
    report = (tmp_path / "found/report.md").read_text()
    assert not any(word in report for word in ("secret", "customers", "score", str(tmp_path)))
    spec = read_report(tmp_path / "found/report.md")
    assert (spec.symptom, spec.in_scope, spec.runnable) == ("leak", True, True)
    assert "max_pool2d" in found["leaking_op"] and "max_pool2d" in spec.code
    assert (tmp_path / "found/curves.png").exists()


@pytest.mark.long
def test_ctrl_c_ends_the_application_and_its_workers_and_gives_the_answer(simulated_build, tmp_path):
    (tmp_path / "main.py").write_text(COLLECTOR)
    command = [
        sys.executable,
        "-m",
        "triagebot",
        *DIAGNOSE,
        "--seconds",
        "300",
        "--",
        simulated_build("2.13.0"),
        "main.py",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for words in (b"finding out why", b" left"):  # the second comes once its variables have been weighed
            assert any(words in line for line in process.stderr)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        found = json.loads(process.communicate()[0])
    assert (found["outcome"], found["ending"], found["variable"]) == ("shows", "interrupted", "self.outputs")
    assert (tmp_path / "closed").exists()
    assert not any(each.is_running() for each in started)
    assert not (tmp_path / "found/report.md").exists()
