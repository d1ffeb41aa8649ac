from repro_runner.isolation import bug_in
from repro_runner.probe.calls.data import RecordedCall, TensorSpec, dense_strides
from repro_runner.records.evidence import BuildResult
from repro_runner.records.requests import BuildRequest
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec


def tensor(*shape, dtype="float32", **fields):
    return TensorSpec(dtype, shape, fields.pop("strides", dense_strides(shape)), **fields)


def call_of(name, *tensors, args=()):
    inputs = [{"tensor": position} for position in range(len(tensors))]
    return RecordedCall(f"aten::{name}", f"torch.ops.aten.{name}.default", [*inputs, *args], {}, tensors)


def bug_of(symptom, program="import torch\n", device="mps", **seen):
    spec = ReproSpec(symptom=symptom, runnable=True, code=program)
    job = make_job(spec, builds=[BuildRequest(name="bad")], device=device)
    return bug_in(job, BuildResult(name="bad", outcome="shows", shown=4, trials=4, **seen))
