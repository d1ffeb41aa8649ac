"""A real bug that is fixed is not blamed on a mistake that the program has as well."""

import pytest

KEEPS = """
    class Kept:
        def __init__(self):
            torch.op()
            torch.memory.allocated += 100_000
        def __del__(self):
            torch.memory.allocated -= 100_000
    outputs = []
    for step in range(1500):
        outputs.append(Kept())
"""


@pytest.mark.long
def test_a_leak_is_fixed_although_the_program_keeps_its_outputs(investigate):
    run = investigate("leak", KEEPS, stable="memory.driver += 40_000", nightly="pass")
    assert (run.verdict, run.stable.memory.counter, run.nightly.explanation.subject) == (
        "fixed_in_nightly",
        "driver",
        "outputs",
    )


@pytest.mark.long
def test_a_wrong_op_is_fixed_although_the_comparison_allows_no_rounding(investigate_on, simulated_build):
    code = "a = torch.rand(32, 32)\nassert torch.equal(a @ a, (a.to('mps') @ a.to('mps')).cpu())\n"
    builds = {
        "stable": simulated_build("2.6.0", "mm:wrong:1"),
        "nightly": simulated_build("2.7.0.dev1", "mm:scaled:0.0000002"),
    }
    run = investigate_on("wrong_result", code, builds, limits={"seconds": 60})
    assert (run.verdict, run.nightly.trials, run.nightly.explanation.kind) == ("fixed_in_nightly", 5, "rounding")
