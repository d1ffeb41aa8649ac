import pytest

from tests.report.material import CODE, fenced, read

WRONG, RIGHT = "tensor([1., 0., 0.])", "tensor([1., 2., 3.])"


@pytest.mark.parametrize(
    "outputs",
    [
        f"On the CPU:{fenced(RIGHT, '')}On MPS:{fenced(WRONG, '')}",
        f"Expected:{fenced(RIGHT, '')}Got:{fenced(WRONG, '')}",
        f"With 2.4.1:{fenced(RIGHT, '')}With 2.5.0:{fenced(WRONG, '')}",
        f"{fenced(WRONG, '')}It should be{fenced(RIGHT, '')}",
        fenced(f"$ python a.py\na.py:2: UserWarning: slow\n  warnings.warn(\n{WRONG}", ""),
    ],
)
def test_the_output_is_the_buggy_runs_alone(outputs):
    assert read(f"{fenced(CODE)}{outputs}\n### Versions\ntorch 2.5.0").output == WRONG


def test_a_value_beside_only_some_prints_is_not_taken_for_the_buggy_output():
    assert read(fenced(f"{CODE.strip()}  # {WRONG}")).output == WRONG
    assert read(fenced(f"import torch\nprint(torch.arange(3))  # {RIGHT}\n{CODE}")).output is None


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (f"I expected `{RIGHT}`, but got `{WRONG}`.", [RIGHT]),
        (f"It gives `{WRONG}` instead of `{RIGHT}`.", [RIGHT]),
        ("The last value should be 3.", ["3"]),
        ("The correct result is [1, 2, 3].", ["[1, 2, 3]"]),
        (f"### Expected behavior\n`{RIGHT}` is printed.", [RIGHT]),
        ("It should not be `0`.", []),
        ("It should be 3 times as quick, like `torch.sum`.", []),
    ],
)
def test_expected_values_are_those_that_the_reporter_calls_right(words, expected):
    assert read(f"{fenced(CODE)}\n{words}").expected == expected


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("It should raise an error.", True),
        ("A clear error message would help.", True),
        ("It segfaults instead of raising.", True),
        ("It should run without an error.", False),
        ("I expected a tensor but got an error.", False),
        ("Please give a proper error for this.", True),
        ("The call ought to be rejected.", True),
        ("You should be able to reproduce the error with this.", False),
        ("You should see an error at once.", False),
        ("The last line should throw the following error.", False),
        ("The error must come from Metal, and at least the error is quick.", False),
        ("It ends with a helpful error from Metal.", False),
    ],
)
def test_an_exception_is_a_fix_only_if_the_reporter_asks_for_one(words, wanted):
    assert read(f"{fenced(CODE)}\n{words}", "cumsum crashes on MPS").wants_error is wanted


def test_of_chained_exceptions_the_last_is_the_reported_one():
    frame = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    {}\n{}\n'
    chain = "\nDuring handling of the above exception, another exception occurred:\n\n"
    traceback = frame.format("f()", "KeyError: 1") + chain + frame.format("g()", "torch.x.LinAlgError: singular")
    spec = read(fenced(CODE) + fenced(traceback, ""), "cumsum fails on MPS")
    assert (spec.error_type, spec.error_message, spec.failing_statement) == ("LinAlgError", "singular", "g()")


@pytest.mark.parametrize(
    ("words", "reported"),
    [
        ("torch==2.5.1, torchvision==0.20.1 on a MacBook Pro M2", ("2.5.1", None, "Apple M2")),
        ("PyTorch 2.4.1 works fine. PyTorch v2.5.0 does not, on Sonoma 14.5.", ("2.5.0", "14.5", None)),
        ("pytorch-lightning 2.1.0, M1, to be exact an m1 max", (None, None, "Apple M1 Max")),
        ("- **PyTorch**: 2.9.0.dev20250801\n- **macOS**: 26.0", ("2.9.0.dev20250801", "26.0", None)),
        (
            "PyTorch version: 2.2.0+cu121\nOS: Ubuntu 22.04\n\nPyTorch version: 2.3.0\nOS: macOS 14.1 (arm64)",
            ("2.3.0", "14.1", None),
        ),
    ],
)
def test_versions_are_those_of_the_mac_that_shows_the_bug(words, reported):
    machine = read(f"{fenced(CODE)}\n{words}").reported
    assert (machine.torch, machine.macos, machine.chip) == reported
