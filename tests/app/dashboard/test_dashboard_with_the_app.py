"""The pages over rows that the App itself wrote, since the other tests make theirs up."""

from tests.app.dashboard.material import HOUR, badges, words
from tests.app.material import NO_CODE, leak_report
from tests.app.pulls.material import FetchingMac, built, open_pull
from tests.app.world import ACTIONS, World
from tests.standin import Fault


def page_of(world, number):
    return world.app.http.get(f"/issues/{world.issue(number).repository}/{number}")


def test_a_push_outdates_a_fix_and_the_next_check_is_seen_to_wait(world):
    world.mac = world.github.runner = FetchingMac(world.github)
    issue = world.open()
    pull = open_pull(world.github, f"Fixes #{issue}")
    world.say(pull, "/repro")
    assert "fixes" in badges(page_of(world, issue)) and "is gone on the head" in words(page_of(world, issue))

    head = world.github.push_to_pull(pull)
    world.app.wait(HOUR)
    assert "fixes" not in badges(page_of(world, issue)) and f"moved on to {head[:7]}" in words(page_of(world, issue))

    built(world.github, head, None, status="in_progress")
    world.say(pull, f"/repro {head}")
    assert "waiting" in badges(page_of(world, issue))
    assert "CI is building" in words(world.app.http.get("/queue"))


def test_code_arrives_while_the_mac_is_off_until_its_job_is_given_up(serve):
    world = World(serve(**ACTIONS, runner_wait_seconds=300))
    world.github.runner = None
    issue = world.open(NO_CODE.replace(" in Linear", ""))
    assert "Missing" in words(page_of(world, issue))
    world.github.edit(issue, leak_report())
    world.app.until(lambda: any(run.state == "failed" for run in world.runs(issue)))
    assert "Missing" not in words(page_of(world, issue))
    assert badges(world.app.http.get("/runners")) == ["offline"]


def test_pages_are_hidden_during_a_long_outage_of_github_and_come_back(world):
    issue = world.open()
    world.github.chaos = lambda call: Fault(502)
    world.app.wait(1.1 * HOUR)
    assert page_of(world, issue).status_code == 404
    world.github.chaos = lambda call: None
    world.app.until(lambda: page_of(world, issue).status_code == 200)
