from dataclasses import replace

from repro_runner.records.evidence import Conditions
from tests.app.material import leak_report


def leak_in(world, op):
    """From now on the Mac finds that this op leaks."""

    def runner(run):
        result = world.mac.result(run.job)
        builds = [replace(build, leaking_op=op, conditions=Conditions()) for build in result.builds]
        return {"result.json": result.model_copy(update={"builds": builds}).model_dump_json()}

    world.github.runner = runner


def test_a_later_issue_names_the_earlier_one_with_its_op_and_that_one_hears_nothing(world):
    leak_in(world, "aten::max_pool3d")
    first = world.open()
    second = world.open(leak_report(prose="Memory keeps growing, in other words."))
    leak_in(world, "aten::avg_pool3d")
    same_words = world.open()
    assert f"same measured signature: `#{first}`." in world.comments(second)[0]
    assert "signature" not in world.comments(same_words)[0]
    (comment,) = world.comments(first)
    assert "signature" not in comment
