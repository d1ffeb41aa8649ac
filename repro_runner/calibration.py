"""`repro-runner doctor --full`: whether the judge's thresholds hold on this machine, by programs with known answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from repro_runner.builds import Build
from repro_runner.judge.events import OpRan
from repro_runner.judge.examiner import Examination
from repro_runner.judge.investigation import Investigation
from repro_runner.judge.op_report import OpReport, run_checked
from repro_runner.launcher import JobContext
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.op_check.allowance import ALLOWANCE
from repro_runner.probe.plan import Plan
from repro_runner.records.base import Counter, Device, Symptom
from repro_runner.records.checking import as_json
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.sandbox import Sandbox

TRAINING = """\
import ctypes
import torch

lose = lambda value: ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))  # as a C extension would
layer = torch.nn.Linear(32, 32).to({device!r})
x = torch.randn(8, 32, device={device!r})
for step in range(100):
    layer.zero_grad()
    loss = layer(x).tanh().sum()
    loss.backward()
    loss.item()
    {leak}
"""
# The bytes to lose in each iteration, and the statement that loses them. A program cannot make `driver` grow alone,
# so its leak is of tensors, and large enough to fill one heap after another.
PLANTED: dict[Counter, tuple[int, str]] = {
    "allocated": (2**14, "lose(torch.ones({size}, dtype=torch.uint8, device=x.device))"),
    "driver": (2**18, "lose(torch.ones({size}, dtype=torch.uint8, device=x.device))"),
    "process": (2**14, "lose(bytearray(b'x') * {size})"),
}
PLANTED_ITERATIONS = 1000  # the judge would stop as soon as one counter has shown the leak
RATE_TOLERANCE = 2  # a factor, since allocators round sizes up

SAMPLED_OPS = (
    *("addmm", "bmm", "conv2d", "cumsum", "exp", "gelu", "index_add", "layer_norm", "linear", "log_softmax"),
    *("max_pool2d", "mean", "scaled_dot_product_attention", "sort", "sum", "tanh", "topk", "var"),
)
SAMPLES = """\
from repro_runner.probe.suite.op_samples import IGNORING_ERRORS, Hints, sample_calls

for op in {ops!r}:
    for dtype in ("float32", "float16"):
        calls = []
        with IGNORING_ERRORS:  # an old torch has no sample in this dtype that runs on the CPU
            calls = sample_calls(op, Hints(dtypes=[dtype], backward=True))
        for call in calls[:: len(calls) // 6 + 1]:
            with IGNORING_ERRORS:  # what the device refuses says nothing about its rounding
                call.moved_to({device!r}).run()
"""
SAMPLES_SECONDS = 900


@dataclass(frozen=True)
class Measurement:
    name: str
    holds: bool
    text: str
    details: dict[str, Any]


def measurements(sandbox: Sandbox, build: Build, device: Device) -> Iterator[Measurement]:
    """Yields each as soon as it is made. The CPU has one counter, and is itself the op check's reference."""

    def context_of(symptom: Symptom, program: str, iterations: int | None = None) -> JobContext:
        builds, limits = [BuildRequest(name=build.name)], Limits(iterations=iterations)
        job = Job(id="doctor", symptom=symptom, device=device, program=program, builds=builds, limits=limits)
        return JobContext(job, sandbox, progress=lambda message: None)

    def judged(leak: str, iterations: int | None = None) -> BuildResult:
        context = context_of("leak", TRAINING.format(device=device, leak=leak), iterations)
        try:
            return Investigation(context).judge([Examination(context.launcher(build))])[0].result()
        finally:
            context.stop_looking_ahead()

    yield _of_the_healthy_loop(judged(""))
    for counter, (size, statement) in PLANTED.items():
        if counter == "process" or counter in BACKENDS[device].counters:
            yield _of_a_planted_leak(judged(statement.format(size=size), PLANTED_ITERATIONS), counter, size)
    if BACKENDS[device].is_gpu:
        context = context_of("wrong_result", SAMPLES.format(ops=SAMPLED_OPS, device=device))
        launcher = context.launcher(build)
        trial = context.answer(lambda: run_checked(launcher, "checking each op", Plan(), seconds=SAMPLES_SECONDS))
        yield _of_the_op_check(OpReport(trial))


def _of_the_healthy_loop(row: BuildResult) -> Measurement:
    floor = row.memory and row.memory.noise_floor
    if row.outcome != "clear" or not floor:
        return Measurement("healthy", False, f"a healthy loop was judged {_outcome_of(row)}", as_json(row))
    margin = min(size for size, _ in PLANTED.values()) / floor
    text = f"level within {floor:,.0f} B per iteration; the smallest planted leak is {margin:.3g} times that"
    return Measurement("healthy", True, text, {"margin": margin, **as_json(row)})


def _of_a_planted_leak(row: BuildResult, counter: Counter, planted: int) -> Measurement:
    rate = row.memory.rates.get(counter, 0) if row.memory else 0
    details = {"planted_bytes": planted, "measured_bytes": rate, **as_json(row)}
    leak = f"a leak of {planted:,} B per iteration"
    if row.outcome != "shows":
        return Measurement(counter, False, f"{leak} was judged {_outcome_of(row)}", details)
    holds = planted / RATE_TOLERANCE <= rate <= planted * RATE_TOLERANCE
    return Measurement(counter, holds, f"{leak} was measured as {rate:,.0f} B", details)


def _outcome_of(row: BuildResult) -> str:
    if row.memory and row.memory.bytes_per_iteration and row.outcome == "shows":
        return f"to leak {row.memory.bytes_per_iteration:,.0f} B per iteration on the {row.memory.counter} counter"
    message = row.failure.message if row.failure else ""
    return f"`{row.outcome}` {row.reason} {message}".strip()


def _of_the_op_check(report: OpReport) -> Measurement:
    errors = dict.fromkeys(sorted(report.checked), 0.0)
    for event in report.trial.all(OpRan):
        if event.times_noise is not None:
            errors[event.op] = max(errors[event.op], event.times_noise)
    details = {
        "allowance": ALLOWANCE,
        "times_noise": errors,
        "divergences": [as_json(divergence) for divergence in report.divergences],
        "unchecked": {event.op: event.reason for event in report.unchecked},
    }
    failed = Measurement("ops", False, "", details)
    if not report.trial.finished or not errors:
        return replace(failed, text=f"torch's samples did not run to their end ({report.trial.last_words[-200:]!r})")
    if report.divergences:
        ops = ", ".join(sorted({divergence.op for divergence in report.divergences}))
        return replace(failed, text=f"either this torch has bugs, or the allowance is too tight, for {ops}")
    worst = max(errors.values())
    text = f"all {len(errors)} kinds are right; the worst is off by {worst:.2g} times its noise, of {ALLOWANCE} allowed"
    return Measurement("ops", True, text, details)
