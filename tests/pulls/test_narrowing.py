import json

import pytest
from typer.testing import CliRunner

from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Bisected
from repro_runner.records.result import Machine, Result
from tests.standin.wheels import toy_artifact, toy_wheel
from triagebot.api import RunOptions
from triagebot.cli.main import app
from triagebot.cli.searching import narrow_to_commit
from triagebot.jobs import make_search_job
from triagebot.pulls.narrowing import CannotNarrow, commit_range, narrowed
from triagebot.report.spec import ReproSpec

CODE = 'import torch\ntorch.op(device="mps")\n'
SPEC = ReproSpec(symptom="exception", runnable=True, code=CODE, error_type="RuntimeError", error_message="no kernel")
RAISES = 'raise RuntimeError("no kernel")'


def bisected(before, after, change="fixed", confirmed=True):
    """Each end is a name, a version and a commit."""
    rows = [
        BuildResult(name=name, version=version, commit=sha, outcome="clear") for name, version, sha in (before, after)
    ]
    finding = Bisected(ending="finished", change=change, before=before[0], after=after[0], confirmed=confirmed)
    machine = Machine(system="macOS 15", chip="M1", ram_bytes=1)
    return Result(job_id="j", symptom="exception", device="mps", machine=machine, builds=rows, finding=finding)


def nightlies(github, commits, versions=("2.10.0.dev20260101", "2.10.0.dev20260102")):
    ends = zip(versions, (commits[0], commits[-1]), strict=True)
    return bisected(*((version, version, github.cut_nightly(commit)) for version, commit in ends))


def ci_wheel(commit, reports=None):
    return commit[:10], f"2.10.0a0+git{commit[:7]}", reports or commit


@pytest.fixture
def span_of(access):
    return lambda result: commit_range(result, access.pulls.commits, access.artifacts, access.settings)


def test_the_fix_is_found_among_mains_wheels_without_fetching_them_all(forked_trials, github):
    commits = [github.push(f"Change {count}\n\nIts body") for count in range(9)]
    for count, commit in enumerate(commits):
        github.ci_run(commit, toy_artifact(commit, RAISES if count < 6 else "pass"))
    found = narrow_to_commit(make_search_job(SPEC, "bisect"), nightlies(github, commits), RunOptions())
    assert str(found.sentence()).startswith(f"The fix came with commit {commits[6][:10]}, Change 6,")
    assert {commits[5], commits[6]} <= set(github.artifact_downloads)
    assert len(github.artifact_downloads) < 7


def test_commits_without_a_wheel_leave_a_range_and_ci_has_to_agree_with_the_nightlies(github, span_of):
    commits = [github.push(str(count)) for count in range(4)]
    for commit in (commits[0], commits[2], commits[3]):
        github.ci_run(commit, b"never opened")
    first = nightlies(github, commits)
    span, before, after = span_of(first), ci_wheel(commits[0]), ci_wheel(commits[2])
    assert [commit.sha for commit in narrowed(first, span, bisected(before, after)).commits] == commits[1:3]
    for second, words in (
        (bisected(before, after, confirmed=False), "did not confirm"),
        (bisected(before, after, change="regressed"), "opposite direction"),
        (bisected(before, ci_wheel(commits[2], reports=commits[3])), "does not report that commit"),
    ):
        with pytest.raises(CannotNarrow, match=words):
            narrowed(first, span, second)


def test_releases_and_expired_wheels_cannot_be_narrowed(github, span_of):
    commits = [github.push(str(count)) for count in range(2)]
    for commit in commits:
        github.ci_run(commit, b"gone", expired=True)
    with pytest.raises(CannotNarrow, match="between two nightlies"):
        span_of(nightlies(github, commits, ("2.8.0", "2.9.0")))
    found = narrow_to_commit(make_search_job(SPEC, "bisect"), nightlies(github, commits), RunOptions())
    assert (
        str(found.sentence()) == "It could not be narrowed to a commit, because CI's wheels of that day have expired."
    )


@pytest.mark.long
def test_bisect_goes_on_from_two_nightlies_to_the_commit(github, tmp_path):
    commits = [github.push(str(count)) for count in range(3)]
    faults = dict(zip(commits, (RAISES, "pass", "pass"), strict=True))
    for commit, fault in faults.items():
        github.ci_run(commit, toy_artifact(commit, fault))
    for day, commit in enumerate(commits[::2], 1):
        name, wheel = toy_wheel(github.cut_nightly(commit), faults[commit], version=f"2.10.0.dev2026010{day}")
        (tmp_path / name).write_bytes(wheel)
    (tmp_path / "spec.json").write_text(SPEC.model_dump_json())
    builds = [f"--build=day{day}={wheel}" for day, wheel in enumerate(sorted(tmp_path.glob("*.whl")))]
    arguments = ["bisect", str(tmp_path / "spec.json"), *builds, "--commits", "--json"]
    found = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert [commit["sha"] for commit in found["narrowed"]["commits"]] == [commits[1]]
