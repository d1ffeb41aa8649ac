"""What a run did is looked up in the report. The rules run on made-up results, and one path of each on toy builds."""

import subprocess
from dataclasses import replace

import pytest

from repro_runner.judge.lookup import reread
from repro_runner.judge.output.messages import is_quoted, same_message
from repro_runner.judge.output.printed import prints_a_disagreement
from repro_runner.records.evidence import BuildResult, Divergence, Failure
from tests import toy_torch
from tests.report.material import fenced, read
from triagebot.script import render_script

CODE = "import torch\nmask = torch.ones(2)\nprint(mask | mask)\n"
MESSAGE = "\"or_cpu\" not implemented for 'UInt16'"
TITLE = "Masks behave inconsistently"


def raising(message=MESSAGE, name="RuntimeError", line=3):
    failure = Failure(kind="exception", name=name, message=message, lines=[line])
    return BuildResult(name="old", outcome="other_failure", failure=failure)


def printing(output, outcome="unsure", **fields):
    return BuildResult(name="new", outcome=outcome, output=output, **fields)


def reading(body, *builds, title=TITLE):
    spec = read(body, title)
    return reread(spec.symptom, spec.claim(), spec.code, builds)


def remarked(remark):
    return fenced(f"{CODE.rstrip()}  # {remark}")


@pytest.mark.parametrize(
    "body",
    [
        fenced(CODE) + fenced(MESSAGE, ""),
        fenced(MESSAGE, "") + fenced(CODE),
        fenced(CODE) + f"All I get is `{MESSAGE}`, but it should work.",
        fenced(CODE) + "It stops, saying or_cpu not implemented for UInt16.",
        remarked(MESSAGE),
        remarked("error - no kernel"),
        fenced("import torch\n# this raises\nprint(torch.ones(2) | 1)"),
    ],
    ids=["block", "above the code", "inline", "retyped", "comment", "marked", "marked above"],
)
def test_an_error_that_the_report_gives_anywhere_becomes_the_claim(body):
    symptom, claim = reading(body, raising(), printing("tensor([1, 1])"))
    assert (symptom, claim.error_type, claim.error_message) == ("exception", "RuntimeError", MESSAGE)


@pytest.mark.parametrize(
    ("body", "build"),
    [
        (fenced(CODE) + fenced(MESSAGE.replace("16", "32"), ""), raising()),
        (fenced(CODE) + f"It should say `{MESSAGE}`.", raising()),
        (fenced(CODE) + f"Expected:{fenced(MESSAGE, '')}", raising()),
        (fenced(CODE) + f"It used to say `{MESSAGE}`.", raising()),
        (fenced(CODE) + f"{fenced('tensor([0, 0])', '')}Version 1 said `{MESSAGE}`.", raising()),
        (fenced(CODE) + "It is not supported.", raising("not supported")),
        (fenced(CODE) + "My log has: no module named flash in it", raising("No module named 'flash'", "ImportError")),
        (remarked("error"), raising(line=2)),
        (remarked("error"), raising("'Tensor' object has no attribute 'x'", "AttributeError")),
        (remarked("raises, as it should"), raising()),
    ],
    ids=["another", "wished", "expected", "past", "values", "generic", "ours", "other line", "API", "rightly"],
)
def test_an_error_that_is_not_given_as_the_bug_changes_nothing(body, build):
    assert reading(body, build, printing("tensor([1, 1])")) is None


def test_no_error_is_looked_up_where_the_report_misses_one_or_a_build_shows_its_symptom():
    body = fenced(CODE) + f"Lists say `{MESSAGE}`."
    assert reading(body, raising(), title="OR does not raise on bad masks") is None
    assert reading(body, raising(), printing("", "shows")) is None


def test_an_error_that_the_reporters_own_build_does_not_raise_is_not_the_bug():
    body = fenced(CODE) + f"The values are garbage. I want `{MESSAGE}` here."
    assert reading(body, replace(printing("tensor([1, 1])"), name="reported"), raising()) is None


def test_the_oldest_build_stands_in_for_the_reporters_unless_the_error_is_pasted():
    builds = printing("tensor([1, 1])"), raising()
    assert reading(fenced(CODE) + f"The values are garbage. Why not say `{MESSAGE}` here?", *builds) is None
    assert reading(fenced(CODE) + fenced(MESSAGE, ""), *builds)[0] == "exception"


def test_a_message_that_the_reporter_asks_for_is_not_the_bug_on_a_build_that_has_it():
    assert reading(fenced(CODE) + f"The values are garbage. I want `{MESSAGE}` here.", raising()) is None


@pytest.mark.parametrize("wish", ["Ideally it says {}.", "Please raise {}.", "A message like {} is better than this."])
def test_an_error_that_is_wished_for_is_not_the_bug(wish):
    assert reading(fenced(CODE) + wish.format(f"`{MESSAGE}`"), printing("tensor([1, 1])"), raising()) is None


def test_a_warning_that_was_made_an_error_is_known_by_its_class():
    body = fenced(CODE) + "This gives a `DeprecationWarning`."
    assert reading(body, raising("the hook must take a context", "DeprecationWarning"))[0] == "exception"
    assert reading(body, raising("the hook must take a context", "FutureWarning")) is None


@pytest.mark.parametrize(
    ("message", "passage", "found"),
    [
        ("The size of a (3) must match that of b (4). Try this.", "the size of a (7) must match that of b (9)", True),
        (
            "split() received an invalid combination of arguments - got (int)",
            "split() received an invalid combination",
            True,
        ),
        ("backend='inductor' raised:\nKeyError: no lowering for the op", "KeyError: no lowering for the op", True),
        ("backend='inductor' raised:\nKeyError: no lowering for the op", "backend='inductor' raised:", False),
        ("\"add_cpu\" not implemented for 'Bool'", "it is not implemented for bool", False),
    ],
)
def test_a_message_is_quoted_by_its_first_sentence_or_a_long_piece(message, passage, found):
    assert is_quoted(message, passage) is found


def test_a_type_that_moved_to_another_namespace_is_in_the_same_message():
    assert same_message("there is no such at::Half value", "there is no such c10::Half value")


def test_a_nan_that_the_report_blames_names_the_baseline_where_the_pasted_values_are_random():
    body = fenced(f"{THREE}torch.rand(2)") + fenced("tensor([0.52, 0.17])", "") + "The next one is NaN."
    printed = "tensor([0.91, 0.33])\ntensor([nan, nan])"
    assert reading(body, printing(printed))[1].output == printed


def test_a_result_that_differs_from_its_input_is_no_disagreement():
    assert prints_a_disagreement("same as on the CPU: False", "")
    assert not prints_a_disagreement("same as input: False", "")


def test_the_compilers_wrapping_does_not_make_two_errors_one():
    assert not same_message("backend='inductor' raised:\nKeyError: a", "backend='inductor' raised:\nTypeError: b c")


TWO = "import torch\nprint(torch.a())\nprint(torch.b())\n"


@pytest.mark.parametrize(
    ("body", "output", "found"),
    [
        (fenced(TWO) + fenced("[3, 8]\n[0, 0]", ""), "tensor([3., 8.])\ntensor([0., 0.])", True),
        (fenced(TWO) + fenced("a = 0.33, b = 7", ""), "0.33333\n7", True),
        (fenced(TWO) + "One is `[1, 2]` and the other `[1, 5]`.", "tensor([1, 2])\ntensor([1, 5])", True),
        (fenced(TWO) + "One is `[1, 2]` and the other `[1, 5]`.", "tensor([1, 2])\ntensor([1, 2])", False),
        (fenced(CODE) + "I get `[0, 0]`, but it should be `[1, 1]`.", "tensor([0, 0])", True),
        (fenced(CODE) + "I get `[0, 0]`, but it should be `[1, 1]`.", "tensor([1, 1])", False),
        (fenced(CODE) + 'It suppose to be "tensor([1, 1])" but it is random.', "tensor([1, 1])", False),
        (fenced(CODE) + "On paper it is `[1, 1]`. Here it is `[0, 0]`.", "tensor([1, 1])", False),
        (fenced(CODE) + fenced("tensor([0.3001])", ""), "tensor([0.3000])", False),
        (fenced(CODE) + fenced("tensor([-0.])", ""), "tensor([0.])", False),
        (fenced(CODE) + fenced("tensor([1, 1])", "") + "The dtype is lost.", "tensor([1., 1.])", False),
    ],
)
def test_printed_values_are_found_however_they_were_retyped(body, output, found):
    result = reading(body, printing(output))
    assert (result and result[1].output) == (output if found else None)


FIVE, FOUR = "tensor([3., 5.])", "tensor([3., 4.])"


@pytest.mark.parametrize(
    ("remark", "words", "outputs", "output"),
    [
        (FIVE, "", {"reported": FOUR, "nightly": FIVE}, None),
        (FIVE, f"It should be `{FIVE}`.", {"nightly": FIVE}, None),
        (FIVE, f"But I get `{FOUR}`.", {"stable": FOUR, "nightly": FIVE}, None),
        (FIVE, f"With the last release I get `{FOUR}`.", {"stable": FOUR, "nightly": FIVE}, FIVE),
        (FIVE, f"I expected something other than `{FIVE}`.", {"stable": FIVE, "nightly": FOUR}, None),
        (FIVE, f"But I get `{FOUR}` with the last release.", {"stable": FOUR, "nightly": FIVE}, FIVE),
        (FIVE, "", {"reported": FIVE, "nightly": FOUR}, FIVE),
        (f"{FIVE} <- wrong", "", {"reported": FOUR, "nightly": FIVE}, FIVE),
        (FIVE, f"I would expect `{FOUR}` instead of `{FIVE}`.", {"nightly": FIVE}, FIVE),
        ("tensor([3, 5])", f"It should be `{FIVE}`.", {"nightly": "tensor([3, 5])"}, "tensor([3, 5])"),
        (FIVE, "The NaN is dropped.", {"stable": "tensor([3., nan])", "nightly": FIVE}, FIVE),
    ],
)
def test_a_bare_value_beside_a_print_may_be_the_right_one(remark, words, outputs, output):
    spec = read(remarked(remark) + words, "Masks give a wrong result")
    builds = [
        BuildResult(name=name, outcome="shows" if remark.startswith(printed) else "unsure", output=printed)
        for name, printed in outputs.items()
    ]
    _, claim = reread(spec.symptom, spec.claim(), spec.code, builds) or (None, spec.claim())
    assert claim.output == output
    assert output or not claim.expected


def test_a_value_in_a_sentence_is_the_bug_only_if_the_reporters_build_prints_it():
    body = fenced(CODE) + "By my reckoning that makes `[1, 1]`, and torch disagrees."
    named, other = printing("tensor([1, 1])"), printing("tensor([0, 7])")
    assert reading(body, other, named) is None
    assert reading(body, named, replace(other, name="reported")) is None
    assert reading(body, other, replace(named, name="reported"))[1].output == "tensor([1, 1])"


THREE = "import torch\nprint(torch.a())\nprint(torch.b())\nprint(torch.c())\n"


@pytest.mark.parametrize(
    ("words", "outputs", "found"),
    [
        (fenced("tensor([4, 6])", ""), ["7\ntensor([4, 6])\n9"], 0),
        (fenced("1", ""), ["7\n1\n9"], None),
        ("The second is `[4, 6]`.", ["7\ntensor([4, 6])\n9", "7\ntensor([4, 5])\n9"], 0),
        ("The second is `[4, 5]`.", ["7\ntensor([4, 6])\n9", "7\ntensor([4, 5])\n9"], None),
        ("It is `[4, 6]` or `[4, 5]`.", ["7\ntensor([4, 6])\n9", "7\ntensor([4, 5])\n9"], None),
        ("The result has a NaN.", ["7\ntensor([4., nan])\n9"], 0),
        ("The result is all nans.", ["7\ntensor([nan, nan])\n9"], 0),
        ("The NaNs are fine. The first is off.", ["7\ntensor([4., nan])\n9"], None),
        ("The result should be NaN.", ["7\ntensor([4., nan])\n9"], None),
        ("The result is 0 and not NaN.", ["7\ntensor([4., nan])\n9"], None),
        ("See the last line.", ["7\n8\nmatches: False"], 0),
    ],
    ids=[
        "excerpt",
        "by chance",
        "what changed",
        "the later",
        "both",
        "NaN",
        "NaNs",
        "NaNs are accepted",
        "NaN is due",
        "denied",
        "failed comparison",
    ],
)
def test_a_part_of_the_output_can_name_the_baseline(words, outputs, found):
    result = reading(fenced(THREE) + words, *map(printing, outputs))
    assert (result and result[1].output) == (None if found is None else outputs[found])


@pytest.mark.parametrize(
    ("words", "now", "is_right"),
    [
        ("The correct gradient at both points comes to 0.", "tensor([0., 0.])\ntensor([3.])", True),
        ("The correct gradient at both points comes to 0.", "tensor([0., 1.])\ntensor([3.])", False),
        ("The gradient should never come to 0.", "tensor([0., 0.])\ntensor([3.])", False),
        ("NumPy has [1, 2] and [4].", "tensor([1., 2.])\ntensor([4.])", True),
        ("NumPy has [1, 2] and [4].", "tensor([1., 2.])\ntensor([3.])", False),
    ],
    ids=["one value", "half of it", "denied", "both lines", "one line is still wrong"],
)
def test_values_that_have_replaced_the_pasted_ones_are_looked_up_among_the_right_ones(words, now, is_right):
    pasted = "tensor([5., 5.])\ntensor([3.])"
    result = reading(fenced(TWO) + fenced(pasted, "") + words, printing(pasted, "shows"), printing(now))
    assert (result is not None and now in result[1].expected) is is_right


def test_the_build_with_a_wrong_op_shows_which_of_two_outputs_is_the_bug():
    body = f"{fenced(CODE)}At home:{fenced('tensor([1, 1])', '')}At work:{fenced('tensor([0, 7])', '')}"
    wrong = printing("tensor([0, 7])", "shows", divergence=Divergence("aten::bitwise_or", "2 values differ"))
    assert reading(body, wrong, printing("tensor([1, 1])", "shows"))[1].output == "tensor([0, 7])"
    assert reading(body, replace(wrong, output="tensor([9, 9])"), printing("tensor([1, 1])", "shows")) is None


NO_KERNEL = "raise RuntimeError('there is no kernel for this')"


def test_a_quoted_error_that_is_gone_is_fixed_whatever_the_parser_guessed(investigate):
    run = investigate(
        "wrong_result", "torch.op()\n", stable=NO_KERNEL, nightly="pass", quotes=["there is no kernel for this"]
    )
    assert (run.verdict, run.result.symptom) == ("fixed_in_nightly", "exception")


def test_the_block_that_raises_the_quoted_error_is_the_failing_one(investigate):
    blocks = [fenced(f"import torch\nprint(torch.op({size}))") for size in (1, 2)]
    spec = read("It says there is no kernel for this.\n\nOne:{}Two:{}".format(*blocks), TITLE)
    fields = {"quotes": spec.quotes, "cases": spec.cases}
    run = investigate("wrong_result", spec.code, stable=f"if size == 2: {NO_KERNEL}", nightly="pass", **fields)
    assert (run.verdict, run.stable.outcome) == ("fixed_in_nightly", "clear")


def test_the_standalone_script_looks_it_up_too(tmp_path):
    spec = read(fenced("import torch\ntorch.op(1, 'mps')") + fenced("there is no kernel for this", ""), "op is wrong")
    (tmp_path / "repro.py").write_text(render_script(spec))
    python = toy_torch.write_build(tmp_path / "build", "2.6.0", NO_KERNEL)
    assert subprocess.run([python, tmp_path / "repro.py", "--check"], capture_output=True).returncode == 1


def test_the_builds_show_that_a_script_exits_with_1_when_healthy(investigate):
    code = "value = torch.op()\nprint(value)\nif value != 4:\n    raise SystemExit(0)\nraise SystemExit(1)\n"
    run = investigate("wrong_result", code, stable="return 5", nightly="return 4", output="5")
    assert run.verdict == "fixed_in_nightly"


@pytest.mark.parametrize("values", ["`[1.25, 2.25]`.", "this:\n" + fenced("[1.25, 2.25]", "")], ids=["inline", "block"])
@pytest.mark.parametrize(
    ("other", "is_the_bug"),
    [
        ("On the server the numbers are garbage.", False),
        ("On the server the numbers are wrong too.", True),
        ("The numbers are garbage.", True),
        ("On macOS the numbers are garbage.", True),
        ("The numbers are wrong on the server and on the laptop.", True),
    ],
)
def test_what_a_healthy_machine_prints_is_not_the_bug(values, other, is_the_bug):
    spec = read(f"{fenced(CODE)}On my laptop I get {values}\n\n{other}", "Masks give wrong values")
    found = reread(spec.symptom, spec.claim(), spec.code, [printing("[1.25, 2.25]")])
    assert bool((found[1] if found else spec.claim()).output) == is_the_bug


@pytest.mark.parametrize(
    "body",
    [
        fenced(TWO) + fenced("7\n9", "") + "They should be 4 and 6.",
        fenced("import torch\nprint(torch.a())  # 7, expected 4\nprint(torch.b())  # 9, expected 6"),
    ],
    ids=["in a sentence", "in comments"],
)
def test_one_right_value_of_two_is_not_the_expected_output(body):
    spec = read(body, "Counts are wrong")
    found = reread(spec.symptom, spec.claim(), spec.code, [printing("7\n9", "shows"), printing("4\n9")])
    assert (found[1] if found else spec.claim()).expected == ["4", "6"]


@pytest.mark.parametrize(
    ("lead", "version", "output"),
    [
        ("Same script on 2.6:", None, None),
        ("That is with the nightly. On 2.6 it prints:", None, None),
        ("With the previous release:", None, None),
        ("On 2.6 it prints:", "2.7.0", None),
        ("That is only on nightly, 2.6.0 prints:", "2.7.0", None),
        ("Before I upgraded:", "2.7.0", None),
        ("On 2.5.0:", "2.5.1", None),
        ("Output for a factor of 1.5:", "2.6.0", "True"),
        ("On 2.6 and on nightly:", "2.7.0", "True"),
        ("Output (2.5.1 and 2.6.0):", "2.6.0", "True"),
        ("Output with p=1.5:", "2.6.0", "True"),
        ("On 2.6 it is wrong:", "2.7.0", "True"),
        ("On 2.6 it prints:", "2.6.0", "True"),
        ("On 2.6 I get:", None, "True"),
    ],
)
def test_another_versions_output_and_the_codes_comment_are_both_left_aside(lead, version, output):
    versions = f"### Versions\nPyTorch version: {version}\n" if version else ""
    assert read(remarked("False") + lead + fenced("True", "") + versions, "or is wrong").output == output


@pytest.mark.parametrize(
    ("remark", "before", "now"),
    [("False", "True", "False"), ("prints False", "True", "False"), ("tensor(1.)", "tensor(nan)", "tensor(1.)")],
)
def test_an_older_releases_output_is_not_found_to_be_the_bug_by_its_values(remark, before, now):
    body = remarked(remark) + "Same script on 2.6:" + fenced(before, "")
    found = reading(body, printing(before), printing(now), title="or is wrong")
    assert found is None or found[1].output != before


@pytest.mark.parametrize(("sizes", "is_right"), [("0, 3", True), ("3, 0", False)])
def test_the_order_of_an_expected_shape_counts(sizes, is_right):
    wrong, now = "tensor([], size=(0, 1))", f"tensor([], size=({sizes}))"
    body = fenced(CODE) + fenced(wrong, "") + "The result should be `tensor([], size=(0, 3))`."
    found = reading(body, printing(wrong, "shows"), printing(now), title="or gives the wrong shape")
    assert (found is not None and now in found[1].expected) is is_right


@pytest.mark.parametrize(
    ("message", "symptom"),
    [('size > 0 INTERNAL ASSERT FAILED at "Or.cpp":12, please report a bug', "exception"), (MESSAGE, None)],
)
def test_a_crash_report_may_paste_the_assertion_that_another_build_fails(message, symptom):
    outputs = fenced("Segmentation fault (core dumped)", "") + "In Colab:" + fenced(f"RuntimeError: {message}", "")
    found = reading(fenced(CODE) + outputs, raising(message), title="or crashes")
    assert (found and found[0]) == symptom
