"""Shadow mode from end to end: nothing reaches GitHub, whatever is wrong with the settings."""

import pytest

from tests.app.world import ACTIONS, World
from tests.standin import Fault

LABELS = "verdict_labels: {reproducible: confirmed}\n"


def writes_on(github, number):
    """On the issue or its comments."""
    comments = [comment["id"] for comment in github.comments if comment["issue_url"].endswith(f"/{number}")]
    places = [f"/issues/{number}/", *(f"/issues/comments/{id}" for id in comments)]
    writes = [call for call in github.calls if call.method != "GET"]
    return [call.operation for call in writes if any(place in call.path for place in places)]


@pytest.mark.parametrize(
    "mishap", ["\ufeffshadow: true\nbuidls: []", "shadow: true\nshadow: false", "shadwo: true", 403, 404]
)
def test_settings_that_break_during_a_run_do_not_end_shadow_mode(world, mishap):
    github = world.github
    world.configure(LABELS + "shadow: true")

    def break_them_at_the_dispatch(call):
        if call.operation == "actions/create-workflow-dispatch":
            if mishap in (403, 404):
                github.fail("repos/get-content", Fault(mishap))
            else:
                world.configure(mishap)

    github.chaos = break_them_at_the_dispatch
    number = world.open()
    assert world.runs(number)[0].verdict_kind == "reproducible"
    world.say(number, "/repro help")
    assert writes_on(github, number) == []


def test_the_operators_shadow_mode_outranks_the_repositorys_file(github, serve):
    world = World(serve(**ACTIONS, shadow="true"))
    world.configure(LABELS + "shadow: false")
    number = world.open()
    for command in ("/repro help", "/repro nightly", "/repro nonsense"):
        world.say(number, command)
    assert [run.state for run in world.runs(number)] == ["done", "done"]
    assert writes_on(github, number) == []
    assert "Shadow mode." in world.app.http.get("/").text
