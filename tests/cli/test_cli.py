import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests import toy_torch

TRIAGEBOT = [sys.executable, "-m", "triagebot"]
REPORT = """# Memory leak on MPS [bold]\x1b[31m

Driver memory grows on every call.

```python
import os
import torch
print(os.environ.get("PYTORCH_DEBUG_MPS_ALLOCATOR"), os.environ.get("MODE"))
for _ in range(5000):
    torch.op(device="mps")
```
"""
LEAK = "memory.driver += 500_000"


@pytest.fixture(autouse=True)
def report(tmp_path):
    (tmp_path / "report.md").write_text(REPORT)


@pytest.fixture
def flags(tmp_path):
    def of(**faults):
        versions = {"stable": "2.6.0", "nightly": "2.7.0.dev1"}
        pythons = {
            name: toy_torch.write_build(tmp_path / name, versions[name], fault) for name, fault in faults.items()
        }
        return ["--seconds=3", *(f"--build={name}={python}" for name, python in pythons.items())]

    return of


@pytest.mark.sandboxed
def test_run_prints_the_verdict_and_fills_the_out_folder(triagebot, flags, tmp_path):
    done = triagebot("run", "report.md", *flags(stable=LEAK, nightly="pass"), "--out", "out")
    assert (done.returncode, done.stdout.partition(":")[0]) == (0, "Fixed in nightly")
    assert "▇█" in done.stdout
    assert "stable: confirming" in done.stderr
    out = tmp_path / "out"
    assert json.loads((out / "result.json").read_text())["verdict"] == "fixed_in_nightly"
    program = 'torch.op(device="mps")'
    assert program in (out / "repro.py").read_text() and program in (out / "comment.md").read_text()
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")
    judged = triagebot("judge", "--json", "out/curve-stable.csv", "out/curve-nightly.csv").stdout
    assert [json.loads(line)["trend"] for line in judged.splitlines()] == ["leak", "flat"]


def test_json_is_alone_on_stdout_and_the_maintainers_settings_reach_the_script(triagebot, flags, tmp_path):
    settings = ["--iterations=150", "--debug-allocator", "--env=MODE=a=b", "--out=out"]
    summary = json.loads(triagebot("run", "report.md", "--json", *flags(stable=LEAK), *settings).stdout)
    stable = summary["builds"]["stable"]
    assert (summary["verdict"], stable["counter"], stable["memory"]["iterations"]) == ("reproducible", "driver", 150)
    assert "15 a=b" in (tmp_path / "out/logs/001-stable.log").read_text()


def test_an_edited_spec_is_a_report(triagebot, flags, tmp_path):
    spec = json.loads(triagebot("parse", "report.md", "--json").stdout)
    (tmp_path / "spec.json").write_text(json.dumps({**spec, "symptom": "exception"}))
    summary = json.loads(triagebot("run", "spec.json", "--json", *flags(stable="raise RuntimeError('no')")).stdout)
    assert (summary["symptom"], summary["verdict"]) == ("exception", "reproducible")


@pytest.mark.parametrize(("fault", "status"), [(LEAK, 1), ("pass", 0), ("os.abort()", 125)])
def test_check_speaks_git_bisects_language(triagebot, flags, fault, status):
    assert triagebot("run", "report.md", "--check", *flags(stable=fault)).returncode == status


def test_check_never_calls_a_commit_bad_for_a_broken_build(triagebot):
    assert triagebot("run", "report.md", "--check", "--build=mine=/bin/false").returncode == 125


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "empty.md"], "empty"),
        (["run", "binary.md"], "binary"),
        (["run", "absent.md"], "absent.md"),
        (["run", "report.md", "--build=mine=/bin/false"], "--build mine"),
        (["run", "report.md", "--build=newest"], "is not a build"),
        (["run", "report.md", "--max-memory=lots"], "such as 8GB"),
        (["run", "report.md", "--env=MODE"], "NAME=VALUE"),
        (["run", "report.md", "--wheels=absent"], "not a folder"),
        (["run", "report.md", "--out=report.md"], "report.md"),
        pytest.param(
            ["render", "report.md", "-o", "/dev/full"],
            "disk is full",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full"),
        ),
    ],
)
def test_bad_input_gets_one_clear_line(triagebot, tmp_path, arguments, words):
    (tmp_path / "empty.md").touch()
    (tmp_path / "binary.md").write_bytes(bytes(range(256)))
    done = triagebot(*arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert words in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_behind(flags, tmp_path, stop):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [*TRIAGEBOT, "run", "report.md", *flags(stable="open('started', 'w'); time.sleep(60)")]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as run:
        while "screening" not in run.stderr.readline() and run.poll() is None:
            pass
        while not (family := psutil.Process(run.pid).children(recursive=True)):
            time.sleep(0.05)
        run.send_signal(stop)
        try:
            assert (run.communicate(timeout=60)[1], run.returncode) == ("triagebot: interrupted\n", 130)
        finally:
            run.kill()  # one that hangs must fail this test, and not hold up the run
    assert psutil.wait_procs(family, timeout=10)[1] == []
    assert list(scratch.iterdir()) == []


def test_light_commands_import_nothing_heavy(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "triagebot", "render", "report.md"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "jinja2" in modules
    assert not modules & {"torch", "matplotlib", "fastapi", "sqlalchemy", "github"}
