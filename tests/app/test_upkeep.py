"""Whatever went wrong, an open issue ends up with its verdict, once."""

import fcntl
from dataclasses import replace

import pytest
from sqlalchemy import select, update

from tests.app.engine.test_failures import COMMENT, DISPATCH
from tests.app.material import CODE, NO_CODE, STILL_LEAKS, Mac, headline, leak_report
from tests.app.world import ACTIONS, DAY, HOUR, LOCAL, World
from tests.standin import Fault
from triagebot.app.runs.conclude import RUN_TRIES
from triagebot.store.tables import Delivery, Execution, Run


@pytest.fixture
def app_database(postgresql_if_there_is_one):
    return postgresql_if_there_is_one


@pytest.fixture
def gists(github):
    return github.gists


@pytest.mark.parametrize(
    ("operation", "faults"),
    [
        (COMMENT, [Fault.too_quickly()]),
        (COMMENT, [Fault(422, message="A reason that nobody has seen"), Fault(403), Fault(404)]),
        (COMMENT, [Fault.web_page(after_effect=True)]),
        ("issues/get", [Fault.web_page()] * 4),
        ("issues/list-comments", [Fault(403)] * 4),
        ("repos/get-content", [Fault(403)] * 4),
        ("actions/get-workflow-run", [Fault(200, body={"not": "a run"})]),
        ("actions/list-workflow-run-artifacts", [Fault(404)]),
        ("actions/download-artifact", [Fault(404), Fault.web_page()]),
        (DISPATCH, [Fault(404)] * (RUN_TRIES + 1)),
    ],
)
def test_a_fault_that_passes_costs_neither_the_verdict_nor_a_second_job(world, operation, faults):
    world.github.fail(operation, *faults)
    (comment,) = world.comment_arrives(world.open(), within=2 * HOUR)
    assert "reproduc" in headline(comment) and len(world.dispatched) == 1


@pytest.mark.parametrize("state", ["closed", "locked"])
def test_a_verdict_that_came_while_the_issue_was_shut_is_posted_when_it_opens(world, state):
    world.configure("verdict_labels: {reproducible: confirmed}")
    number, _ = world.waiting_run()
    world.github.set_state(number, state)
    world.github.runner = world.mac
    world.let_rounds_pass()
    assert world.comments(number) == []
    world.github.set_state(number, "open")
    assert len(world.comment_arrives(number)) == len(world.dispatched) == 1
    assert world.github.labels(number) == ["confirmed"]


def test_an_old_verdict_is_measured_again_before_it_is_posted(world):
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    number, _ = world.waiting_run()
    world.github.set_state(number, "closed")
    world.github.runner = world.mac
    world.app.settle()
    world.app.clock.advance(30 * DAY)
    world.mac.publish_nightly("2.7.0.dev20250225", "shows")
    world.github.set_state(number, "open")
    (comment,) = world.comment_arrives(number)
    assert [run.verdict_kind for run in world.runs(number)] == ["fixed_in_nightly", "reproducible"]
    assert "reproduc" in headline(comment)


@pytest.mark.parametrize("silence", ["closed", "muted"])
def test_a_withheld_fixed_is_not_posted_over_a_case_that_came_meanwhile(world, silence):
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    world.configure("shadow: true")
    number = world.open()
    if silence == "closed":
        world.github.set_state(number, "closed")
    else:
        world.say(number, "/repro mute")
    world.say(number, STILL_LEAKS, author="reporter")
    world.configure("")
    if silence == "closed":
        world.github.set_state(number, "open")
    else:
        world.github.say(number, "/repro unmute")

    def verdicts():
        return [comment for comment in world.comments(number) if "| Build |" in comment]

    world.app.until(verdicts)
    world.let_rounds_pass()
    assert "partly fixed" in headline(*verdicts())


def test_an_old_request_for_code_is_made_when_the_issue_can_take_it(world):
    world.configure("shadow: true")
    number = world.open(NO_CODE)
    world.app.clock.advance(30 * DAY)
    world.configure("")
    assert "more information" in headline(*world.comment_arrives(number))


def test_a_404_on_the_comments_does_not_prove_that_a_comment_was_lost(world):
    def lose_the_answer_and_then_the_list(call):
        if call.operation != COMMENT or world.github.bot_comments(number):
            return None
        world.github.fail("issues/list-comments", *[Fault(404)] * 2)
        return Fault(502, after_effect=True)

    number = world.open(announce=False)
    world.github.chaos = lose_the_answer_and_then_the_list
    world.github.label(number, "module: mps")
    assert len(world.comment_arrives(number)) == 1


def test_after_shadow_mode_only_the_verdicts_that_stand_are_posted(world):
    world.configure("shadow: true")
    number, retracted = world.open(), world.open()
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    for command in ("/repro help", "/repro nightly"):
        world.say(number, command)
    world.say(retracted, "/repro wrong it is a cache")
    world.let_rounds_pass()
    assert world.comments(number) == []
    world.configure("")
    world.let_rounds_pass()
    assert "fixed in" in headline(*world.comments(number)) and world.comments(retracted) == []


def test_what_waited_for_broken_settings_goes_on_once_they_are_mended(world):
    judged, _ = world.waiting_run()
    world.configure("shadow: maybe")
    world.github.runner = world.mac
    held, asked = world.open(), world.open(announce=False)
    world.say(asked, "/repro")
    assert [world.comments(number) for number in (judged, held, asked)] == [[], [], []]
    world.configure("")
    for number in (judged, held, asked):
        assert "reproduc" in headline(*world.comment_arrives(number))
    assert len(world.dispatched) == 3


def no_build_can_be_had(run):
    result = Mac().result(run.job)
    builds = [replace(build, outcome="not_run", version=None) for build in result.builds]
    return {"result.json": result.model_copy(update={"builds": builds}).model_dump_json()}


@pytest.mark.parametrize("mishap", [lambda run: {}, no_build_can_be_had], ids=["no artifact", "no build"])
def test_a_run_that_failed_on_our_side_is_tried_again(world, mishap):
    world.github.runner = lambda run: mishap(run) if len(world.dispatched) < 3 else world.mac(run)
    assert "reproduc" in headline(*world.comment_arrives(world.open()))
    assert len({run.job.program for run in world.dispatched}) == 1 and len(world.dispatched) == 3


def test_a_command_hears_of_its_first_and_last_failure_and_then_takes_no_more_machines(world):
    world.github.runner = lambda run: {}
    number = world.open(announce=False)
    world.github.say(number, "/repro")
    first, last = world.comment_arrives(number, 2)
    world.let_rounds_pass()
    assert "will try again" in first and "Repeat the command" in last
    assert len(world.dispatched) == RUN_TRIES and not any(run.retry_at for run in world.runs(number))


def test_a_failed_run_is_not_repeated_once_there_is_a_newer_one(world):
    number = world.open()
    world.say(number, "/repro nightly")
    world.write(update(Run).filter_by(id=world.runs(number)[0].id).values(state="failed", retry_at=1))
    world.let_rounds_pass()
    assert [run.retry_at for run in world.runs(number)] == [None, None]


def test_a_run_that_nobody_asked_for_does_not_take_the_place_of_a_commands_retry(world):
    world.github.runner = lambda run: {} if len(world.dispatched) == 1 else world.mac(run)
    number = world.open(announce=False)
    assert "will try again" in world.say(number, "/repro 2.4.1")[0]
    world.say(number, STILL_LEAKS, author="bystander")
    world.let_rounds_pass()
    assert [run.requested_by for run in world.runs(number)] == ["maintainer", None, "maintainer"]
    assert "`2.4.1`" in world.comments(number)[-1]


@pytest.mark.parametrize("days", [0, 30])
def test_a_run_that_mute_cancelled_starts_again_at_unmute(world, clock, days):
    number, _ = world.waiting_run()
    world.say(number, "/repro mute")
    world.github.runner = world.mac
    clock.advance(days * DAY)
    world.let_rounds_pass()
    assert [run.state for run in world.runs(number)] == ["cancelled"]
    assert "reproduc" in headline(world.say(number, "/repro unmute")[-1])


def test_a_comment_that_a_person_deleted_stays_deleted(world):
    number = world.open()
    world.github.comments.pop()
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    world.let_rounds_pass()
    assert world.comments(number) == []
    assert [(post.state, post.retry_at) for post in world.posts(number, "edit")] == [("withheld", None)]


def test_a_rate_limited_gist_is_waited_for_and_a_missing_one_is_not(world, gists):
    link, gists.is_limited = gists.add(CODE), lambda: True
    number = world.github.open_issue(f"{NO_CODE}\nThe code is at {link}\n", announce=False)
    assert "cannot be fetched just now" in world.say(number, "/repro")[0]
    refusals = gists.refusals
    gists.is_limited = lambda: gists.refusals < refusals + 4
    world.github.label(number, "module: mps")
    assert "reproduc" in headline(world.comment_arrives(number, 2)[1])
    gone = world.open(f"{NO_CODE}\nThe code is at https://gist.github.com/reporter/{'f' * 32}\n")
    assert "more information" in headline(*world.comments(gone))
    assert world.app.rows(select(Delivery.id).filter_by(state="failed")) == []


def test_fixed_names_a_link_that_could_not_be_fetched(world, gists):
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    number, gists.is_limited = world.open(announce=False), lambda: True
    world.github.say(number, f"It still leaks with {gists.add(CODE.replace('8', '512'))}", author="bystander")
    assert "were not run" in headline(*world.say(number, "/repro"))


@pytest.mark.long
def test_jobs_that_timed_out_while_the_mac_was_off_run_when_it_is_back(serve, github):
    github.has_runner_app = True  # so that no event tells of a job's end either
    world = World(serve(**ACTIONS | {"repair_seconds": 20, "runner_wait_seconds": 10}))
    github.runner = None
    number = github.open_issue(leak_report())
    world.app.until(lambda: len(world.app.rows(select(Execution.id).where(Execution.unserved))) > RUN_TRIES)
    github.runner = world.mac
    assert "reproduc" in headline(*world.comment_arrives(number))


def test_a_job_folder_that_is_full_for_a_while_only_delays_the_job(serve, github):
    app = serve("--build=stable=/no/such/python", **LOCAL)
    number = github.open_issue(leak_report(), announce=False)
    jobs = app.folder / "data/app/jobs"
    with (jobs / "machine.lock").open("ab") as machine:
        fcntl.flock(machine, fcntl.LOCK_EX)  # until the job has its name
        github.label(number, "module: mps")
        (job_id,) = app.until(lambda: app.rows(select(Execution.job_id)))
        (jobs / job_id).touch()  # in the way of its folder, which gives an OSError as a full disk does
    app.until(lambda: len(app.events("step_failed")) > 4)
    (jobs / job_id).unlink()
    app.settle()
    assert [(job.state, job.starts) for job in app.rows(select(Execution))] == [("done", 1)]


def test_an_issue_that_github_keeps_failing_on_holds_up_no_other(world):
    world.configure("shadow: true")
    failing, withheld, transferred = world.open(), world.open(), world.open()
    world.github.chaos = lambda call: Fault(502) if call.path.endswith(f"/issues/{failing}") else None
    world.github.remove(transferred, "transferred", announce=False)
    world.configure("")
    world.app.wait(HOUR / 2)
    assert len(world.comments(withheld)) == 1 and not world.is_public(transferred)
    assert world.app.metric("triagebot_oldest_seconds")["issues",] > HOUR / 4

    world.github.reset()
    assert len(world.comment_arrives(failing)) == 1


def test_a_report_outlasts_an_outage_of_days(world):
    world.github.chaos = lambda call: Fault(502) if call.operation == "issues/get" else None
    number = world.open()
    while not world.app.events("gave_up"):
        world.app.clock.advance(HOUR)
        world.app.work()
    world.github.reset()
    assert len(world.comment_arrives(number)) == 1


def test_a_report_that_came_while_the_issue_was_muted_is_run_once_it_is_not(world):
    number = world.open(NO_CODE)
    world.say(number, "/repro mute")
    world.github.edit(number, leak_report())
    world.let_rounds_pass()
    assert world.dispatched == []
    assert "reproduc" in headline(world.say(number, "/repro unmute")[-1])


def test_an_edit_that_comes_while_the_issue_is_being_read_is_not_lost(world):
    def edit_and_deliver(call):
        if call.operation == "issues/list-comments":
            world.github.reset()
            world.github.edit(number, leak_report())
            world.app.parts.reconciler.run_until_idle()  # as another instance would

    world.github.chaos = edit_and_deliver
    number = world.github.open_issue(NO_CODE)
    assert "reproduc" in headline(*world.comments(number))
    assert world.verdicts(number) == ["reproducible"]


def test_a_command_is_answered_ahead_of_a_burst_of_reports(world):
    asked = world.open(announce=False)
    burst = [world.github.open_issue(NO_CODE) for _ in range(5)]
    world.say(asked, "/repro help")
    assert world.github.called(COMMENT)[0].path.endswith(f"/{asked}/comments")
    assert all(map(world.github.bot_comments, burst))


def test_a_new_report_outlasts_a_long_spell_of_404s(world):
    world.github.chaos = lambda call: Fault(404) if call.operation == "issues/get" else None
    number = world.open()
    world.app.until(lambda: world.issue(number).state == "transferred")
    world.github.reset()
    assert len(world.comment_arrives(number)) == 1


def test_the_end_of_shadow_mode_posts_no_commands_verdict_on_a_closed_issue(world):
    world.configure("shadow: true")
    number = world.open(announce=False)
    world.say(number, "/repro")
    world.github.set_state(number, "closed")
    world.configure("")
    world.let_rounds_pass()
    assert world.comments(number) == []
    world.github.set_state(number, "open")
    assert len(world.comment_arrives(number)) == 1


def test_a_report_that_was_cancelled_while_it_waited_for_its_turn_stays_cancelled(serve, clock):
    world = World(serve(**ACTIONS | {"runs_per_day": 1}))
    world.open()
    number = world.open()
    world.say(number, "/repro cancel")
    world.say(number, "Thanks for looking.", author="reporter")
    clock.advance(DAY)
    world.let_rounds_pass()
    assert len(world.dispatched) == 1


def test_code_that_a_command_asked_for_is_run_when_it_comes_however_old_the_issue(world):
    number = world.open(NO_CODE, age=100 * DAY, announce=False)
    assert "more information" in headline(*world.say(number, "/repro"))
    assert "reproduc" in headline(*world.say(number, f"```python\n{CODE}```", author="reporter"))


def test_the_retry_of_a_command_approves_no_code_that_came_since(world):
    world.github.runner = lambda run: {} if len(world.dispatched) == 1 else world.mac(run)
    number = world.open(announce=False)
    world.say(number, "/repro")
    world.github.edit(number, leak_report("import subprocess\n" + CODE), announce=False)
    world.comment_arrives(number, 2)
    world.github.label(number, "module: mps")
    world.let_rounds_pass()
    assert len(world.dispatched) == 2
    assert not any("subprocess" in run.job.model_dump_json() for run in world.dispatched)


def test_a_report_that_waits_for_its_turn_gains_no_rows(serve):
    world = World(serve(**ACTIONS | {"runs_per_day": 0}))
    number = world.github.open_issue(leak_report())
    world.say(number, STILL_LEAKS, author="bystander")
    world.let_rounds_pass()
    assert [run.state for run in world.runs(number)] == ["held"] and len(world.posts(number, "label")) == 1


def test_a_locked_issue_that_is_owed_an_answer_is_not_read_in_every_round(world):
    number = world.open(announce=False, locked=True)
    world.say(number, "/repro help")
    world.let_rounds_pass()
    before = len(world.github.called("issues/get"))
    world.app.wait(HOUR / 3)
    assert len(world.github.called("issues/get")) - before <= 2
