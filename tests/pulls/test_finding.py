import pytest

from tests.standin import REPOSITORY
from tests.standin import pulls as standin_pulls
from tests.standin.server import error
from triagebot.pulls.added_tests import find_added_tests
from triagebot.pulls.check import PullCheck
from triagebot.pulls.claims import claimed_issues
from triagebot.pulls.finding import MOST_COMMITS_BACK, find_wheels
from triagebot.sources.commits import commits_touching

DAY = 24 * 3600
ZIP = b"never opened here"
TESTS = "class TestMPS:\n    def test_old(self): pass\n"


@pytest.mark.parametrize(
    ("body", "numbers"),
    [
        ("Fixes #12, and closes #3", [3, 12]),
        ("Fixes #<!-- the issue's number -->123", [123]),
        ("<!-- Fixes #123 -->", []),
        ("Fixes #<!-- the number --> 1, and fixes #https://github.com/pytorch/pytorch/issues/2", [1, 2]),
        ("**Fixes** #1. Closes [#2](https://example.com). Fixes issue #3", [1, 2, 3]),
        ("Strips `<!--` from text, as in `Fixes #4`.\n```\nFixes #5\n```\nFixes #1", [1]),
        ("<!--\nFixes #1\n-->\nFixes #2\n<!-- Fixes #3", [2]),
        ("Stack from ghstack:\n* #9\n* __->__ #8\n\nFixes https://github.com/pytorch/pytorch/issues/7", [7]),
        ("Fixes other/repo#4, and partially fixes #5", []),
        ("Does not fully fix #1, doesn\u2019t fix #2 and does not yet close #3", []),
        ("A follow-up to the fix `torch.cumsum` #1 got", []),
        ("~~~\nFixes #1\n~~~\nFixes #2", [2]),
        ("FIXES: PyTorch/PyTorch#1\r\nresolves #2\r\n\r\ncc @someone", [1, 2]),
        ("Fixes https://github.com/pytorch/pytorch/pull/1, and adds prefixes #2", []),
    ],
)
def test_the_issues_that_a_body_claims(body, numbers):
    assert claimed_issues(body, REPOSITORY) == numbers


@pytest.fixture
def find(github, access):
    def of(number, head=None):
        pull = access.pulls.get(number)
        return find_wheels(access.pulls, access.artifacts, access.settings, pull, head or pull.head.sha)

    return of


def test_the_base_is_the_merge_base_and_not_the_top_of_main(github, find):
    merge_base = github.push("The merge base")
    number = github.open_pull("")
    for commit in (merge_base, github.push("Later"), github.head_of(number)):
        github.ci_run(commit, ZIP, status="in_progress")
    wheels = find(number)
    assert (wheels.base.commit, wheels.head.commit, wheels.behind) == (merge_base, github.head_of(number), 0)


def test_a_wheel_is_found_behind_a_thousand_runs_of_other_workflows(github, access, find):
    access.settings.ci_workflows.append("renamed.yml")
    merge_base = github.push("The tip of main")
    number = github.open_pull("")
    for commit in (merge_base, github.head_of(number)):
        github.ci_run(commit, ZIP, workflow="trunk.yml")
    for _ in range(standin_pulls.MOST_LISTED_RUNS):
        github.ci_run(merge_base, workflow="on-each-comment.yml")
    assert find(number).base.commit == merge_base


def test_a_base_without_a_wheel_is_replaced_by_the_nearest_before_it(github, find):
    older, built, *_, merge_base = (github.push(str(count)) for count in range(4))
    number = github.open_pull("")
    for commit in (older, built, github.head_of(number)):
        github.ci_run(commit, ZIP, workflow="trunk.yml@main")
    github.ci_run(merge_base, ZIP, event="pull_request")  # anybody can start one for any commit
    wheels = find(number)
    assert (wheels.base.commit, wheels.merge_base, wheels.behind) == (built, merge_base, 2)


def test_a_ghstack_request_is_compared_with_main_and_has_only_its_own_tests(github, access, find):
    merge_base = github.push("Tests", {"test/test_mps.py": TESTS})
    below = TESTS + "    def test_below(self): pass\n"
    github.branches["gh/me/2/base"] = github.commit_on(merge_base, files={"test/test_mps.py": below})
    own = {"test/test_mps.py": below + "    def test_own(self): pass\n"}
    number = github.open_pull("", base="gh/me/2/base", files=own)
    for commit in (merge_base, github.branches["gh/me/2/base"], github.head_of(number)):
        github.ci_run(commit, ZIP)
    assert find(number).base.commit == merge_base
    added = find_added_tests(access.pulls, access.pulls.get(number), github.head_of(number))
    assert [(test.suite, test.name, test.commit) for test in added.tests] == [
        ("TestMPS", "test_own", github.head_of(number))
    ]


@pytest.mark.parametrize(("files", "is_stacked"), [({"aten/op.mm": "a fix"}, True), ({}, False)])
def test_only_the_lowest_of_a_stack_differs_from_main_by_itself_alone(github, access, find, files, is_stacked):
    github.branches["gh/me/2/base"] = github.commit_on(github.main[-1], files=files)
    number = github.open_pull("", base="gh/me/2/base", files={"aten/other.mm": "a change"})
    for commit in (github.main[-1], github.head_of(number)):
        github.ci_run(commit, ZIP)
    assert PullCheck.of(access.pulls, "o/r", access.pulls.get(number), find(number)).is_stacked == is_stacked


def test_added_tests_are_read_from_large_mps_files_alone_and_a_broken_file_is_named(github, access):
    files = {
        "test/test_mps.py": TESTS + "#" * 2**20,
        "test/test_nn.py": TESTS,
        "test/inductor/test_mps_basic.py": "class (",
    }
    number = github.open_pull("", files=files)
    added = find_added_tests(access.pulls, access.pulls.get(number), github.head_of(number))
    assert ([test.path for test in added.tests], added.unread) == (["test/test_mps.py"], [[*files][2]])


@pytest.mark.parametrize(
    ("head", "base", "reason", "words"),
    [
        (None, {}, "none_coming", "The label `ciflow/mps` starts one"),
        ({"artifact": None}, {}, "none_coming", "is building none"),
        ({"workflow": "lint.yml"}, {}, "none_coming", "is building none"),
        ({"name": "linux-wheel"}, {}, "none_coming", "is building none"),
        ({"artifact": None, "status": "queued"}, {}, "building", "still building the wheel of"),
        ({"expired": True}, {}, "expired", "has expired"),
        ({"artifact": None, "age": 15 * DAY}, {}, "expired", "has expired"),  # GitHub may no longer list it
        ({}, {"artifact": None, "age": 15 * DAY}, "expired", "A rebase"),
        ({"expired": True, "status": "in_progress"}, {}, "building", "still building"),  # it was started again
        ({}, {"artifact": None, "status": "in_progress"}, "building", "wheel of the base"),
        ({}, {"expired": True}, "expired", "A rebase"),
        ({}, None, "no_base", f"{MOST_COMMITS_BACK} commits before it"),
    ],
)
def test_a_missing_wheel_is_explained(github, find, head, base, reason, words):
    number = github.open_pull("")
    for commit, run in ((github.head_of(number), head), (github.main[-1], base)):
        if run is not None:
            github.ci_run(commit, **{"artifact": ZIP, **run})
    found = find(number)
    assert (found.reason, words in found.message) == (reason, True)


def test_a_missing_permission_is_named(github, find):
    github.ci_readers = set()
    assert "read access to the repository's Actions" in find(github.open_pull("")).message


def test_the_wheel_is_that_of_the_commit_asked_for_whatever_the_head_is_now(github, find):
    number = github.open_pull("")
    asked_for = github.head_of(number)
    for commit in (github.main[-1], asked_for, github.push_to_pull(number)):
        github.ci_run(commit, ZIP)
    assert find(number, asked_for).head.commit == asked_for


def test_the_commits_of_a_range_that_touch_some_folders(github):
    paths = ("mps/a", "mps/a", "mps/b", "cuda/c", "metal/d", "mps/e")
    _, first, second, _, last, _ = (github.push(path, {path: ""}) for path in paths)
    assert [commit.sha for commit in commits_touching(first, last, ["metal", "mps"])] == [second, last]
    assert commits_touching("0" * 40, last, ["mps"]) is None


def test_a_merge_base_with_a_wheel_needs_no_list_of_commits(github, find):
    def refuse(call, **_):
        raise error(404, "Not Found")

    merge_base = github.push("The merge base")
    number = github.open_pull("")
    for commit in (merge_base, github.head_of(number)):
        github.ci_run(commit, ZIP)
    github.repos_list_commits = refuse
    assert find(number).base.commit == merge_base


def test_a_label_that_is_set_already_is_not_asked_for(github, find):
    number = github.open_pull("")
    github.label(number, "ciflow/mps")
    assert "`ciflow/mps` is set" in find(number).message


def test_an_oversized_artifact_is_refused_by_its_listed_size(github, find, monkeypatch):
    described = standin_pulls._described_artifact
    monkeypatch.setattr(standin_pulls, "_described_artifact", lambda run: described(run) | {"size_in_bytes": 3 * 10**9})
    number = github.open_pull("")
    for commit in (github.main[-1], github.head_of(number)):
        github.ci_run(commit, ZIP)
    assert "over the limit" in find(number).message
