"""Finding the leaking op among 50 distinct ones, against the time of the verdict on the same simulated build.

Needs Linux and the test extra.
"""

import sys
import tempfile
import time
from pathlib import Path

from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from tests.simulator import make_build
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec

OPS = (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "deg2rad", "digamma", "erf"),
    *("erfc", "erfinv", "exp", "exp2", "expm1", "floor", "frac", "i0", "lgamma", "log", "log10", "log1p", "log2"),
    *("logit", "neg", "rad2deg", "reciprocal", "relu", "round", "rsqrt", "sigmoid", "sign", "sin", "sinc", "sinh"),
    *("sqrt", "tan", "tanh", "trunc", "sum", "mean", "prod", "max", "min", "std", "tril", "triu"),
)
LEAKING_OP = "sinh"
PROGRAM = 'import torch\nx = torch.rand(16, 16, device="mps")\nfor step in range(100_000):\n' + "".join(
    f"    torch.{op}(x)\n" for op in OPS
)
BAR = 3


def main() -> bool:
    steps: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        fault = make_build.fault(f"{LEAKING_OP}:driver_leak:400000")
        python = make_build.write_venv(Path(scratch, "stable"), "2.12.0", [fault])
        spec = ReproSpec(symptom="leak", runnable=True, code=PROGRAM)
        job = make_job(spec, builds=[BuildRequest(name="stable", python=str(python))], device="mps")

        def note_step(message: str) -> None:
            steps.setdefault(message, time.monotonic())

        result = run_job(job, RunnerOptions(data_dir=Path(scratch, "data")), note_step)
        ended = time.monotonic()
    first_trial = min(at for message, at in steps.items() if message.startswith("stable"))
    search = min(at for message, at in steps.items() if "finding the op" in message)
    ratio, found = (ended - search) / (search - first_trial), result.builds[0].leaking_op
    print(f"found {found} among {len(OPS)} ops in {ended - search:.1f} s; the verdict: {search - first_trial:.1f} s")
    print(f"times the verdict's own: {ratio:.2f} (bar: {BAR})")
    return found == f"aten::{LEAKING_OP}" and ratio < BAR


if __name__ == "__main__":
    sys.exit(not main())
