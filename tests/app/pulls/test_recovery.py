"""A check gets its answer whatever comes between, as an issue does."""

import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import update

from tests.app.engine.test_failures import COMMENT
from tests.app.material import headline
from tests.app.pulls.material import FIXED, artifact, built, open_pull
from tests.app.pulls.test_checks import RISKY, answers, push, states
from tests.app.world import DAY, HOUR, MINUTE
from tests.standin import Fault
from tests.standin.served import PATIENCE_SECONDS, eventually
from triagebot.app.runs.conclude import RUN_TRIES
from triagebot.github.artifacts import Artifacts
from triagebot.store.tables import Run, Verification


@pytest.fixture
def app_database(postgresql_if_there_is_one):
    return postgresql_if_there_is_one


def claimed(world):
    issue = world.open(announce=False)
    return issue, open_pull(world.github, f"Fixes #{issue}")


def still_building(world):
    """Returns an issue, its pull request, and a function that lets CI finish the wheel."""
    issue = world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{issue}", head=None)
    head = world.github.head_of(pull)
    ci = built(world.github, head, None, status="in_progress")
    return issue, pull, lambda: setattr(ci, "artifact", artifact(head, FIXED))


def test_a_pull_request_is_checked_again_after_its_repository_was_put_back(world):
    issue, pull = claimed(world)
    world.say(pull, "/repro")
    for granted in (False, True):
        world.github.grant(granted)
        world.app.settle()
    assert world.issue(pull).state == "open"
    push(world.github, pull)
    assert "fixes this issue" in headline(*world.say(issue, f"/repro pr {pull}"))


@pytest.mark.parametrize("change", ["taken out", "renamed"])
def test_a_check_that_is_under_way_goes_on_after_a_change_to_its_repository(world, change):
    issue, pull = claimed(world)
    world.github.runner = None
    world.say(pull, "/repro")
    if change == "renamed":
        world.github.rename("pytorch/torch")
    else:
        world.github.grant(False)
        world.let_rounds_pass()
        world.github.grant(True, announce=False)
    world.github.runner = world.mac
    assert f"#{issue} is fixed" in headline(*world.comment_arrives(pull))


def test_a_result_that_came_while_the_pull_request_was_locked_is_posted_when_it_is_not(world, clock):
    issue, pull = claimed(world)
    world.github.runner = None
    world.say(pull, "/repro")
    world.github.set_state(pull, "locked")
    world.github.runner = world.mac
    world.let_rounds_pass()
    assert (states(world, pull), world.comments(pull)) == (["done"], [])
    clock.advance(100 * HOUR)
    world.github.set_state(pull, "open")
    assert f"#{issue} is fixed" in headline(*world.comment_arrives(pull))


@pytest.mark.parametrize(
    "operation",
    [
        "pulls/get",
        "actions/list-workflow-runs-for-repo",
        "actions/list-workflow-run-artifacts",
        "actions/download-artifact",
        "repos/compare-commits-with-basehead",
    ],
)
@pytest.mark.parametrize("status", [404, 502])
def test_a_brief_outage_or_refusal_only_delays_a_check(world, operation, status):
    issue, pull = claimed(world)

    def fail_once_the_command_is_read(call):
        if world.checks(pull):
            world.github.reset()
            world.github.fail(operation, *[Fault(status)] * 5)

    world.github.chaos = fail_once_the_command_is_read
    world.github.say(pull, "/repro")
    assert f"#{issue} is fixed" in headline(*world.comment_arrives(pull))


@pytest.mark.parametrize("operation", ["actions/download-artifact", "actions/list-workflow-run-artifacts"])
@pytest.mark.parametrize("outage", [8, 14])
@pytest.mark.long
def test_an_outage_uses_up_none_of_the_tries_for_a_refusal(world, operation, outage):
    issue, pull = claimed(world)
    world.github.fail(operation, *[Fault(502)] * outage, Fault(404), Fault(404))
    world.github.say(pull, "/repro")
    assert f"#{issue} is fixed" in headline(*world.comment_arrives(pull, within=DAY))


def test_a_check_that_an_older_release_left_waiting_for_its_next_try_gets_it(world):
    """Such a release tried the whole check again, so it dropped the plan and marked no run."""
    world.github.runner = lambda run: {} if len(world.dispatched) == 1 else world.mac(run)
    issue, pull = claimed(world)
    assert "will try again" in world.say(pull, "/repro")[0]
    world.write(update(Run).values(retry_at=None))
    world.write(update(Verification).values(plan=None, due_at=time.time() + MINUTE))
    world.app.until(lambda: states(world, pull) != ["waiting"])
    assert f"#{issue} is fixed" in headline(*world.comments(pull))


def test_a_wheel_that_the_runner_could_not_fetch_is_tried_again_wherever_its_repository_is_by_then(world):
    def without_the_head_at_first(run):
        result = world.mac.result(run.job)
        if len(world.dispatched) == 1:
            base, head = result.builds
            missing = replace(head, outcome="not_run", version=None, commit=None, memory=None)
            result = result.model_copy(update={"builds": [base, missing]})
        return {"result.json": result.model_dump_json()}

    world.github.runner = without_the_head_at_first
    issue, pull = claimed(world)
    assert "will try again" in world.say(pull, "/repro")[0] and states(world, pull) == ["waiting"]
    world.github.reinstall()
    world.github.rename("pytorch/torch")
    world.app.until(lambda: answers(world, issue) == [None, "fixes"])
    assert f"#{issue} is fixed" in headline(*world.comments(pull))


def test_a_check_has_as_many_tries_as_an_issue_and_a_cancel_ends_them(world):
    world.github.runner = lambda run: {"error.txt": "the disk is full"}
    (_, cancelled), (_, failing) = claimed(world), claimed(world)
    world.say(cancelled, "/repro")
    world.say(cancelled, "/repro cancel")
    world.say(failing, "/repro")
    world.app.wait(HOUR / 2)
    assert (states(world, cancelled), states(world, failing)) == (["cancelled"], ["failed"])
    assert "Repeat the command" in world.comments(failing)[0] and len(world.dispatched) == 1 + RUN_TRIES


def test_every_claimed_issue_is_named(world):
    issue = world.open(announce=False)
    numbers = [issue, *range(1001, 1045)]
    pull = open_pull(world.github, "\n".join(f"Fixes #{number}" for number in numbers))
    (comment,) = world.say(pull, "/repro")
    assert all(f"#{number}" in comment for number in numbers) and world.checks(pull)[0].issue_numbers == numbers


def test_a_push_after_the_check_is_noticed(world):
    _, pull = claimed(world)
    world.say(pull, "/repro")
    head = push(world.github, pull)
    world.app.until(lambda: world.checks(pull)[0].newer_head == head)


def test_a_slow_download_holds_up_no_other_check(world):
    (_, slow), (_, quick) = claimed(world), claimed(world)
    (stuck,) = [run.id for run in world.github.ci_runs if run.commit == world.github.head_of(slow)]
    goes_on = threading.Event()

    def hang(call):
        if f"/artifacts/{stuck}/" in call.path:
            goes_on.wait(PATIENCE_SECONDS)

    world.github.chaos = hang
    world.app.parts.reconciler.start()
    try:
        for pull in (slow, quick):
            world.github.say(pull, "/repro")
        eventually(lambda: states(world, quick) == ["running"], seconds=60)
        assert states(world, slow) == ["pending"]
    finally:
        goes_on.set()
        world.app.parts.reconciler.stop(PATIENCE_SECONDS)
    assert len(world.comment_arrives(slow)) == 1


def test_a_download_that_trickles_is_left_to_the_runner_and_keeps_no_thread(world, clock, monkeypatch):
    stream, seconds_in_the_step = Artifacts.stream, []

    def byte_by_byte(chunks):
        for byte in b"".join(chunks):
            if not world.dispatched:
                clock.advance(10)
                seconds_in_the_step.append(10)
            yield bytes([byte])

    @contextmanager
    def trickling(self, artifact_id):
        with stream(self, artifact_id) as chunks:
            yield byte_by_byte(chunks)

    monkeypatch.setattr(Artifacts, "stream", trickling)
    issue, pull = claimed(world)
    world.github.say(pull, "/repro")
    assert f"#{issue} is fixed" in headline(*world.comment_arrives(pull, within=DAY))
    assert 0 < sum(seconds_in_the_step) < 2 * MINUTE
    assert {path.suffix for path in (world.app.folder / "data/app/wheels").glob("*")} == {".zip"}


def test_a_comment_that_github_may_have_taken_is_edited_and_not_doubled(world):
    def lose_the_answer_and_refuse_the_list(call):
        if call.operation == "issues/list-comments" and call.path.endswith(f"/{pull}/comments"):
            return Fault(403)
        return Fault(502, after_effect=True) if call.operation == COMMENT else None

    _, pull, finish_the_wheel = still_building(world)
    world.github.chaos = lose_the_answer_and_refuse_the_list
    world.say(pull, "/repro")
    finish_the_wheel()
    world.app.until(lambda: states(world, pull) == ["done"])
    world.github.reset()
    world.app.until(lambda: "is fixed" in world.github.bot_comments(pull)[-1])
    assert len(world.comments(pull)) == 1


def test_a_check_that_is_answered_on_the_issue_keeps_its_comment_through_a_renaming(world, monkeypatch):
    installation, granted = world.github._installation, {"permissions": {"issues": "write", "pull_requests": "read"}}
    monkeypatch.setattr(world.github, "_installation", lambda call: installation(call) | granted)
    issue, pull, finish_the_wheel = still_building(world)
    world.say(issue, f"/repro pr {pull}")
    world.github.rename("pytorch/torch")
    finish_the_wheel()
    world.app.until(lambda: states(world, pull) == ["done"])
    (comment,) = world.comments(issue)
    assert "is fixed" in headline(comment)


def test_a_claimed_issue_that_github_refuses_to_show_holds_up_no_other(world):
    refused, issue = world.open(announce=False), world.open(announce=False)
    pull = open_pull(world.github, f"Fixes #{refused}\nFixes #{issue}")
    world.github.chaos = lambda call: Fault(403) if call.path.endswith(f"/{refused}/comments") else None
    world.github.say(pull, "/repro")
    (comment,) = world.comment_arrives(pull)
    assert answers(world, issue) == ["fixes"] and f"#{refused}" in comment


def test_a_few_404s_do_not_make_a_pull_request_count_as_transferred(world):
    _, pull, finish_the_wheel = still_building(world)
    world.say(pull, "/repro")
    world.github.fail("issues/get", *[Fault(404)] * 4)
    world.app.wait(HOUR / 2)
    finish_the_wheel()
    world.let_rounds_pass()
    assert "is fixed" in headline(*world.comments(pull))


def test_a_check_that_has_ended_takes_no_more_machines(world):
    issue, pull = claimed(world)
    world.github.runner = None
    world.say(pull, "/repro")
    world.github.remove(issue, "transferred")
    assert len(world.comment_arrives(pull)) == 1
    del world.github.fates[issue]
    world.app.until(lambda: world.issue(issue).state == "open")
    world.let_rounds_pass()
    assert len(world.dispatched) == 1


def test_a_retry_runs_neither_a_later_push_nor_code_that_came_since(world):
    issue, pull = claimed(world)
    approved = world.github.head_of(pull)
    world.github.runner = lambda run: {} if len(world.dispatched) == 1 else world.mac(run)
    world.say(pull, "/repro")
    push(world.github, pull)
    world.github.edit(issue, RISKY, announce=False)
    world.app.until(lambda: states(world, pull) == ["done"])
    assert world.mac.commits[-1] == approved
    assert not any("subprocess" in run.job.model_dump_json() for run in world.dispatched)
    assert answers(world, issue) == [None, "cannot_tell"] and "could not be run" in world.comments(pull)[0]


def test_no_page_shows_a_check_once_its_repository_is_private(world):
    issue, pull = claimed(world)
    world.say(pull, "/repro")
    name, head = world.github.name, world.github.head_of(pull)[:7]
    paths = ["/", "/pulls", "/queue", "/runners", f"/?q=%23{pull}", f"/issues/{pull}", f"/pulls/{name}/{pull}"]
    paths.append(f"/issues/{name}/{issue}/runs/1")

    def showing():
        pages = {path: world.app.http.get(path).text for path in paths}
        return [path for path, page in pages.items() if any(word in page for word in (head, "A fix", "in Linear"))]

    assert "/pulls" in showing()
    world.github.make_private(announce=False)
    world.let_rounds_pass()
    assert showing() == []
