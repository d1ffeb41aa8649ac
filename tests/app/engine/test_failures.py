"""Each way in which GitHub or a runner fails ends in a defined state."""

import time

import pytest
from sqlalchemy import select

from repro_runner.records.base import MAX_RESULT_BYTES
from tests.app.material import CODE, headline, leak_report
from tests.app.world import ACTIONS, MINUTE, World
from tests.standin import Fault
from triagebot.store.tables import Execution, Post

COMMENT, DISPATCH = "issues/create-comment", "actions/create-workflow-dispatch"


def posts(world, number):
    rows = world.app.rows(select(Post).filter_by(kind="comment", issue_id=world.runs(number)[0].issue_id))
    return [(post.state, post.note) for post in rows]


@pytest.mark.parametrize("operation", [COMMENT, DISPATCH])
@pytest.mark.parametrize("after_effect", [False, True])
def test_a_502_neither_loses_nor_doubles_a_write(world, operation, after_effect):
    world.github.page_size, world.github.listing_lag = 2, 10
    world.github.fail(operation, Fault(502, after_effect=after_effect))
    number = world.open(announce=False)
    for _ in range(3):  # so that the bot's comment is on a later page
        world.github.say(number, "Me too.", author="passer-by")
    world.github.label(number, "module: mps")
    assert (len(world.comment_arrives(number)), len(world.dispatched)) == (1, 1)


def test_a_run_is_found_by_its_name_where_the_server_does_not_tell_its_id(world):
    world.github.tells_run_id, world.github.listing_lag = False, 10
    assert (len(world.comments(world.open())), len(world.dispatched)) == (1, 1)


def test_every_read_is_tried_again_after_a_5xx_or_an_expired_token(world):
    failed = set()

    def fail_once(call):
        if call.method == "GET" and call.operation not in failed:
            failed.add(call.operation)
            return Fault(503)
        return None

    world.github.chaos = fail_once
    world.github.tokens.clear()
    number = world.open(announce=False)
    world.say(number, "/repro")
    world.app.wait(20 * MINUTE)  # one step meets most of the faults, and waits longer after each
    assert "reproducible" in headline(*world.comments(number))
    assert len(failed) >= 7


@pytest.mark.parametrize("operation", [COMMENT, DISPATCH])
def test_nothing_is_sent_while_a_rate_limit_lasts(world, operation):
    times = []
    world.github.chaos = lambda call: times.append(time.time()) if call.operation == operation else None
    world.github.fail(operation, Fault(403, {"Retry-After": 60}, "You have exceeded a secondary rate limit"))
    began = time.time()
    assert (len(world.comments(world.open())), len(world.dispatched)) == (1, 1)
    assert len(times) == 1 and times[0] - began >= 60


@pytest.mark.parametrize("status", [404, 500])
def test_a_reaction_or_label_that_fails_does_not_hold_up_the_comment(world, status):
    world.configure("verdict_labels: {reproducible: confirmed}")
    optional = ("reactions/create-for-issue-comment", "issues/add-labels", "apps/get-authenticated")
    world.github.chaos = lambda call: Fault(status) if call.operation in optional else None
    assert len(world.say(world.open(announce=False), "/repro")) == 1


def test_an_issue_that_is_too_new_for_the_api_is_asked_for_again(world):
    world.github.fail("issues/get", *[Fault(404)] * 6)
    world.github.fail("issues/list-comments", Fault(404))
    assert len(world.comments(world.open())) == 1


@pytest.mark.parametrize("fate", ["deleted", "transferred"])
def test_removing_an_issue_cancels_its_run(world, fate):
    number, run = world.waiting_run()
    world.github.remove(number, fate)
    assert (world.comments(number), run.conclusion) == ([], "cancelled")
    assert [(row.state, row.issue.state) for row in world.runs(number)] == [("cancelled", fate)]


@pytest.mark.parametrize("fate", ["deleted", "transferred", "locked", "closed"])
def test_a_verdict_is_withheld_if_the_issue_went_away_unannounced(world, fate):
    number, _ = world.waiting_run()
    if fate in ("locked", "closed"):
        world.github.change(number, fate, announce=False, **{"locked": True} if fate == "locked" else {"state": fate})
    else:
        world.github.remove(number, fate, announce=False)
    world.github.runner = world.mac
    assert world.comments(number) == []
    assert posts(world, number) == [("withheld", f"the issue was {fate}")]


def test_an_answer_that_a_locked_issue_refuses_is_not_tried_for_ever(world):
    number = world.open(announce=False, locked=True)
    assert world.say(number, "/repro") == []
    assert posts(world, number) == [
        ("failed", "GitHub answered 403: Unable to create comment because issue is locked.")
    ]


def test_a_command_on_a_closed_issue_is_answered(world):
    number = world.open(announce=False)
    world.github.change(number, "closed", state="closed")
    assert len(world.say(number, "/repro nightly")) == 1


def expired(world, run):
    run.expired = True
    return world.mac(run)


def of_another_job(world, run):
    return {"result.json": world.mac.result(run.job.model_copy(update={"id": "other"})).model_dump_json()}


BAD_RUNNERS = {
    "expired before it was collected": expired,
    "belongs to another job": of_another_job,
    "is too large": lambda world, run: {"result.json": world.mac(run)["result.json"] + " " * MAX_RESULT_BYTES},
    "is not valid": lambda world, run: {"result.json": '{"job_id": 1}'},
    "without a result": lambda world, run: {},
    "unhealthy": lambda world, run: world.mac(run) | {"error.txt": "unhealthy, so @someone should look\n"},
}


@pytest.mark.parametrize("reason", BAD_RUNNERS)
def test_a_run_without_a_usable_result_fails_and_only_a_command_hears_of_it(world, reason):
    world.github.runner = lambda run: BAD_RUNNERS[reason](world, run)
    number = world.open()
    assert world.comments(number) == []
    (answer,) = world.say(number, "/repro")
    assert "no verdict" in headline(answer) and reason in answer and "@someone" not in answer
    assert [run.state for run in world.runs(number)] == ["failed", "failed"]


def test_no_job_goes_to_a_public_runner_repository(world):
    world.github.runners_are_private = False
    assert "it is public" in world.say(world.open(announce=False), "/repro")[0]
    assert world.dispatched == []


def test_a_refused_dispatch_is_reported(world):
    world.github.fail(DISPATCH, Fault(422, message="Workflow does not have 'workflow_dispatch' trigger"))
    assert "workflow_dispatch" in world.say(world.open(announce=False), "/repro")[0]


def test_a_job_too_long_for_a_dispatch_is_reported(world):
    noise = "".join(f"v{n} = {pow(7, n, 10**30 + 57)}\n" for n in range(1600))
    number = world.open(leak_report(CODE + noise + noise.replace("1", "5").replace("v", "w")), announce=False)
    assert "too long" in world.say(number, "/repro")[0]


def test_a_command_that_keeps_failing_still_gets_an_answer(world):
    world.github.fail("repos/get-collaborator-permission-level", *[Fault(403, message="Not accessible")] * 3)
    assert "Not accessible" in world.say(world.open(announce=False), "/repro")[0]
    assert world.dispatched == []


def test_an_absent_or_stuck_runner_ends_in_a_cancelled_workflow_and_an_answer(serve, github):
    world = World(serve(**ACTIONS, runner_wait_seconds=20, job_seconds=20))
    github.runner = None
    number = world.open(announce=False)
    assert "no runner took the job" in world.say(number, "/repro")[0]
    world.say(number, "/repro cancel")
    github.runner = lambda run: setattr(run, "status", "in_progress")
    assert "did not end within" in world.say(world.open(announce=False), "/repro")[0]
    world.app.until(lambda: [run.conclusion for run in world.dispatched] == ["cancelled", "cancelled"])
    assert world.app.rows(select(Execution.state)) == ["failed", "failed"]
