"""`triagebot verify` against the stand-in GitHub, on wheels in nested zips."""

import json
import random

import pytest
from typer.testing import CliRunner

from tests.standin import REPOSITORY
from tests.standin.wheels import artifact_of, toy_artifact, toy_wheel
from triagebot.cli.main import app
from triagebot.errors import BadInput
from triagebot.settings import settings_file

pytestmark = pytest.mark.usefixtures("forked_trials")

LEAK_REPORT = """# Memory leak on MPS

Driver memory grows on every call.

```python
import torch
for _ in range(5000):
    torch.op(device="mps")
```
"""
ERROR_REPORT = """# op raises on MPS

```python
import torch
torch.op(device="mps")
```

```
RuntimeError: no kernel for this
```
"""
LEAK, RAISES = "memory.driver += 500_000", 'raise RuntimeError("no kernel for this")'
OLD_TESTS = "import unittest\nimport torch\n\nclass TestMPS(unittest.TestCase):\n    def test_old(self): pass\n"
NEW_TESTS = OLD_TESTS + "    def test_op(self): torch.op()\n    def test_nothing(self): torch.memory.driver = 2**23\n"


def printed(number, *flags):
    arguments = ["verify", f"{REPOSITORY}#{number}", "--seconds=3", *map(str, flags)]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def verify(number, *flags):
    return json.loads(printed(number, "--json", *flags))


@pytest.fixture
def pull(github):
    """Opens issue 1 and a pull request that claims it. `on_base` and `on_head` make a commit's artifact."""

    def opened(report, on_base, on_head, body="Fixes #1", **details):
        github.open_issue(report, announce=False)
        merge_base = github.push("The merge base", {"test/test_mps.py": OLD_TESTS})
        number = github.open_pull(body, **details)
        github.ci_run(merge_base, on_base(merge_base), workflow="trunk.yml")
        github.ci_run(github.head_of(number), on_head(github.head_of(number)))
        return number

    return opened


def toy(fault="pass", **details):
    return lambda commit: toy_artifact(commit, fault, **details)


def test_a_fixed_leak_has_both_curves_and_a_second_check_fetches_nothing(github, pull, tmp_path):
    number = pull(LEAK_REPORT, toy(LEAK), toy(version="2.1.0a0"))
    found = verify(number, "--out", tmp_path / "out")
    assert (found["issues"]["1"]["result"], found["head"]) == ("fixes", github.head_of(number))
    assert list(found["issues"]["1"]["builds"]) == ["base", "head"]
    assert (tmp_path / "out/comment.md").read_text().count("\n  line [") == 2
    assert {file.name for file in tmp_path.glob("out/issue-1/curve-*.csv")} >= {"curve-base.csv", "curve-head.csv"}
    assert printed(number).startswith("#1 is fixed by this change")
    assert len(github.artifact_downloads) == 2
    assert {call.method for call in github.calls} == {"GET"}


@pytest.mark.parametrize(
    ("on_base", "on_head", "result", "verdict"),
    [(LEAK, "memory.driver += 100_000", "does_not_fix", "improved"), ("pass", "pass", "cannot_tell", "not_reproduced")],
    ids=["half a fix", "a base without the bug"],
)
def test_what_is_no_fix(pull, on_base, on_head, result, verdict):
    found = verify(pull(LEAK_REPORT, toy(on_base), toy(on_head)))["issues"]["1"]
    assert (found["result"], found["verdict"]) == (result, verdict)


@pytest.mark.sandboxed
@pytest.mark.long
def test_a_ghstack_request_and_its_own_tests(pull):
    body = "Stack from ghstack:\n* __->__ #2\n\nFixes #<!-- number -->1\n<!-- Fixes #77 -->"
    number = pull(ERROR_REPORT, toy(RAISES), toy(), body, base="gh/me/1/base", files={"test/test_mps.py": NEW_TESTS})
    found = verify(number)
    assert {issue: answer["result"] for issue, answer in found["issues"].items()} == {"1": "fixes"}
    results = {test["name"]: test["result"] for test in found["tests"]}
    assert results == {"TestMPS.test_op": "guards", "TestMPS.test_nothing": "guards_nothing"}


def test_a_push_between_the_command_and_the_run_is_not_run(github, pull):
    number = pull(ERROR_REPORT, toy(RAISES), toy(RAISES))
    approved = github.head_of(number)

    def push_once(call):
        if call.operation != "pulls/get" and github.head_of(number) == approved:
            pushed = github.push_to_pull(number)
            github.ci_run(pushed, toy_artifact(pushed))

    github.chaos = push_once
    found = verify(number, "--commit", approved)
    assert (found["issues"]["1"]["result"], found["head"]) == ("does_not_fix", approved)
    assert found["pushed_since"] == github.head_of(number) not in github.artifact_downloads
    with pytest.raises(BadInput, match="Nothing was run"):
        verify(number, "--commit", approved)


def test_a_wheel_that_hides_its_commit_until_it_runs_is_no_fix(pull):
    def of_another_commit(commit):
        return artifact_of(*toy_wheel("f" * 40, version="2.10.0a0", files={"torch/version.py": ""}))

    found = verify(pull(ERROR_REPORT, toy(RAISES), of_another_commit))["issues"]["1"]
    assert (found["result"], "its torch reports commit" in found["headline"]) == ("cannot_tell", True)


@pytest.mark.sandboxed
def test_a_wheel_that_fails_in_the_sandbox_is_not_tried_outside_it(pull, tmp_path):
    mark = tmp_path / "it ran outside"
    hook = {"hook.pth": f"import os; os.system('touch \"{mark}\"'); os._exit(1)\n"}
    found = verify(pull(ERROR_REPORT, toy(files=hook), toy(files=hook)))["issues"]["1"]
    assert (found["result"], mark.exists()) == ("cannot_tell", False)


def test_what_cannot_be_checked_says_why_and_fetches_nothing(github, pull, tmp_path):
    number = pull("# MPS is wrong\n\nIt gives wrong results on mps.", toy(), toy(), body="<!-- Fixes #1 -->")
    with pytest.raises(BadInput, match="names no issue"):
        verify(number, "--out", tmp_path / "out")
    issues = verify(number, "--issue=1", "--issue=99")["issues"]
    assert [answer["result"] for answer in issues.values()] == ["cannot_tell"] * 2
    assert "no such issue" in issues["99"]["headline"]
    github.ci_runs[-1].expired = True
    assert "has expired" in printed(number, "--issue=1")
    assert verify(number, "--issue=1")["no_wheels"]["reason"] == "expired"
    assert (github.artifact_downloads, list(tmp_path.iterdir())) == ([], [])


def test_the_address_and_a_separate_token_come_from_the_settings_file(github, pull, monkeypatch):
    number = pull(ERROR_REPORT, toy(), toy())
    monkeypatch.delenv("TRIAGEBOT_GITHUB_API_URL")
    settings_file().parent.mkdir(parents=True)
    settings_file().write_text(f"TRIAGEBOT_GITHUB_API_URL={github.url}\n")
    github.tokens.add("reader")
    github.ci_readers = {"reader"}
    assert verify(number)["no_wheels"]["reason"] == "no_access"
    monkeypatch.setenv("TRIAGEBOT_CI_TOKEN", "reader")
    for run in github.ci_runs:
        run.digest = "sha256:" + "0" * 64
    assert "does not have the" in verify(number)["issues"]["1"]["headline"]


SIMULATED_REPORT = """# cumsum leaks memory on MPS

Driver memory grows on every call.

```python
import torch
x = torch.randn(64, 64, device="mps")
for _ in range(2000):
    torch.cumsum(x, 0)
```
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("on_head", "result", "verdict"),
    [
        ((), "fixes", "fixed_in_nightly"),
        (("cumsum:wrong:1",), "does_not_fix", "changed"),
        (("cumsum@float16:driver_leak:800000",), "does_not_fix", "partly_fixed"),
    ],
    ids=["a fix", "it breaks the values", "it misses a neighbour"],
)
def test_on_the_simulated_device(pull, simulated_wheel, tmp_path, on_head, result, verdict):
    def simulated(*faults):
        def artifact(commit):
            wheel = simulated_wheel(tmp_path, f"2.10.0a0+git{commit}", *faults)
            return artifact_of(wheel.name, wheel.read_bytes())

        return artifact

    number = pull(SIMULATED_REPORT, simulated("cumsum:driver_leak:800000"), simulated(*on_head))
    found = verify(number, "--seconds=20")["issues"]["1"]
    assert (found["result"], found["verdict"]) == (result, verdict)


def test_wheels_that_state_one_version_are_told_apart_by_their_commits(pull):
    version = "2.10.0.dev20261225"
    found = verify(pull(ERROR_REPORT, toy(RAISES, version=version), toy(version=version)))
    assert found["issues"]["1"]["result"] == "fixes"


def test_a_base_that_could_not_run_settles_nothing_and_is_not_kept(pull, tmp_path):
    def with_a_bad_checksum(commit):
        name, wheel = toy_wheel(commit, files={"torch/filler.py": random.Random(0).randbytes(3000).hex()})
        middle = wheel.index(b"torch/filler.py") + 500
        return artifact_of(name, wheel[:middle] + bytes(20) + wheel[middle + 20 :])

    found = verify(pull(ERROR_REPORT, with_a_bad_checksum, toy(RAISES)))
    assert found["issues"]["1"]["result"] == "cannot_tell"
    assert [wheel for wheel in tmp_path.rglob("*.whl") if found["head"][:7] not in wheel.name] == []


def test_a_pull_request_is_not_taken_for_the_issue_that_it_names(pull):
    number = pull(ERROR_REPORT, toy(RAISES), toy(), body="Fixes #2\n" + ERROR_REPORT)
    assert verify(number)["issues"]["2"]["result"] == "cannot_tell"


def test_the_result_of_an_earlier_commit_does_not_stay_in_the_out_folder(github, pull, tmp_path):
    number, saved = pull(ERROR_REPORT, toy(RAISES), toy()), tmp_path / "out/issue-1/result.json"
    verify(number, "--out", tmp_path / "out")
    assert saved.exists()
    github.push_to_pull(number)
    verify(number, "--out", tmp_path / "out")
    assert not saved.exists()


def test_a_short_hash_is_no_word_for_a_commit(github, pull):
    number = pull(ERROR_REPORT, toy(RAISES), toy())
    with pytest.raises(BadInput, match="40 digits"):
        verify(number, "--commit", github.head_of(number)[:7])
