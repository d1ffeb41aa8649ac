"""`/repro` on a pull request, on an App whose Mac fetches the wheels and makes its Results up."""

import pytest
from sqlalchemy import select

from tests.app.material import CODE, NIGHTLY, NO_CODE, STILL_LEAKS, headline, leak_report
from tests.app.pulls.material import (
    FIXED,
    HALF_FIXED,
    LEAKY,
    MINUTE,
    WRONG_VALUES,
    FetchingMac,
    artifact,
    built,
    open_pull,
    unheard_command,
)
from tests.app.world import ACTIONS, World
from tests.standin.wheels import zipped
from triagebot.store.tables import Post

RISKY = leak_report("import subprocess\n" + CODE + "subprocess.run([])\n")


def answers(world, issue):
    return [run.pull_answer for run in world.runs(issue) if run.kind == "pull"]


def states(world, pull):
    return [check.state for check in world.checks(pull)]


def push(github, pull, behaviour=FIXED):
    head = github.push_to_pull(pull)
    built(github, head, artifact(head, behaviour))
    return head


@pytest.mark.parametrize(
    ("on_main", "head", "options", "expected"),
    [
        pytest.param(LEAKY, FIXED, {}, "fixes", id="a fix"),
        pytest.param(LEAKY, HALF_FIXED, {}, "does_not_fix", id="a half fix"),
        pytest.param(LEAKY, WRONG_VALUES, {}, "does_not_fix", id="a fix that breaks the values"),
        pytest.param(FIXED, FIXED, {}, "cannot_tell", id="a base that does not show the bug"),
        pytest.param(LEAKY, FIXED, {"base": "gh/author/1/base"}, "fixes", id="ghstack"),
    ],
)
def test_a_command_gets_one_comment_with_the_answer(world, on_main, head, options, expected):
    issue = world.open(announce=False)
    world.github.say(issue, STILL_LEAKS, author="passer-by")
    pull = open_pull(world.github, f"Fixes #<!-- its number -->{issue}\n<!-- Fixes #1 -->", head, on_main, **options)
    (comment,) = world.say(pull, "/repro")
    assert answers(world, issue) == [expected] and f"#{issue}" in headline(comment)
    assert world.mac.commits == [world.github.main[-1], world.github.head_of(pull)]
    assert world.comments(issue) == []


def test_the_result_is_never_the_issues_verdict_label_or_baseline(world):
    world.configure("verdict_labels: {reproducible: confirmed, fixed_in_nightly: fixed}")
    issue = world.open()
    standing = world.issue(issue).verdict_run_id
    world.say(open_pull(world.github, f"Fixes #{issue}"), "/repro")
    assert answers(world, issue) == ["fixes"]
    assert (world.issue(issue).verdict_run_id, world.github.labels(issue)) == (standing, ["confirmed"])
    assert len(world.comments(issue)) == 1

    world.say(issue, "/repro nightly")
    assert [build.version for build in world.dispatched[-1].job.builds] == [NIGHTLY, "nightly"]


def test_each_commit_needs_its_own_approval_and_edits_the_one_comment(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", LEAKY)
    world.say(pull, "/repro")
    second = push(world.github, pull)
    assert answers(world, issue) == ["does_not_fix"] and len(world.comments(pull)) == 1

    world.say(pull, "/repro")
    (comment,) = world.comments(pull)
    assert answers(world, issue) == ["does_not_fix", "fixes"] and second[:10] in comment
    assert "last check" not in comment
    assert world.github.artifact_downloads.count(world.github.main[-1]) == 1

    world.github.push_to_pull(pull)  # which CI does not build
    world.say(pull, "/repro")
    (later,) = world.comments(pull)
    assert "nothing was run" in headline(later) and f"which was of {second[:10]}:" in later


def test_a_push_before_the_command_is_read_runs_nothing_until_the_commit_is_named(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}")
    deliver = unheard_command(world.github, pull, "/repro", age=10)
    unread = push(world.github, pull)  # whose CI run is older than the command, as after a return to an old commit
    deliver(world.app.webhook_url)
    (comment,) = world.comments(pull)
    assert "nothing was run" in headline(comment) and f"`/repro {unread}`" in comment
    assert world.dispatched == [] and unread not in world.github.artifact_downloads

    world.say(pull, f"/repro {unread}")
    assert answers(world, issue) == ["fixes"] and len(world.comments(pull)) == 1


def test_a_push_while_the_wheel_is_built_does_not_inherit_the_approval(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", head=None)
    read = world.github.head_of(pull)
    ci = built(world.github, read, None, status="in_progress")
    world.say(pull, "/repro")
    unread = push(world.github, pull)
    ci.artifact = artifact(read, LEAKY)
    world.app.until(lambda: states(world, pull) == ["done"])
    (comment,) = world.comments(pull)
    assert f"moved on to {unread[:10]}, which was not run" in headline(comment)
    assert answers(world, issue) == ["does_not_fix"] and unread not in world.github.artifact_downloads


def test_a_wheel_that_is_being_built_is_said_once_and_then_checked(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", head=None)
    head = world.github.head_of(pull)
    ci = built(world.github, head, None, status="in_progress")
    assert "waiting for ci" in headline(*world.say(pull, "/repro"))
    steps = world.app.metric("triagebot_steps_total")["ok", "verifications"]
    world.app.until(lambda: world.app.metric("triagebot_steps_total")["ok", "verifications"] > steps)
    assert world.app.rows(select(Post.kind).filter_by(issue_id=world.issue(pull).id)) == ["reaction", "comment"]

    ci.artifact = artifact(head, FIXED)
    world.app.until(lambda: answers(world, issue) == ["fixes"])
    (comment,) = world.comments(pull)
    assert "Waiting" not in comment and f"#{issue} is fixed" in headline(comment)


@pytest.mark.parametrize(
    ("ci", "expected"),
    [
        pytest.param(None, "`ciflow/mps` starts", id="no run at all"),
        pytest.param({"content": None, "workflow": "lint.yml"}, "`ciflow/mps` starts one", id="no wheel is coming"),
        pytest.param({"content": b"gone", "expired": True}, "has expired", id="expired"),
        pytest.param({"content": b"no zip"}, "is not a zip file", id="damaged"),
        pytest.param({"content": zipped({"a": "b"}), "digest": "sha256:" + "0" * 64}, "its digest", id="altered"),
    ],
)
def test_a_wheel_that_cannot_be_had_gets_its_reason_and_leaves_nothing_behind(world, ci, expected):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", head=None)
    run = ci and built(world.github, world.github.head_of(pull), **ci)
    world.github.say(pull, "/repro")
    (comment,) = world.comment_arrives(pull)
    assert expected in comment and (world.dispatched, world.runs(issue)) == ([], [])
    kept = [path.name for path in (world.app.folder / "data/app/wheels").glob("*")]
    assert all(name.endswith(".zip") and not (run and name.startswith(f"{run.id}-")) for name in kept)


def test_a_pull_request_that_names_no_issue_can_be_checked_from_the_issue(world):
    issue, pull = world.open(announce=False), open_pull(world.github, "A clean-up.")
    assert "names no issue" in headline(*world.say(pull, "/repro"))
    (answer,) = world.say(issue, f"/repro pr {world.github.issues[pull]['html_url']}")
    assert f"#{pull} fixes this issue" in headline(answer) and world.issue(issue).verdict_run_id is None
    (comment,) = world.comments(pull)
    assert f"#{issue}" in headline(comment)


def test_neither_the_author_nor_the_reporter_can_approve_a_commit(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}")
    assert "needs triage permission" in world.say(pull, "/repro", author="contributor")[0]
    assert "needs triage permission" in world.say(pull, "/repro", author="reporter")[0]
    assert "needs triage permission" in world.say(issue, f"/repro pr {pull}", author="reporter")[0]
    assert (states(world, pull), world.dispatched) == ([], [])


@pytest.mark.parametrize(
    ("on_the_pull", "command"),
    [(True, "/repro nightly"), (True, "/repro abc1234"), (True, "/repro bisect"), (False, "/repro pr the-fix")],
)
def test_a_mistyped_command_gets_the_table_and_runs_nothing(world, on_the_pull, command):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}")
    assert "| Command |" in world.say(pull if on_the_pull else issue, command)[0] and states(world, pull) == []


def test_approving_a_commit_does_not_approve_an_issues_code(world):
    risky, plain, empty = world.open(RISKY), world.open(announce=False), world.open(NO_CODE, announce=False)
    pull = open_pull(world.github, f"Fixes #{risky}, fixes #{plain}, fixes #{empty} and fixes #999999")
    (comment,) = world.say(pull, "/repro")
    assert ["subprocess" in run.job.program for run in world.dispatched] == [False]
    assert all(why in comment for why in ("waits for a maintainer", "the report lacks", "no such issue"))

    world.say(risky, "/repro")
    world.say(pull, "/repro")
    assert answers(world, risky) == ["fixes"]


def test_the_tests_that_it_adds_run_on_both_wheels(world):
    issue = world.open(announce=False)
    files = {"test/test_mps.py": "class TestMPS:\n    def test_no_leak(self):\n        pass\n"}
    (comment,) = world.say(open_pull(world.github, f"Fixes #{issue}", files=files), "/repro")
    assert [run.kind for run in world.runs(issue)] == ["pull", "pull_tests"] and "test_no_leak" in comment


def test_cancel_stops_the_job_and_a_later_command_replaces_an_earlier_one(world):
    world.github.runner = None
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}")
    for count in (1, 2):
        world.github.say(pull, "/repro")
        world.app.until(lambda count=count: len(world.dispatched) == count)
    world.app.until(lambda: world.dispatched[0].conclusion == "cancelled")
    assert "Cancelled 1 run." in world.say(pull, "/repro cancel")[0]
    assert [run.conclusion for run in world.dispatched] == ["cancelled"] * 2
    assert (states(world, pull), len(world.comments(pull))) == (["cancelled"] * 2, 1)


def test_a_deleted_comment_is_not_edited_but_posted_anew(world):
    pull = open_pull(world.github, f"Fixes #{world.open(announce=False)}")
    world.say(pull, "/repro")
    del world.github.comments[-1]
    assert len(world.say(pull, "/repro")) == 1


def test_shadow_mode_runs_the_check_and_posts_nothing(world):
    world.configure("shadow: true")
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}")
    assert world.say(issue, f"/repro pr {pull}") == world.comments(pull) == []
    assert answers(world, issue) == ["fixes"] and world.last_comment["id"] not in world.github.reactions


def test_a_missing_permission_is_named_and_all_else_works(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}")
    world.github.ci_readers = set()
    assert "Actions: read" in world.say(pull, "/repro")[0]
    world.github.may_read_pulls = False
    assert "**Pull requests**" in world.say(issue, f"/repro pr {pull}")[0]
    assert "reproducible" in headline(*world.say(issue, "/repro"))


def test_an_app_that_may_not_comment_on_pull_requests_answers_on_the_issue(world, monkeypatch):
    installation = world.github._installation
    granted = {"permissions": {"issues": "write", "pull_requests": "read"}}
    monkeypatch.setattr(world.github, "_installation", lambda call: installation(call) | granted)
    issue = world.open(announce=False)
    pull = open_pull(world.github, "A clean-up.")
    (answer,) = world.say(issue, f"/repro pr #{pull}")
    assert answers(world, issue) == ["fixes"] and "Pull requests: write" in answer and world.comments(pull) == []


def test_another_repositorys_pull_request_is_answered_on_the_issue_if_it_is_public(world, monkeypatch):
    issue, unrelated = world.open(announce=False), world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{unrelated}")  # which is a number in that repository
    assert len(world.say(issue, f"/repro pr upstream/pytorch#{pull}")) == 1
    assert (answers(world, issue), world.runs(unrelated), world.comments(pull)) == (["fixes"], [], [])

    described = world.github._described_pull(pull)
    described["base"]["repo"]["private"] = True
    monkeypatch.setattr(world.github, "_described_pull", lambda number: described)
    assert "has to be public" in world.say(issue, f"/repro pr upstream/pytorch#{pull}")[0]


def test_a_check_outlives_a_restart_and_a_failed_job_with_a_token_of_its_own(serve, github):
    github.tokens.add(token := "github_pat_only_for_reading_ci")
    github.ci_readers = {token}
    world = World(serve(**ACTIONS | {"ci_token": token}))
    mac, broken = FetchingMac(github), [{"error.txt": "the disk is full"}]
    github.runner = None
    issue = world.open(announce=False)
    pull = open_pull(github, f"Fixes #{issue}", age=MINUTE)
    github.say(pull, "/repro")
    world.app.until(lambda: world.dispatched)
    world.app.restart()
    github.runner = lambda run: broken.pop() if broken else mac(run)

    world.app.until(lambda: answers(world, issue) == [None, "fixes"])
    (comment,) = world.comments(pull)
    assert "failed" not in comment and len(github.artifact_downloads) == 2
    first, *_ = world.app.rows(select(Post).filter_by(kind="comment"))
    assert "the disk is full" in first.body and "will try again" in first.body
    assert token not in world.app.log() and token not in world.dispatched[-1].job.model_dump_json()


def test_the_commit_of_another_pull_request_is_refused(world):
    issue = world.open(announce=False)
    other, pull = open_pull(world.github, "Something else", FIXED), open_pull(world.github, f"Fixes #{issue}", LEAKY)
    (reply,) = world.say(issue, f"/repro pr {pull} {world.github.head_of(other)}")
    assert "is not in this pull request" in reply and world.comments(pull) == []


def test_a_cancelled_approval_is_withdrawn(world):
    issue, mistaken = world.open(announce=False), world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", head=None)
    head = world.github.head_of(pull)
    ci = built(world.github, head, None, status="in_progress")
    world.say(mistaken, f"/repro pr {pull}")
    world.say(mistaken, "/repro cancel")
    world.app.until(lambda: states(world, pull) == ["cancelled"])

    world.github.push_to_pull(pull)
    deliver = unheard_command(world.github, pull, "/repro", age=10)
    world.github.pulls[pull]["head"], ci.artifact = head, artifact(head, FIXED)  # the author goes back to it
    world.github._touch(pull)
    deliver(world.app.webhook_url)
    assert "nothing was run" in headline(*world.comments(pull)) and world.dispatched == []

    world.say(pull, f"/repro {head}")
    assert (answers(world, issue), answers(world, mistaken)) == (["fixes"], [])


def test_the_answer_on_the_issue_names_a_program_that_was_not_run(world):
    issue = world.open(announce=False)
    world.github.say(issue, STILL_LEAKS.replace("import torch", "import subprocess, torch\nsubprocess.run([])"))
    (answer,) = world.say(issue, f"/repro pr {open_pull(world.github, 'A fix')}")
    assert "could not be judged" in answer and "1 of its thread's programs could not be run" in answer


def test_a_head_that_the_runner_refuses_is_not_kept(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", head=None)
    ci = built(world.github, world.github.head_of(pull), artifact("f" * 40, FIXED))
    world.say(pull, "/repro")
    assert answers(world, issue) == ["cannot_tell"] and not list(world.app.folder.glob(f"data/app/wheels/{ci.id}-*"))


def test_an_older_command_that_arrives_late_changes_nothing(world):
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", FIXED)
    deliver = unheard_command(world.github, pull, f"/repro {world.github.head_of(pull)}", age=10)
    push(world.github, pull, LEAKY)
    world.say(pull, "/repro")
    deliver(world.app.webhook_url)
    assert "is not fixed" in headline(*world.comments(pull)) and answers(world, issue) == ["does_not_fix"]


def test_a_commit_of_main_is_not_checked(world):
    pull = open_pull(world.github, f"Fixes #{world.open(announce=False)}")
    (comment,) = world.say(pull, f"/repro {world.github.main[-1]}")
    assert "already on" in comment and world.dispatched == []
