"""What is read from a report of a bug on the CPU, where no op check can stand in for the reporter's words."""

import pytest

from tests.report.material import fenced, read

CALL = "import torch\ntorch.lerp(torch.ones(2), torch.zeros(2), 2)\n"
PRINTS = "import torch\nprint(torch.ones(2, 2).cumsum(0))\n"


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("An empty tensor should be returned.", True),
        ("This input is perfectly valid.", True),
        ("It works in 2.3.", True),
        ("It should raise an error, or return NaN.", False),
        ("I would expect a result rather than an error.", True),
        ("The weight is not valid.", False),
        ("A fuzzer found this.", False),
    ],
)
def test_a_report_may_say_that_the_call_is_valid(words, wanted):
    assert read(fenced(CALL) + words, "lerp segfaults").wants_result is wanted


@pytest.mark.parametrize("note", ["<-- 3 is wrong", "-> should be 2", "# 2 please"])
def test_a_note_beside_the_pasted_output_is_no_part_of_it(note):
    spec = read(fenced(PRINTS) + fenced(f"tensor([[1., 1.],  {note}\n        [3., 2.]])", ""), "cumsum is wrong")
    assert spec.output == "tensor([[1., 1.],\n        [3., 2.]])"


def test_an_arrow_that_the_program_prints_is_output():
    body = fenced("import torch\nprint('sum ->', torch.ones(2).sum().item())") + fenced("sum -> 3.0", "")
    assert read(body, "sum is wrong").output == "sum -> 3.0"


@pytest.mark.parametrize(
    ("remark", "title", "is_printed"),
    [
        ("# Out[4]: tensor([7., 7.])", "lerp", True),
        ("", "lerp gives wrong values", True),
        ("", "lerp segfaults", False),
    ],
)
def test_a_last_expression_is_printed_where_its_value_is_the_bug(remark, title, is_printed):
    assert ("sys.displayhook(torch.lerp" in read(fenced(CALL + remark), title).code) is is_printed


def test_values_that_are_silently_wrong_can_be_looked_up():
    spec = read(fenced(PRINTS) + "I get `[[1, 1], [3, 2]]`.", "cumsum silently skips a row")
    assert "I get `[[1, 1], [3, 2]]`." in spec.quotes


def test_a_call_that_does_raise_is_the_control_of_one_that_should():
    control = "import torch\ntorch.roll(torch.ones(2), 1, 5)\n# IndexError: the dimension is out of range"
    spec = read(f"It allows this, and should check it:{fenced(CALL)}Compare:{fenced(control)}", "lerp and bad weights")
    assert (spec.symptom, spec.wants_error, "roll" in spec.code, spec.cases) == ("wrong_result", True, False, [])


@pytest.mark.parametrize(
    ("words", "is_blamed"),
    [
        ("A fuzzer found this.", True),
        ("It takes an out-of-range index.", True),
        ("My training job dies on the first batch.", False),
        ("It ends with free(): invalid pointer.", False),
    ],
)
def test_a_report_may_call_the_input_bad(words, is_blamed):
    assert read(fenced(CALL) + words, "lerp segfaults").blames_input is is_blamed


@pytest.mark.parametrize(
    ("words", "is_a_value"),
    [
        ("The gradient should be 0.", True),
        ("With 1 thread it works.", False),
        ("The rows should sum to 1.", False),
        ("All values should be greater than 0.", False),
        ("An older release gave `[0.0, 0.0]`, which is no better.", False),
    ],
)
def test_a_number_is_the_right_value_only_if_it_is_given_as_one(words, is_a_value):
    assert bool(read(fenced(PRINTS) + words, "cumsum is wrong").healthy_quotes) is is_a_value


@pytest.mark.parametrize("number", [2**63 - 1, "1.251e+12"])
def test_a_fuzzers_number_in_the_program_is_a_bad_input(number):
    assert read(fenced(CALL.replace(", 2)", f", {number})")), "lerp segfaults").blames_input


def test_the_forms_heading_for_logs_names_no_symptom():
    logs = "It should match eager.\n### Error logs\n" + fenced("compiled: 0 items", "")
    spec = read(fenced(PRINTS) + logs, "Compiling drops mutations")
    assert (spec.symptom, spec.output, spec.expected) == ("wrong_result", "compiled: 0 items", [])


@pytest.mark.parametrize("message", ["the weight must be positive", 'n > 0 INTERNAL ASSERT FAILED at "Lerp.cpp":12'])
def test_an_error_that_only_an_older_release_raises_is_not_the_bug_of_a_missing_one(message):
    before = "On nightly this silently goes through. On 2.6 it raised:" + fenced(f"RuntimeError: {message}", "")
    spec = read(fenced(CALL) + before, "lerp accepts a negative weight without an error")
    assert (spec.symptom, spec.error_message) == ("wrong_result", None)


def test_a_crash_on_an_older_release_is_the_bug_of_a_missing_check():
    body = fenced(CALL) + "Output on 2.5.1:" + fenced("Segmentation fault", "") + "### Versions\nPyTorch version: 2.6.0"
    assert read(body, "lerp does not check its weight").symptom == "crash"


@pytest.mark.parametrize("function", ["free", "realloc", "munmap_chunk"])
def test_the_allocators_complaint_is_the_crashs_last_words(function):
    spec = read(fenced(CALL) + fenced(f"{function}(): invalid pointer\nAborted", ""), "lerp aborts")
    assert (spec.symptom, spec.error_message, spec.output) == ("crash", f"{function}(): invalid pointer", None)
