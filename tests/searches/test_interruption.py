import json
import signal
import subprocess
import sys

import pytest

from repro_runner.records.result import Result
from tests.searches.material import RAISES, REPORT, build_flags
from triagebot.jobs import build_requests, make_search_job
from triagebot.sources import load_spec

STALLS_AT_THREE = f"if size == 3: time.sleep(600)\n{RAISES}"


def stop_at(progress, number, folder, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, **pipes) as process:
        next(line for line in process.stderr if line.startswith(progress))
        process.send_signal(number)
        try:
            return process.communicate(timeout=60)[0], process.returncode
        finally:
            process.kill()  # one that hangs must fail this test, and not hold up the run


@pytest.fixture
def builds(toys, tmp_path):
    (tmp_path / "report.md").write_text(REPORT)
    return toys({"2.7.0": STALLS_AT_THREE})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.long
def test_a_stopped_command_prints_and_writes_what_it_had_found(builds, tmp_path, number):
    command = ["triagebot", "sweep", "report.md", "--vary=C=1..4", *build_flags(builds), "--json", "--out=out"]
    printed, status = stop_at("C=3", number, tmp_path, *command)
    found = json.loads(printed)
    assert (status, found["ending"], list(found["points"])) == (130, "interrupted", ["C=1", "C=2"])
    assert "Not run: 2 of 4 points" in (tmp_path / "out/comment.md").read_text()


def test_a_stopped_runner_leaves_its_partial_finding(builds, tmp_path):
    spec = load_spec(str(tmp_path / "report.md"))
    job = make_search_job(spec, "sweep", ["C=1..4"], builds=build_requests([f"a={builds['2.7.0']}"], spec))
    (tmp_path / "job.json").write_text(job.model_dump_json())
    stop_at("C=3", signal.SIGTERM, tmp_path, "repro_runner", "run", "job.json", "--out=out")
    finding = Result.model_validate_json((tmp_path / "out/result.json").read_text()).finding
    assert (finding.ending, len(finding.points)) == ("interrupted", 2)
