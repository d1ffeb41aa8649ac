"""A test that is drafted from an isolated call fails on the bug, and on a build that merely returns wrong values."""

import ast
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from repro_runner.isolation.writing.recorded import RecordedValues
from repro_runner.isolation.writing.regression_test import regression_tests
from repro_runner.isolation.writing.seen import Seen
from repro_runner.records.evidence import BuildResult, Curve, Divergence, Failure, IsolatedCall, Memory
from repro_runner.records.findings import Isolated
from repro_runner.records.requests import DraftTest
from tests.isolation.material import bug_of

RATE = 2_000_000
STEPS = list(range(200))
LEAKING = Memory(
    counter="driver",
    bytes_per_iteration=RATE,
    iterations=len(STEPS),
    curve=Curve(line=3, iterations=STEPS, counters={"driver": [RATE * step for step in STEPS]}),
)
CALL = IsolatedCall(
    op="aten::gelu",
    set_up=["torch.manual_seed(0)", "x = torch.randn(4, 8).to(device)"],
    expression="torch.nn.functional.gelu(x)",
    program="",
)
PROGRAM = "import torch\nx = torch.randn(4, 8, device='mps')\nfor _ in range(200):\n    torch.nn.functional.gelu(x)\n"
BUGS = {
    "leak": (f"gelu:driver_leak:{RATE}", {"memory": LEAKING}),
    "exception": ("gelu:raise", {"failure": Failure(kind="exception", name="RuntimeError")}),
    "crash": ("gelu:abort", {"failure": Failure(kind="crash", name="SIGABRT")}),
    "wrong_result": ("gelu:nan", {"divergence": Divergence(op="aten::gelu", error="")}),
}


def drafted(symptom, call=CALL, device="mps", recorded=None, good=None):
    bug = bug_of(symptom, PROGRAM, device, **BUGS[symptom][1])
    good = good or BuildResult(name="good", version="2.10.0", outcome="clear")
    seen = Seen(bug.job, bug.shown, good, isolated=Isolated(call=call, result=bug.shown), recorded=recorded)
    return list(regression_tests(DraftTest(title="gelu is broken on MPS in a great many ways"), bug, seen))


def method_of(draft):
    functions = [node for node in ast.walk(ast.parse(draft.text)) if isinstance(node, ast.FunctionDef)]
    return next(function for function in functions if function.name.startswith("test_"))


@pytest.mark.parametrize("symptom", BUGS)
def test_the_first_draft_is_a_short_method_that_asserts_on_the_values(symptom):
    first, *_ = drafted(symptom)
    statements = [node for node in ast.walk(method_of(first)) if isinstance(node, ast.stmt)]
    assert first.call == CALL and len(statements) <= 13
    assert 'assert_close(run("mps"), run("cpu")' in first.text and "TorchDispatchMode" not in first.text


@pytest.mark.parametrize("symptom", BUGS)
@pytest.mark.parametrize("device", ["mps", "cuda", "cpu"])
def test_a_draft_without_a_value_check_comes_last_and_every_draft_compiles(symptom, device):
    offered = drafted(symptom, device=device, recorded=RecordedValues(place=None, step=5, values=[0.5]))
    has_check = [draft.checks_values for draft in offered]
    assert has_check[0] and has_check == sorted(has_check, reverse=True)
    for draft in offered:
        compile(draft.text, "draft", "exec")
        assert device == "mps" or not re.search(r"""["'.]mps["'.]""", draft.text)


def test_a_test_is_named_after_its_op_or_else_after_the_titles_first_words():
    assert method_of(drafted("leak")[0]).name == "test_gelu_leak"
    assert method_of(drafted("leak", call=None)[0]).name == "test_gelu_broken_great_many"


def test_a_leaks_test_keeps_the_programs_wait():
    first, *_ = drafted("leak", replace(CALL, wait="torch.mps.synchronize()"))
    loop = next(node for node in ast.walk(method_of(first)) if isinstance(node, ast.For))
    assert ast.unparse(loop.body[1]) == "torch.mps.synchronize()"


def test_the_cpu_is_never_held_against_itself():
    first, *rest = drafted("crash", device="cpu", recorded=RecordedValues(place=1, step=5, values=[0.5, 2]))
    assert 'run("cpu")[1].cpu().double().flatten()[::5]' in first.text and "[0.5, 2.0]" in first.text
    assert not [draft for draft in (first, *rest) if 'run("cpu"), run("cpu")' in draft.text]


def test_where_the_fix_is_a_clean_error_the_call_has_to_raise_it():
    refusal = Failure(kind="exception", name="ValueError", message="bad size 3")
    first, *_ = drafted("crash", good=BuildResult(name="good", outcome="clear", failure=refusal))
    assert "with self.assertRaisesRegex(ValueError, 'bad size'):\n            run(\"mps\")" in first.text


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the simulated device needs Linux")
@pytest.mark.parametrize(
    ("symptom", "call"),
    [*((symptom, CALL) for symptom in BUGS), ("leak", None), ("exception", None)],
    ids=[*BUGS, "leak in the whole program", "exception in the whole program"],
)
def test_it_fails_on_the_bug_and_on_wrong_values_and_passes_on_a_healthy_build(
    simulated_build, tmp_path, monkeypatch, symptom, call
):
    monkeypatch.delenv("CI", raising=False)  # with it, torch's `run_tests` needs the XML reporter of PyTorch's own CI
    first, *_ = drafted(symptom, call)
    (tmp_path / "test_regression.py").write_text(first.text)

    def run_on(*faults):
        command = [simulated_build("2.9.1", *faults), "test_regression.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    bad, wrong, healthy = run_on(BUGS[symptom][0]), run_on("gelu:scaled:0.05"), run_on()
    assert bad.returncode == -6 if symptom == "crash" else re.search(first.failure, bad.stderr), bad.stderr
    assert wrong.returncode == 1 and re.search("not close|differs from the CPU", wrong.stderr), wrong.stderr
    assert healthy.returncode == 0 and healthy.stderr.rstrip().endswith("OK"), healthy.stderr
