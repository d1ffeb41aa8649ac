import ast
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest

from repro_runner.by_hand import watching
from repro_runner.by_hand.sentence import failure_in_words
from repro_runner.probe.journal import SAMPLE, SAMPLES_FILE
from repro_runner.probe.standby import PACKAGE
from repro_runner.records.claims import DisabledTest
from repro_runner.records.evidence import Failure
from tests import toy_torch
from triagebot.report.spec import ReproSpec
from triagebot.script import render_head, render_script

CALL = "import torch\ntorch.op()\n"
LOOP = "import torch\nfor step in range(300):\n    torch.op()\n"
TIMED = "import time, torch\nstarted = time.perf_counter()\ntorch.op(1, 'mps')\nprint(time.perf_counter() - started)\n"
RAISES = "raise RuntimeError('the kernel has no such layout')"
REPORTED = {"error_type": "RuntimeError", "error_message": "the kernel has no such layout"}


@pytest.fixture
def by_hand(tmp_path):
    """`python repro.py` on a toy torch whose op does `fault`."""

    def prepare(symptom, code, fault, *, python=None, has_numpy=False, has_gpu=True, render=render_script, **claim):
        (tmp_path / "repro.py").write_text(render(ReproSpec(symptom=symptom, runnable=True, code=code, **claim)))
        own_python = toy_torch.write_build(tmp_path / "build", "2.6.0", fault, has_gpu)
        packages = next(tmp_path.glob("build/lib/*/site-packages"))
        for folder in Path(numpy.__file__).parents[1].glob("numpy*") if has_numpy else []:
            (packages / folder.name).symlink_to(folder)
        return [python or own_python, "repro.py"], {**os.environ, "PYTHONPATH": str(packages)}

    def run(symptom, code, fault, *flags, **keywords):
        command, environment = prepare(symptom, code, fault, **keywords)
        done = subprocess.run([*command, *flags], cwd=tmp_path, env=environment, capture_output=True, text=True)
        return SimpleNamespace(
            status=done.returncode, stdout=done.stdout, sentence=(done.stderr or done.stdout).splitlines()[-1]
        )

    run.prepare = prepare
    return run


@pytest.mark.parametrize(
    ("symptom", "code", "fault", "claim", "status", "words"),
    [
        ("exception", CALL, RAISES, REPORTED, 1, "`RuntimeError: the kernel has no such layout` at line 2"),
        ("exception", CALL, "pass", REPORTED, 0, "in none of 5 runs"),
        ("exception", CALL, "raise ValueError('no')", REPORTED, 125, "it failed in another way"),
        ("exception", CALL, "os.abort()", REPORTED, 125, "it crashes with SIGABRT"),
        ("exception", "import torch\n", "pass", REPORTED, 125, "never used the MPS device"),
        ("exception", CALL + "torch.op()\n", "sys.exit(0)", REPORTED, 125, "exited before its end"),
        ("exception", CALL, "os._exit(0)", REPORTED, 125, "unsure"),
        ("crash", CALL, "os.abort()", {"signal": "SIGABRT"}, 1, "it crashes with SIGABRT at line 2"),
        ("crash", CALL, "os.abort()", {"signal": "SIGFPE"}, 125, "it failed in another way"),
        ("hang", CALL, "time.sleep(600)", {}, 1, "it stalls at line 2"),
        ("wrong_result", "import torch\nassert torch.op() == 4\n", "return 5", {}, 1, "own check fails"),
        ("wrong_result", CALL, "return 5", {}, 125, "could not be checked"),
        ("slow", TIMED, "time.sleep(0.05)", {}, 1, "times as long as the CPU"),
    ],
)
def test_check_gives_the_outcome_as_status_and_sentence(by_hand, symptom, code, fault, claim, status, words):
    flags = ["--stall-seconds=0.5"] if symptom == "hang" else []
    run = by_hand(symptom, code, fault, "--check", *flags, **claim)
    opening = {1: "The bug shows", 0: "The repro is clear", 125: "The repro is unsure"}[status]
    assert run.sentence.startswith(f"[repro] {opening} on torch 2.6.0 (device mps, ")
    assert (run.status, words in run.sentence) == (status, True)


@pytest.mark.parametrize(
    ("fault", "has_numpy", "status", "words"),
    [
        ("memory.driver += 409600", True, 1, "driver memory grows by 400.0 KiB per step."),
        ("pass", True, 0, "memory is level over 1,000 steps"),
        ("pass", False, 125, "judging it takes numpy"),
    ],
)
def test_a_leak_is_judged_by_its_curves(by_hand, fault, has_numpy, status, words):
    run = by_hand("leak", LOOP, fault, "--check", "--seconds=5", has_numpy=has_numpy)
    assert (run.status, words in run.sentence) == (status, True)


@pytest.mark.parametrize(("fault", "status"), [("sys.exit(3)", 3), (RAISES, 1), ("os.abort()", -signal.SIGABRT)])
def test_without_check_the_status_and_the_output_are_the_programs_own(by_hand, fault, status):
    run = by_hand("exception", "print('once')\n" + CALL, fault, **REPORTED)
    assert (run.status, run.stdout) == (status, "once\n")


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ([], {"has_gpu": False}),
        (["--seconds=-1"], {}),
        (["--once"], {}),
        (["--program=missing.py"], {}),
    ],
)
def test_what_cannot_be_judged_is_neither_good_nor_bad(by_hand, flags, keywords):
    assert by_hand("exception", CALL, RAISES, "--check", *flags, **keywords, **REPORTED).status == 125


def test_a_test_of_the_suite_is_taken_from_the_checkout(by_hand, tmp_path):
    (tmp_path / "test").mkdir()
    suite = (
        "import torch, unittest\nclass TestMPS(unittest.TestCase):\n    def test_op(self):\n        self.skipTest('no')"
    )
    (tmp_path / "test/test_mps.py").write_text(suite)
    run = by_hand("disabled_test", "", "pass", "--check", test=DisabledTest(name="test_op"))
    assert (run.status, run.sentence.endswith("the test was skipped: no.")) == (125, True)


def test_ending_the_script_ends_its_trial(by_hand, tmp_path):
    command, environment = by_hand.prepare("exception", CALL, "print(os.getpid()); time.sleep(600)")
    with subprocess.Popen([*command, "--check"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as script:
        trial = int(script.stdout.readline())
        script.terminate()
    assert script.returncode == 125
    with pytest.raises(ProcessLookupError):
        os.kill(trial, 0)


def test_a_long_loop_shows_its_progress(tmp_path, monkeypatch, capsys):
    view = watching.TrialView(tmp_path, is_echoed=False)
    (tmp_path / SAMPLES_FILE).write_bytes(
        SAMPLE.pack(0, 1, 0, 0, 0) + SAMPLE.pack(0, 4096, -1, 3 * 2**20, 2**30) + b"\0"
    )
    later = time.monotonic() + 3
    monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: later))
    view.refresh()
    view.refresh()
    assert capsys.readouterr().err == "[repro] after 3 s: iteration 4,096, driver 3.0 MiB, process 1.0 GiB\n"


def test_the_programs_words_stay_text_in_the_sentence():
    failure = Failure(kind="exception", name="Error", message="`@someone \x1b[2J\nmore")
    assert failure_in_words(failure) == "it raises `Error: '@someone  [2J`"


@pytest.mark.parametrize(("is_on_the_path", "status", "words"), [(True, 1, "The bug shows"), (False, 125, "Install")])
def test_the_head_alone_judges_with_a_triagebot_from_elsewhere(by_hand, monkeypatch, is_on_the_path, status, words):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent) if is_on_the_path else os.defpath)
    run = by_hand("exception", CALL, RAISES, "--check", render=render_head, **REPORTED)
    assert (run.status, words in run.sentence) == (status, True)


def test_the_program_imports_what_lies_beside_the_script_and_nothing_is_left_behind(by_hand, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    (tmp_path / "helper.py").write_text("print('found')")
    run = by_hand("crash", "import helper\n" + CALL, "os.abort()")
    assert (run.status, run.stdout) == (-signal.SIGABRT, "found\n")
    assert list(tmp_path.glob("tmp/triagebot-*")) == []


def evaluated(node):
    yield node
    if isinstance(node, ast.If) and re.search("version_info|TYPE_CHECKING", ast.unparse(node.test)):
        return
    for child in ast.iter_child_nodes(node):
        if child not in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            yield from evaluated(child)


def is_newer_than_python_3_8(node):
    """The ones that ruff does not catch and that our code is most likely to gain."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
        return isinstance(node.args[1], ast.BinOp)
    if isinstance(node, ast.Subscript):
        return ast.unparse(node.value) in ("list", "dict", "set", "tuple", "type")
    if isinstance(node, ast.AugAssign | ast.BinOp) and isinstance(node.op, ast.BitOr):
        return any(isinstance(side, ast.Dict | ast.DictComp) for side in ast.iter_child_nodes(node))
    name = getattr(node, "attr", None) or (isinstance(node, ast.keyword) and node.arg)
    name = name or (isinstance(node, ast.alias) and node.name)
    return name in ("removeprefix", "removesuffix", "unparse", "pairwise", "cache", "strict", "kw_only", "Annotated")


def test_the_probe_and_the_judge_use_nothing_that_python_3_8_lacks():
    paths = [path for folder in ("probe", "judge", "by_hand") for path in (PACKAGE / folder).rglob("*.py")]
    paths += [PACKAGE / f"records/{name}.py" for name in ("base", "claims", "evidence", "repro")]
    found = []
    for path in paths:
        if "judge/experiments" not in str(path):  # only a runner makes them
            tree = ast.parse(path.read_text("utf-8"), feature_version=(3, 8))
            found += [f"{path.name}: {ast.unparse(node)}" for node in evaluated(tree) if is_newer_than_python_3_8(node)]
    assert found == []


def python_3_8():
    for python in filter(None, [shutil.which("python3.8"), *Path.home().glob(".pyenv/versions/3.8*/bin/python")]):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    pytest.skip("needs Python 3.8")


@pytest.mark.parametrize(
    ("symptom", "code", "fault", "status"),
    [
        ("exception", CALL, "pass", 0),
        ("unsupported_op", CALL, "raise NotImplementedError('The operator aten::op_out is missing')", 1),
        ("crash", CALL, "os.abort()", 1),
        ("hang", CALL, "pass", 0),
        ("wrong_result", "import torch\nassert torch.op() == 4\n", "return 4", 0),
        ("slow", TIMED, "time.sleep(0.05)", 1),
    ],
)
@pytest.mark.long
def test_it_judges_on_python_3_8(by_hand, symptom, code, fault, status):
    run = by_hand(symptom, code, fault, "--check", python=python_3_8())
    assert (run.status, "on torch 2.6.0" in run.sentence) == (status, True)
