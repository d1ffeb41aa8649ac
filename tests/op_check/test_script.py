"""The rendered script on the simulated device, read by its journal. Each fixture is one process."""

import subprocess
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from repro_runner.judge.events import Diverged, OpRan, read_events
from repro_runner.probe.journal import EVENTS_FILE, UNDER_WAY_FILE
from repro_runner.records.checking import checked
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script

VALUES = Path(__file__).parents[1] / "evaluation" / "corpus" / "values"
VARIED = """
    import sys, threading, torch
    torch.manual_seed(0)
    x = torch.rand(4, 4, device="mps")
    print(x.tolist(), torch.randn(2, device="mps").tolist(), torch.rand(2).tolist())
    x.cos().sin().tanh()
    x.log()
    x.sqrt(), x.repeat(8, 8).sqrt()
    x.take(torch.tensor([99], device="mps"))
    torch.rand_like(torch.empty(3, 1, 1, 1, 1, 1, device="mps"))
    with torch.inference_mode():
        x.argsort()
        torch.nn.functional.linear(x, x, x[0])
    z = torch.complex(x, x.T)
    print(torch.allclose(torch.linalg.pinv(z).cpu(), torch.linalg.pinv(z.cpu()), atol=1e-3))
    thread = threading.Thread(target=lambda: x.abs())
    thread.start(), thread.join()
    print("sympy" in sys.modules)
    x.erf()
"""
FAULTS = [
    *("cos:nan", "log:scaled:0.01", "sqrt:scaled:0.01:100", "sqrt:scaled:0.00001", "take:lenient"),
    *("rand_like:repeated", "addmm:wrong", "erf:raise=the device's own error"),
]


def run_script(python, code, folder, *flags):
    script = folder / "repro.py"
    script.write_text(render_script(ReproSpec(symptom="wrong_result", runnable=True, code=textwrap.dedent(code))))
    ended = subprocess.run([python, script, "--journal", folder, *flags], capture_output=True, text=True)
    events = read_events((folder / EVENTS_FILE).read_bytes(), checked)
    ops = [event for event in events if isinstance(event, OpRan)]
    return SimpleNamespace(
        lines=ended.stdout.splitlines(),
        stderr=ended.stderr,
        status=ended.returncode,
        ops=ops,
        checked={event.op for event in ops if event.status == "checked"},
        unchecked={event.op: event.reason for event in ops if event.status != "checked"},
        divergences=[event for event in events if isinstance(event, Diverged)],
        under_way=(folder / UNDER_WAY_FILE).read_text(),
    )


@pytest.fixture(scope="module")
def varied(simulated_build, tmp_path_factory):
    return run_script(simulated_build("2.13.0", *FAULTS), VARIED, tmp_path_factory.mktemp("varied"))


def test_each_faulty_op_is_named_and_not_those_that_pass_its_values_on(varied):
    assert [(event.op, event.kind, event.certain, event.line) for event in varied.divergences] == [
        ("aten::cos", "value", True, 6),
        ("aten::log", "value", True, 7),
        ("aten::sqrt", "value", False, 8),
        ("aten::sqrt", "value", True, 8),
        ("aten::take", "accepted", True, 9),
        ("aten::rand_like", "random", True, 10),
        ("aten::linear", "value", True, 13),
    ]
    assert {"aten::sin", "aten::tanh", "aten::rand", "aten::randn", "aten::sort"} <= varied.checked


def test_the_size_of_an_error_is_noted_again_when_it_doubles(varied):
    errors = [event.relative_error for event in varied.ops if event.op == "aten::sqrt"]
    assert errors == pytest.approx([1e-5, 1e-2], rel=0.05)


def test_the_program_meets_the_devices_own_values_and_errors(varied):
    device, cpu = torch.Generator().manual_seed(1), torch.Generator().manual_seed(0)  # the simulator adds 1 to a seed
    draws = [torch.rand(4, 4, generator=device), torch.randn(2, generator=device), torch.rand(2, generator=cpu)]
    assert varied.lines[:2] == [" ".join(str(draw.tolist()) for draw in draws), "True"]
    assert (varied.status, varied.under_way) == (1, "") and "the device's own error" in varied.stderr


def test_work_in_another_thread_is_checked_too(varied):
    assert "aten::abs" in varied.checked and not varied.unchecked


def test_the_check_imports_no_compiler(varied):
    assert varied.lines[2] == "False"  # the compiler would bring sympy


def test_ops_can_be_skipped_and_like_calls_let_through(simulated_build, tmp_path):
    code = """
        import torch
        x = torch.zeros(2, device="mps")
        x.cos()
        for values in (x, x, x + 1):
            values.sin()
        for values in (x, x, x[:1] + 1):
            values.tan()
    """
    python = simulated_build("2.13.0", "cos:nan", "sin:scaled", "tan:scaled")
    run = run_script(python, code, tmp_path, "--skip-op", "aten::cos", "--first-calls", "2")
    assert ([event.op for event in run.divergences], list(run.unchecked)) == (["aten::tan"], ["aten::cos"])


@pytest.mark.long
def test_a_real_gpus_rounding_is_never_called_wrong(simulator, tmp_path, monkeypatch):
    answers = {}
    for recording in VALUES.glob("*.pt"):
        for op, calls in torch.load(recording).items():
            answers.setdefault(op, {}).update(calls)
    torch.save(answers, tmp_path / "answers.pt")
    python = simulator.write_venv(tmp_path / "build", "2.13.0", [], tmp_path / "answers.pt")
    monkeypatch.setenv("MPS_SIMULATOR_REPLAYED", str(tmp_path / "replayed.txt"))
    run = run_script(python, "".join(path.read_text() for path in sorted(VALUES.glob("*.py"))), tmp_path)
    assert (run.status, run.divergences, run.unchecked) == (0, [], {})
    assert {line.split()[0] for line in (tmp_path / "replayed.txt").read_text().splitlines()} == set(answers)


@pytest.mark.long
def test_small_planted_errors_are_never_cleared(simulated_build, tmp_path):
    faults = {
        "matmul-long-sums": "mm@float16:scaled:0.02",
        "attention": "_softmax@float16:scaled:0.03",
        "layer-norm-summed": "native_layer_norm@float16:last:0.25",
        "embedding-backward": "embedding_dense_backward:scaled:0.01",
        "inverse-ill-conditioned": "linalg_inv_ex:scaled:0.5",
        "topk-unsorted": "topk:last:1",
        "scatter-to-the-same-place": "scatter_:wrong:100",
    }
    code = "".join((VALUES / f"{name}.py").read_text() for name in faults)
    run = run_script(simulated_build("2.13.0", *faults.values(), "bmm:coarse"), code, tmp_path)
    planted = {f"aten::{fault.split(':')[0].split('@')[0]}" for fault in faults.values()}
    assert {event.op for event in run.divergences if event.certain} == planted | {"aten::bmm"}


@pytest.mark.long
def test_a_graph_from_torch_compile_is_checked(simulated_build, tmp_path):
    code = """
        import torch
        def slightly_off(graph, inputs):
            return lambda *given: [output * 1.01 for output in graph(*given)]
        x = torch.randn(8, 8).to("mps").requires_grad_()
        torch.compile(lambda x: (x @ x).relu(), backend="eager")(x).sum().backward()
        torch.compile(lambda x: (x @ x).tanh(), backend=slightly_off)(x)
    """
    run = run_script(simulated_build("2.13.0"), code, tmp_path)
    assert ([(event.op, event.line) for event in run.divergences], run.unchecked) == ([("torch.compile", 7)], {})
