"""Isolation through the real probe, on the simulated device."""

import pytest

from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest, Isolate
from repro_runner.runner import RunnerOptions, run_job
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.verdict import decide

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("forked_trials")]

PROGRAM = """
import torch
x = torch.randn(6, 8, device="mps", requires_grad=True)
torch.nn.functional.silu(x * 2).sum().backward()
"""


@pytest.mark.sandboxed
def test_a_crash_on_entering_a_backward_op_is_traced_to_it(simulated_build, tmp_path):
    python = simulated_build("2.12.0", "silu_backward:abort=the kernel failed its assertion")
    spec = ReproSpec(symptom="crash", runnable=True, code=PROGRAM)
    job = make_job(spec, builds=[BuildRequest(name="stable", python=str(python))], device="mps", limits=Limits())
    found = run_job(job.model_copy(update={"search": Isolate()}), RunnerOptions(data_dir=tmp_path)).finding
    assert (found.call.op, found.result.outcome, found.control) == ("aten::silu_backward", "shows", "the CPU")
    assert found.call.conditions.needs == []


def verdict_on(simulated_build, tmp_path, code, builds):
    spec = ReproSpec(symptom="wrong_result", runnable=True, code="import torch\n" + code)
    requests = [BuildRequest(name=name, python=str(simulated_build(*build))) for name, build in builds.items()]
    return decide(spec, [run_job(make_job(spec, builds=requests), RunnerOptions(data_dir=tmp_path))]).kind


def test_a_neighbour_counts_where_its_function_runs_another_op(simulated_build, tmp_path):
    code = "torch.nn.functional.linear(*[torch.randn(shape).to('mps') for shape in [(4, 16, 32), (32, 32), (32,)]])"
    builds = {"stable": ["2.12.0", "linear:wrong:1"], "nightly": ["2.14.0.dev20260601", "linear@strided:wrong:1"]}
    assert verdict_on(simulated_build, tmp_path, code, builds) == "partly_fixed"


def test_a_release_with_half_of_the_fix_is_not_called_fixed(simulated_build, tmp_path):
    code = "torch.nn.functional.gelu(torch.randn(8, 8).to('mps'))"
    builds = {
        "reported": ["2.11.0", "gelu:wrong:1"],
        "stable": ["2.12.0", "gelu@float16:wrong:1"],
        "nightly": ["2.14.0.dev20260601"],
    }
    assert verdict_on(simulated_build, tmp_path, code, builds) == "fixed_in_nightly"
