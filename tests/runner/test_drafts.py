"""Our own program for an op that a report names, on the simulated device."""

import pytest

from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from triagebot.jobs import make_job
from triagebot.report.spec import OpHints, ReproSpec
from triagebot.verdict import decide

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("forked_trials")]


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


def test_a_draft_reaches_a_rank_that_no_sample_has_and_leaves_out_float64(simulated_build, tmp_path):
    spec = ReproSpec(symptom="crash", missing=["code"], named_op="softmax", op_hints=OpHints(rank=5))
    builds = [
        BuildRequest(name="stable", python=str(simulated_build("2.12.0", "_softmax@rank5:abort=it failed"))),
        BuildRequest(name="nightly", python=str(simulated_build("2.14.0.dev20260601"))),
    ]
    result = run_job(make_job(spec, builds=builds), RunnerOptions(data_dir=tmp_path))
    assert decide(spec, [result]).kind == "fixed_in_nightly"
