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
