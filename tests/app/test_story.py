"""An issue from its opening to its regression test: real wheels, trials and sandbox, against the stand-in GitHub."""

import pytest

from tests import toy_torch
from tests.app.material import headline
from tests.app.watched import WATCHING, WatchedWorld
from tests.builds.package_index import write_what_every_build_needs, write_wheel
from tests.searches.material import HEALTHY, LEAKS, LOOP, RAISES, REPORT
from tests.standin.served import HURRIED

LEAK_REPORT = f"""# MPS memory leak in op

Memory grows on every iteration and is never released.

```python
import torch

{LOOP}```

PyTorch version: 2.6.0
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("report", "fault", "in_the_test"),
    [
        pytest.param(REPORT, RAISES, "torch.op(", id="exception"),
        pytest.param(LEAK_REPORT, LEAKS, "driver_allocated_memory", id="leak"),
    ],
)
def test_the_whole_story_of_an_issue(serve, github, tmp_path, report, fault, in_the_test):
    wheels = write_what_every_build_needs(tmp_path / "wheels")

    def publish(version, op, commit):
        source = toy_torch.SOURCE.format(
            version=version, commit=commit, has_gpu=True, fault=f"    {op}", cpu_fault="    pass"
        )
        source += "mps.driver_allocated_memory = _C._mps_driverAllocatedMemory\n"
        wheel = write_wheel(tmp_path / "building", "torch", version, source=source)
        wheel.rename(wheels / wheel.name)

    def night(day, op):
        publish(f"2.7.0.dev202501{day}", op, github.cut_nightly())
        world.watch()

    publish("2.6.0", fault, github.main[0])
    world = WatchedWorld(serve(f"--wheels={wheels}", **HURRIED, **WATCHING))
    night(20, fault)
    number = world.open(report, labels=["module: mps"])
    (verdict,) = world.comments(number)
    assert "reproducible" in headline(verdict)

    for day in (21, 22):
        last_bad = github.push("Something else")
        night(day, fault)
    assert len(world.comments(number)) == 1

    fix = github.push(f"[MPS] Release op's buffer (#99)\n\nFixes #{number}")
    github.change(number, "closed", state="closed")
    night(23, HEALTHY)
    night(24, HEALTHY)
    assert world.verdicts(number) == ["reproducible"] * 3 + ["fixed_in_nightly"]
    _, fixed = world.comments(number)
    assert "fixed in nightly" in headline(fixed) and f"`2.7.0.dev20250123` contains {fix}" in fixed

    (bisection,) = world.say(number, "/repro bisect")
    assert headline(bisection) == "**fixed between `2.7.0.dev20250122` and `2.7.0.dev20250123`.**"
    assert f"/compare/{last_bad}...{fix}" in bisection

    (draft,) = world.say(number, "/repro test")
    assert "fails on `2.7.0.dev20250122` and passes on `2.7.0.dev20250124`" in headline(draft)
    assert in_the_test in draft
    assert sum("fixed in nightly" in headline(comment) for comment in world.comments(number)) == 1
