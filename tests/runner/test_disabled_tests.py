import functools
import http.server
import threading

import pytest

from repro_runner.contract import DisabledTest
from tests.toy_torch import COMMIT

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


def test_a_skipped_test_has_not_passed(investigate, pytorch_source):
    run = investigate("disabled_test", "", stable="return 'skip'", test=TEST)
    assert (run.stable.outcome, run.stable.reason) == ("not_run", "the test was skipped: needs macOS 15")


@pytest.mark.parametrize("change", [{"name": "test_renamed"}, {"file": "test_moved.py"}])
def test_a_test_that_is_gone_has_not_passed(investigate, pytorch_source, change):
    assert (
        investigate("disabled_test", "", stable="return 4", test=TEST.model_copy(update=change)).verdict == "cannot_run"
    )
