"""An issue from its opening to its regression test: real wheels, trials and sandbox, against the stand-in GitHub."""

import pytest

from tests import toy_torch
from tests.app.material import headline
from tests.app.world import LOCAL, WATCHING, World
from tests.builds.package_index import write_what_every_build_needs, write_wheel
from tests.searches.material import HEALTHY, RAISES, REPORT


@pytest.mark.long
def test_the_whole_story_of_an_issue(serve, github, tmp_path):
    wheels = write_what_every_build_needs(tmp_path / "wheels")

    def publish(version, op, commit):
        source = toy_torch.SOURCE.format(
            version=version, commit=commit, has_gpu=True, fault=f"    {op}", cpu_fault="    pass"
        )
        wheel = write_wheel(tmp_path / "building", "torch", version, source=source)
        wheel.rename(wheels / wheel.name)

    def night(day, op):
        publish(f"2.7.0.dev202501{day}", op, github.cut_nightly())
        world.watch()

    publish("2.6.0", RAISES, github.main[0])
    world = World(serve(f"--wheels={wheels}", **LOCAL, **WATCHING))
    night(20, RAISES)
    number = world.open(REPORT, labels=["module: mps"])
    (verdict,) = world.comments(number)
    assert "reproducible" in headline(verdict)

    last_bad = github.push("Something else")
    night(22, RAISES)
    assert len(world.comments(number)) == 1

    fix = github.push(f"[MPS] Release op's buffer (#99)\n\nFixes #{number}")
    github.change(number, "closed", state="closed")
    night(23, HEALTHY)
    night(24, HEALTHY)
    assert world.verdicts(number) == ["reproducible"] * 2 + ["fixed_in_nightly"]
    _, fixed = world.comments(number)
    assert "fixed in nightly" in headline(fixed) and f"`2.7.0.dev20250123` contains {fix}" in fixed

    (bisection,) = world.say(number, "/repro bisect")
    assert headline(bisection) == "**fixed between `2.7.0.dev20250122` and `2.7.0.dev20250123`.**"
    assert f"/compare/{last_bad}...{fix}" in bisection

    (draft,) = world.say(number, "/repro test")
    assert "fails on `2.7.0.dev20250122` and passes on `2.7.0.dev20250124`" in headline(draft)
    assert "torch.op(" in draft
    assert sum("fixed in nightly" in headline(comment) for comment in world.comments(number)) == 1
