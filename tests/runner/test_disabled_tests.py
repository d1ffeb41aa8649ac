import functools
import http.server
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from repro_runner.judge.events import UnitTestEnded, read_events
from repro_runner.judge.trial import Trial
from repro_runner.records.checking import checked
from repro_runner.records.claims import DisabledTest
from tests.toy_torch import COMMIT
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script

TEST = DisabledTest(name="test_op_mps", suite="TestOpsMPS", file="test_ops.py")
SUITE = """
import unittest
import torch
from test_helpers import WANTED

class TestOpsMPS(unittest.TestCase):
    def test_op_mps(self):
        result = torch.op()
        if result == "skip":
            self.skipTest("needs macOS 15")
        self.assertEqual(result, WANTED)

    def test_another(self):
        self.fail()

    def test_in_parts(self):
        with self.subTest(part=1):
            self.assertEqual(torch.op(), WANTED)

    @unittest.expectedFailure
    def test_known_to_fail(self):
        self.assertEqual(torch.op(), WANTED)

    def test_op_elsewhere(self):
        self.skipTest("needs another GPU")

    def test_denied(self):
        torch.op()
        open("/no/such/file")
"""


@pytest.fixture
def pytorch_source(tmp_path, monkeypatch):
    folder = tmp_path / "source" / COMMIT / "test"
    folder.mkdir(parents=True)
    (folder / "test_ops.py").write_text(SUITE)
    (folder / "test_helpers.py").write_text("WANTED = 4")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "source")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("TRIAGEBOT_TORCH_SOURCE_URL", f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()


def test_the_test_is_fetched_at_the_builds_commit_and_counted(investigate, pytorch_source):
    run = investigate("disabled_test", "", stable="return 5", nightly="return 4", test=TEST)
    assert (run.verdict, run.stable.failure.message) == ("fixed_in_nightly", "5 != 4")
    assert [(build.shown, build.trials) for build in (run.stable, run.nightly)] == [(10, 10), (0, 10)]


@pytest.mark.sandboxed
def test_a_skipped_test_has_not_passed(investigate, pytorch_source):
    run = investigate("disabled_test", "", stable="return 'skip'", test=TEST)
    assert (run.stable.outcome, run.stable.reason) == ("not_run", "the test was skipped: needs macOS 15")


@pytest.mark.parametrize("change", [{"name": "test_renamed"}, {"file": "test_moved.py"}])
def test_a_test_that_is_gone_has_not_passed(investigate, pytorch_source, change):
    assert investigate("disabled_test", "", stable="return 4", test=replace(TEST, **change)).verdict == "cannot_run"


def run_briefly(investigate, name, **keywords):
    builds = {build: keywords.pop(build) for build in ("stable", "nightly") if build in keywords}
    test = DisabledTest(name=name, file="test_ops.py", **keywords)
    return investigate("disabled_test", "", test=test, limits={"trials": 1}, **builds)


@pytest.mark.parametrize(
    ("name", "fault", "outcome"),
    [
        ("test_in_parts", "return 5", "shows"),
        ("test_known_to_fail", "return 5", "not_run"),
        ("test_known_to_fail", "return 4", "not_run"),
        ("test_denied", "return 4", "not_run"),
        ("test_op_mps", "os.abort()", "shows"),
    ],
)
def test_only_the_tests_own_failure_shows_and_only_a_pass_clears(investigate, pytorch_source, name, fault, outcome):
    assert run_briefly(investigate, name, stable=fault).stable.outcome == outcome


def test_a_crash_while_the_file_loads_is_not_the_tests(investigate, pytorch_source):
    (pytorch_source / "test_helpers.py").write_text("import os; os.abort()")
    assert run_briefly(investigate, "test_op_mps", stable="return 4").stable.outcome == "not_run"


@pytest.mark.parametrize(("nightly", "outcome"), [("return 4", "clear"), ("return 'skip'", "not_run")])
def test_among_several_tests_the_one_that_failed_has_to_pass(investigate, pytorch_source, nightly, outcome):
    (pytorch_source / "test_ops.py").write_text(SUITE + "\n    def test_op_easy(self):\n        torch.op()\n")
    run = run_briefly(investigate, "test_op", keywords=["test_op_"], stable="return 5", nightly=nightly)
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", outcome)


GENERATED_SUITE = """
import torch
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests, ops
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import TestCase, instantiate_parametrized_tests, parametrize, run_tests

class TestCommon(TestCase):
    @ops([op for op in op_db if op.name in ("cumsum", "topk")], allowed_dtypes=[torch.float32, torch.int64])
    def test_run(self, device, dtype, op):
        for sample in op.sample_inputs(device, dtype):
            op(sample.input, *sample.args, **sample.kwargs)

    @dtypes(torch.float16)
    def test_run_warning(self, device, dtype):
        self.assertEqual(torch.ones(2, device=device, dtype=dtype).sum().item(), 2)

class TestPlain(TestCase):
    @parametrize("size", [1, 2])
    def test_sum(self, size):
        self.assertEqual(torch.ones(size).sum().item(), 1)

instantiate_device_type_tests(TestCommon, globals(), only_for="cpu")
instantiate_parametrized_tests(TestPlain)
if __name__ == "__main__":
    run_tests()
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("test", "ended"),
    [
        ({"suite": "TestCommonMPS", "name": "test_run_topk_mps_int64"}, {"test_run_topk_cpu_int64": "passed"}),
        ({"name": "test_run", "keywords": ["cumsum", "int64"]}, {"test_run_cumsum_cpu_int64": "passed"}),
        ({"suite": "TestCommon", "name": "test_run_warning"}, {"test_run_warning_cpu_float16": "passed"}),
        ({"name": "test_sum", "with_variants": True}, {"test_sum_size_1": "passed", "test_sum_size_2": "failed"}),
    ],
)
def test_names_that_torch_generates_are_found(tmp_path, test, ended):
    (tmp_path / "test").mkdir()
    (tmp_path / "test/test_ops.py").write_text(GENERATED_SUITE)
    spec = ReproSpec(symptom="disabled_test", test=DisabledTest(file="test_ops.py", **test))
    (tmp_path / "repro.py").write_text(render_script(spec, "cpu"))
    subprocess.run([sys.executable, "repro.py", "--journal", "."], cwd=tmp_path, check=True, capture_output=True)
    events = Trial("cpu", None, read_events((tmp_path / "events.jsonl").read_bytes(), checked)).all(UnitTestEnded)
    assert {event.id.rpartition(".")[2]: event.status for event in events} == ended
