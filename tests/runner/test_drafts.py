"""Our own program for an op that a report names, on the simulated device."""

import pytest

from repro_runner.contract import BuildRequest, Limits
from repro_runner.runner import RunnerOptions, run_job
from triagebot.jobs import make_job
from triagebot.report.spec import OpHints, ReproSpec
from triagebot.verdict import decide

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("symptom", "dtype", "fault", "verdict"),
    [
        ("wrong_result", "float16", "cumsum@float16:nan", "reproducible"),
        ("exception", "float32", "cumsum:raise=no such kernel", "reproducible"),
        # Only the larger samples are refused, and the report quotes no error that ties them to it.
        ("exception", "float32", "cumsum:raise:0:100=too large", "needs_info"),
        ("exception", "float64", "topk:nan", "needs_info"),  # the device has no float64 at all
        ("wrong_result", "float32", "cumsum:unsupported", "needs_info"),
    ],
)
def test_only_the_reported_symptom_counts(simulated_build, tmp_path, symptom, dtype, fault, verdict):
    spec = ReproSpec(symptom=symptom, missing=["code"], named_op="cumsum", op_hints=OpHints(dtypes=[dtype]))
    build = BuildRequest(name="stable", python=str(simulated_build("2.12.0", fault)))
    result = run_job(make_job(spec, builds=[build], limits=Limits(trials=1)), RunnerOptions(data_dir=tmp_path))
    assert result.builds[0].outcome == ("shows" if verdict == "reproducible" else "other_failure")
    assert decide(spec, [result]).kind == verdict
