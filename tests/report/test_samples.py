import pytest

from repro_runner.records.checking import as_json
from tests.report.material import SAMPLES, labels, sample
from triagebot.report import parse
from triagebot.report.python.source import Source
from triagebot.report.spec import ReproSpec

FIELDS = ["in_scope", "symptom", "runnable", "arguments", "environment", "output", "expected", "slowdown"]
FIELDS += ["error_type", "error_message", "signal", "wants_error"]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_read_as_labelled(name):
    spec, wanted = parse(sample(name)), labels(name)
    got = spec.model_dump() | spec.reported.model_dump() | {"error_message": spec.error_message or ""}
    keys = [*FIELDS, "torch", "macos", "chip", *(["packages"] if wanted.get("runnable") else [])]
    assert {key: got[key] for key in keys if key in wanted} == {key: wanted[key] for key in keys if key in wanted}
    assert [text for text in wanted.get("code_has", []) if text not in spec.code] == []
    assert [text for text in wanted.get("code_lacks", []) if text in spec.code] == []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_either_resolves_or_says_why_it_cannot_run(name):
    spec = parse(sample(name))
    if spec.runnable:
        assert Source.of(spec.code).undefined == []
    assert spec.runnable != bool(spec.missing or spec.obstacle or spec.test)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_field_that_was_read_says_where_it_came_from(name):
    spec = parse(sample(name))
    derived = {"title", "scope_reason", "runnable", "missing", "repairs", "reported", "sources", "op_hints"}
    read = {field for field, value in spec if value != ReproSpec.model_fields[field].default} - derived
    read |= {f"reported.{field}" for field, value in spec.reported if value}
    assert [field for field in read if not spec.sources.get(field)] == []


@pytest.mark.parametrize("name", [name for name in SAMPLES if "shows" in labels(name)])
def test_a_cpu_bug_is_out_of_scope_but_ready_to_run_as_written(name):
    spec = parse(sample(name))
    assert (spec.in_scope, spec.runnable, spec.repairs) == (False, True, [])
    assert spec.code in sample(name).body
    if spec.bytes_per_iteration:
        assert spec.bytes_per_iteration == pytest.approx(labels(name)["bytes_per_iteration"], rel=0.1)


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("arange-fractional-step-crash", {"signal": "SIGFPE", "error_type": None, "wants_error": True, "output": None}),
        ("fmod-int-min-crash", {"signal": "SIGFPE", "wants_error": False, "expected": ["tensor([2, 0, 2])"]}),
        ("channel-shuffle-empty-batch-crash", {"signal": "SIGABRT"}),
        ("ctc-loss-label-out-of-range-crash", {"signal": "SIGSEGV", "wants_error": True, "subjects": ["ctc_loss"]}),
        ("matrix-exp-drops-nan", {"output": "has nan: False", "expected": ["has nan: True"]}),
        ("retain-grad-view-inplace-assert", {"error_type": "RuntimeError", "failing_statement": "scores.mul_(2)"}),
        ("sdpa-swallows-nan-query", {"error_type": "AssertionError", "output": None}),
        ("half-matmul-slow", {"slowdown": 50, "subjects": ["matmul"]}),
        ("von-mises-small-concentration-hang", {"output": "sampling...", "warns_of_system_hang": False}),
        ("hang-replicationpad1d-backward", {"warns_of_system_hang": True}),
        ("dispatch-mode-device-leak", {"bytes_per_iteration": 32, "counter": "process"}),
        ("leak-lstm-main-guard", {"out_of_memory": True, "counter": "driver", "environment": {}}),
        ("leak-rss-psutil-while-true", {"counter": "process", "bytes_per_iteration": None}),
        ("leak-sdpa-float32-argv", {"bytes_per_iteration": 8 * 2**20}),
        ("leak-attention-higher-than-cpu", {"arguments": ["--device=mps"]}),
        ("unsupported-conv1d-fallback-env", {"environment": {"PYTORCH_ENABLE_MPS_FALLBACK": "1"}}),
        ("unsupported-index-unfenced", {"environment": {}, "subjects": ["index"]}),
        ("crash-complex-add-python-c", {"signal": "SIGABRT", "error_type": None, "wants_error": True}),
        ("exception-igammac-unclosed-fence", {"wants_error": True, "output": None}),
        ("exception-mseloss-backward-indexerror", {"failing_statement": "err.backward()"}),
        ("exception-caught-and-printed", {"error_message": "MPS does not support cummax op with int16 input"}),
        ("slow-gru-device-set-to-cpu", {"output": "cpu took 8.87s\nmps took 67.25s"}),
        ("slow-unique-counts-timeit-strings", {"subjects": ["unique", "unique_consecutive"]}),
        ("wrong-argmax-repl-amd", {"output": "tensor([1, 2, 0])\ntensor([0, 0, 0], device='mps:0')\n'2.1.0'"}),
        ("wrong-einsum-gradient-fragments", {"expected": []}),
        ("exception-checkpoint-file", {"missing": ["the file runs/best.ckpt"]}),
        ("exception-own-package", {"missing": ["the module pipeline"]}),
        ("exception-segformer-links-and-snippet", {"missing": ["the definition of net, progress, opt, scores"]}),
    ],
)
def test_the_claim_that_a_verdict_rests_on_is_read(name, claim):
    spec = parse(sample(name))
    assert {field: getattr(spec, field) for field in claim} == claim


def test_a_download_is_an_obstacle_and_nothing_is_asked_of_the_reporter():
    spec = parse(sample("leak-bert-hub-download"))
    assert "torch.hub.load" in spec.obstacle
    assert spec.missing == []


def test_a_disabled_test_is_named_with_its_file_and_platforms():
    spec = parse(sample("disabled-index-reduce-mps"))
    assert as_json(spec.test, include={"name", "suite", "file", "platforms"}) == {
        "name": "test_index_reduce_reduce_mean_mps_int32",
        "suite": "TestIndexingMPS",
        "file": "test_indexing.py",
        "platforms": ["macos"],
    }
    assert (spec.runnable, spec.missing, spec.obstacle) == (False, [], None)
