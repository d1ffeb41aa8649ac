"""Isolation through the real probe and sandbox, on the simulated device."""

import pytest

from repro_runner.contract import BuildRequest, Isolate, Limits
from repro_runner.runner import RunnerOptions, run_job
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec

pytestmark = pytest.mark.long

PROGRAM = """
import torch
x = torch.randn(6, 8, device="mps", requires_grad=True)
torch.nn.functional.silu(x * 2).sum().backward()
"""


def test_a_crash_on_entering_a_backward_op_is_traced_to_it(simulated_build, tmp_path):
    python = simulated_build("2.12.0", "silu_backward:abort=the kernel failed its assertion")
    spec = ReproSpec(symptom="crash", runnable=True, code=PROGRAM)
    job = make_job(spec, builds=[BuildRequest(name="stable", python=str(python))], device="mps", limits=Limits())
    found = run_job(job.model_copy(update={"search": Isolate()}), RunnerOptions(data_dir=tmp_path)).finding
    assert (found.call.op, found.result.outcome, found.control) == ("aten::silu_backward", "shows", "the CPU")
    assert found.call.conditions.needs == []
