"""A build without the symptom is clear only if what it computes is right."""

import pytest

ONCE = {"trials": 1, "seconds": 60}
PROGRAM = "x = torch.ones(2, 3, device='mps').exp()\nprint(x.cumsum(1))\n"
RAISES = {"error_type": "RuntimeError", "error_message": "could not compile cumsum"}
CALL = "print(torch.op(2, 'mps'))\n"


@pytest.fixture
def on_simulator(investigate_on, simulated_build):
    def run(symptom, code, stable, nightly, **claim):
        builds = {"stable": simulated_build("2.6.0", *stable), "nightly": simulated_build("2.7.0.dev1", *nightly)}
        return investigate_on(symptom, code, builds, limits=ONCE, **claim)

    return run


def test_an_error_that_became_a_wrong_value_has_changed(on_simulator):
    stable, nightly = ["cumsum:raise=could not compile cumsum"], ["cumsum:wrong:1"]
    run = on_simulator("exception", PROGRAM, stable, nightly, **RAISES)
    assert (run.verdict, run.nightly.divergence.op) == ("changed", "aten::cumsum")


@pytest.mark.long
def test_a_wrong_value_that_the_older_build_has_too_is_recorded_for_a_partial_fix(on_simulator):
    stable, nightly = ["exp:wrong:1", "cumsum:raise=could not compile cumsum"], ["exp:wrong:1"]
    run = on_simulator("exception", PROGRAM, stable, nightly, **RAISES)
    assert (run.nightly.outcome, [each.op for each in run.nightly.other_divergences]) == ("clear", ["aten::exp"])
    assert run.nightly.output.startswith("tensor([[")


@pytest.mark.long
def test_a_check_that_is_added_is_the_fix_of_a_call_that_should_have_been_refused(on_simulator):
    code = "picked = torch.take(torch.arange(3., device='mps'), torch.tensor([9], device='mps'))\npicked * 2\n"
    run = on_simulator("wrong_result", code, ["take:lenient"], [])
    assert (run.stable.divergence.kind, run.nightly.outcome, run.nightly.failure.name) == (
        "accepted",
        "clear",
        "IndexError",
    )


@pytest.mark.long
def test_a_new_error_is_no_fix_where_the_cpu_refuses_only_another_call_on_that_line(on_simulator):
    code = "for index in (0, 9):\n    torch.take(torch.arange(3., device='mps'), torch.tensor([index], device='mps'))\n"
    stable, nightly = ["take:raise=could not compile cumsum"], ["take:raise=take is not for this dtype"]
    assert on_simulator("exception", code, stable, nightly, **RAISES).verdict == "changed"


@pytest.mark.long
def test_a_leak_that_became_a_wrong_value_has_changed(on_simulator):
    code = "x = torch.ones(8, device='mps')\nwhile True:\n    x.tanh()\n"
    run = on_simulator("leak", code, ["tanh:driver_leak:400000"], ["tanh:nan"])
    assert (run.verdict, run.nightly.divergence.op) == ("changed", "aten::tanh")


@pytest.mark.parametrize(
    ("nightly", "expected", "outcome"),
    [
        ("return [1, 2]", ["[1, 2]"], "clear"),
        ("return [1, 7]", ["[1, 2]"], "other_failure"),
        ("return float('nan')", [], "other_failure"),
    ],
)
def test_where_no_op_can_be_checked_the_output_is_held_against_the_report(investigate, nightly, expected, outcome):
    stable = "raise RuntimeError('could not compile cumsum')"
    run = investigate("exception", CALL, stable=stable, nightly=nightly, expected=expected, limits=ONCE, **RAISES)
    assert run.nightly.outcome == outcome


@pytest.mark.parametrize(
    ("code", "nightly", "outcome"),
    [
        (CALL, "sys.exit(0)", "unsure"),
        ("import sys\nsys.exit(torch.op(2, 'mps'))\n", "sys.exit(0)", "unsure"),
        (f"import os\n{CALL}os._exit(0)\n", "pass", "clear"),
        (f"import os\n{CALL}os._exit(0)\n{CALL}", "pass", "unsure"),
        (f"{CALL}exit()\n", "pass", "clear"),
    ],
)
def test_only_the_programs_own_exit_is_its_end(investigate, code, nightly, outcome):
    assert investigate("exception", code, nightly=nightly, limits=ONCE, **RAISES).nightly.outcome == outcome


@pytest.mark.long
def test_an_unchecked_op_holds_a_build_back_unless_the_baseline_got_through_it(on_simulator):
    nan = "nan = torch.full((2, 2), torch.nan, device='mps')\n"
    code = f"{nan}torch.linalg.inv_ex(nan)\n{PROGRAM}torch.linalg.cholesky_ex(nan)\n"
    run = on_simulator("exception", code, ["cumsum:raise=could not compile cumsum"], [], **RAISES)
    assert (run.nightly.outcome, run.nightly.reason.rpartition(" it: ")[2]) == ("unsure", "aten::linalg_cholesky_ex")


def test_an_expected_value_from_the_prose_clears_nothing_on_the_gpu(investigate):
    run = investigate("wrong_result", CALL, stable="return 5", nightly="return 6", output="5", expected=["6"])
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", "unsure")


@pytest.mark.long
def test_a_reference_that_crashes_leaves_its_op_unchecked_and_the_build_unblamed(investigate_on, simulated_build):
    code = """
        import os
        library = torch.library.Library("own", "DEF")
        library.define("double_it(Tensor x) -> Tensor")
        library.impl("double_it", lambda x: x * 2, "MPS")
        library.impl("double_it", lambda x: os.abort(), "CPU")
        print(torch.ops.own.double_it(torch.ones(2, device="mps")))
    """
    builds = {"stable": simulated_build("2.6.0")}
    run = investigate_on("wrong_result", code, builds, limits=ONCE, subjects=["double_it"])
    assert (run.stable.outcome, run.stable.unchecked_ops) == ("unsure", ["own::double_it"])
