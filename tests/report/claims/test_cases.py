"""Threads with more than one program. All are model-written and model-labelled."""

import pytest

from tests.report.material import SAMPLES, fenced, labels, read, sample
from triagebot.report import parse
from triagebot.report.spec import MAX_FURTHER_CASES
from triagebot.report.thread import Attachment, Comment, Thread

ISSUE = "https://github.com/pytorch/pytorch/issues/1"
SET_UP = 'import torch\nx = torch.arange(1., 5., device="mps")\n'
ABORT = "MPSNDArray.mm:788: failed assertion `buffer is not large enough'\nzsh: abort      python a.py"


def code(op, size=4):
    return f'import torch\nx = torch.ones({size}, device="mps")\nprint(x.{op}(0))\n'


def program(op, size=4):
    return fenced(code(op, size))


def pasted(text):
    return fenced(text, "")


def thread(body, *remarks, title="cumsum is wrong on MPS"):
    """Each remark is an author and their comment."""
    comments = [
        Comment(author=author, body=text, url=f"{ISSUE}#issuecomment-{number}")
        for number, (author, text) in enumerate(remarks, 1)
    ]
    return Thread(title=title, body=body, author="reporter", url=ISSUE, comments=comments)


def codes(spec):
    return [each.code for each in spec.programs()]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_has_only_the_cases_that_it_is_labelled_with(name):
    spec = parse(sample(name))
    assert (len(spec.cases), spec.omitted_cases) == (labels(name).get("cases", 0), [])


def test_two_numbered_bugs_each_get_their_own_output():
    first, second = parse(sample("wrong-two-ops")).programs()
    assert (first.subjects[0], second.subjects) == ("cumsum", ["cumprod"])
    assert ("11." in first.output, "25." in first.output, "25." in second.output) == (True, False, True)


def test_a_second_module_that_leaks_shares_the_reports_claim():
    (case,) = parse(sample("leak-two-modules")).cases
    assert (case.symptom, case.out_of_memory, case.subjects) == ("leak", True, ["gru"])
    assert (case.label, case.url) == ("snippet 2 in the issue's body (gru)", None)


@pytest.mark.parametrize(
    "body",
    [
        f"{program('cumsum')}It should print `7`.\n\nAnd cumprod:{program('cumprod')}It should print `9`.",
        f"{program('cumsum')}{program('cumprod')}cumprod should give `9`. cumsum should give `7`.",
        f"## First\nI expect `7` here.\nRun it:{program('cumsum')}## Next\nI expect `9`.\nRun it:{program('cumprod')}",
        f"{program('cumsum')}Expected:{pasted('7')}Then:{program('cumprod')}Expected:{pasted('9')}",
        f"{program('cumsum')}### Expected\n`7`\n### Another op{program('cumprod')}### Expected\n`9`",
    ],
)
def test_an_expected_value_goes_to_the_program_that_it_is_about(body):
    assert [each.expected for each in read(body).programs()] == [["7"], ["9"]]


def test_the_first_program_does_not_take_the_failure_pasted_after_a_case():
    body = f"Wrong values:{program('cumsum')}This one aborts:{program('cumprod')}{pasted(ABORT)}"
    first, second = read(body).programs()
    assert (first.symptom, first.error_message, first.signal) == ("wrong_result", None, None)
    assert (second.symptom, second.signal) == ("crash", "SIGABRT")


def test_one_failure_that_is_pasted_for_both_programs_is_the_claim_of_both():
    body = f"{program('cumsum')}{program('cumprod')}Both fail with:{pasted('RuntimeError: no scan kernel')}"
    assert [each.error_message for each in read(body, "Scans fail on MPS").programs()] == ["no scan kernel"] * 2


def test_each_case_has_its_own_symptom():
    body = (
        f"### Bug 1{program('cumsum')}{pasted('RuntimeError: no kernel')}"
        f"### Bug 2\nThis never finishes.{program('cumprod')}"
        f"### Bug 3{program('cummax')}{pasted('tensor([0., 0.])')}"
        f"### Bug 4{program('cummin')}{pasted('NotImplementedError: aten::cummin')}"
    )
    symptoms = [each.symptom for each in read(body, "Several scan ops fail on MPS").programs()]
    assert symptoms == ["exception", "hang", "wrong_result", "unsupported_op"]


@pytest.mark.parametrize(("op", "message"), [("cumsum", "could not compile cumsum"), ("cumprod", None)])
def test_a_case_with_no_error_of_its_own_has_the_reports_unless_that_names_another_op(op, message):
    body = program("cumsum") + pasted("RuntimeError: could not compile cumsum")
    (case,) = parse(thread(body, ("ada", "Still fails:" + program(op, 99)), title="cumsum fails on MPS")).cases
    assert (case.symptom, case.error_type, case.error_message) == ("exception", "RuntimeError", message)
    assert (case.label, case.url) == ("the code in comment 1, by ada", f"{ISSUE}#issuecomment-1")


@pytest.mark.parametrize("author", ["reporter", "ada"])
@pytest.mark.parametrize(
    "words",
    [
        "It passes on the nightly now, but a larger tensor is not fixed:",
        "Still happens after the fix:",
        "I still see this with the workaround:",
        "The workaround doesn't help here:",
        "The fix only covers small inputs.",
        "Same here on an M3.",
        "Thanks, the original works now! This one does not:",
        "Four elements are fine. With 4096:",
        "Why is this one still wrong?",
        "Can you reopen this? It breaks with a long input.",
        "Could you reopen? My code:",
        "Fixed for 4 elements, not for 4096:",
        "This is not fixed.",
        "I tried the workaround, and I get the same wrong numbers:",
        "",
    ],
)
def test_a_comment_that_claims_a_failure_is_a_case(author, words):
    spec = parse(thread(program("cumsum"), (author, words + program("cumsum", 4096))))
    assert codes(spec) == [code("cumsum"), code("cumsum", 4096)]


@pytest.mark.parametrize(
    "words",
    [
        "This works:",
        "This also works:",
        "A short tensor is still fine:",
        "Confirmed fixed on the nightly:",
        "As a workaround this works:",
    ],
)
def test_a_comments_program_that_is_plainly_said_to_pass_is_no_case(words):
    spec = parse(thread(program("cumsum"), ("ada", words + program("cumsum", 2))))
    assert (spec.cases, spec.omitted_cases) == ([], [])


DOUBTFUL = [
    "I don't think the fix is complete. You can see it with a longer tensor:",
    "I can't reproduce the original any more, only with a longer input:",
    "The workaround of calling contiguous() doesn't help for big inputs:",
    "Can we reopen this?",
    "As a workaround, split the tensor. Like so:",
    "Does this run for you?",
    "Can you try the following and paste what it prints:",
    "For comparison:",
    "This should work:",
    "This works on 2.7:",
    "This works on the CPU:",
    "The short one works now.",
]


@pytest.mark.parametrize("words", DOUBTFUL)
def test_no_other_wording_drops_a_comments_program(words):
    spec = parse(thread(program("cumsum"), ("ada", words + program("cumsum", 4096))))
    assert codes(spec) == [code("cumsum"), code("cumsum", 4096)]


@pytest.mark.parametrize("words", ["This works:", "As a workaround:", "For comparison:", "You can avoid it like this:"])
def test_a_control_or_a_workaround_in_the_body_is_no_case(words):
    spec = read("This is wrong:" + program("cumsum") + words + program("cumsum", 2))
    assert (spec.cases, spec.omitted_cases) == ([], [])


def test_the_bodys_control_is_a_case_once_a_comment_brings_it_up():
    body = "This is wrong:" + program("cumsum") + "This works:" + program("cumsum", 2)
    assert codes(parse(thread(body, ("ada", "Can we reopen this?" + program("cumsum", 2)))))[1:] == [code("cumsum", 2)]


def test_a_workaround_gives_way_to_claims_and_is_named():
    claims = [("ada", "Still wrong:" + program("cumsum", size)) for size in (10, 11, 12)]
    spec = parse(thread(program("cumsum"), *claims, ("reporter", "A workaround:" + program("cumsum", 2))))
    assert [case.code for case in spec.cases] == [code("cumsum", size) for size in (10, 11, 12)]
    assert [each.label for each in spec.omitted_cases] == ["the code in comment 4, by reporter"]


LONGER = 'x = torch.ones(4096, device="mps")'


@pytest.mark.parametrize(
    "remark",
    [
        "Not fixed. Just change the input to" + fenced(LONGER),
        f"Still broken on nightly if you use `{LONGER}` instead.",
        f"What about `{LONGER}`?",
        'The short one is fine, but `torch.ones(4096, device="mps")` is not.',
        "Still fails with" + fenced(f'-x = torch.ones(4, device="mps")\n+{LONGER}', "diff"),
        fenced(f"--- a/t.py\n+++ b/t.py\n@@ -1 +1 @@\n import torch\n-x = torch.ones(4, device='mps')\n+{LONGER}", ""),
        "Still fails with" + fenced(f"+{LONGER}", "diff"),
    ],
)
def test_a_change_to_the_first_program_is_run_however_it_is_given(remark):
    spec = parse(thread(program("cumsum"), ("ada", remark)))
    assert (codes(spec), spec.omitted_cases) == ([code("cumsum"), code("cumsum", 4096)], [])


@pytest.mark.parametrize("remark", ["Try `n = 4096`.", "Now with" + fenced("n = 4096")])
def test_a_bare_setting_replaces_the_first_programs(remark):
    (case,) = parse(thread(fenced("n = 4\n" + code("cumsum", "n")), ("ada", remark))).cases
    assert case.code == "n = 4096\n" + code("cumsum", "n")


def test_a_diff_keeps_the_indentation_of_the_line_that_it_replaces():
    loop = SET_UP + "for _ in range(2):\n    print(x.cumsum(0))\n"
    diff = fenced("- print(x.cumsum(0))\n+ print(x.half().cumsum(0))", "diff")
    (case,) = parse(thread(fenced(loop), ("ada", diff))).cases
    assert case.code == loop.replace("x.cumsum", "x.half().cumsum")


@pytest.mark.parametrize("in_a_comment", [False, True])
def test_an_inline_call_follows_the_first_programs_set_up(in_a_comment):
    first, second = fenced(SET_UP + "print(x.cumsum(0))"), "The same happens with `torch.cumprod(x, 0)`."
    (case,) = parse(thread(first, ("ada", second)) if in_a_comment else thread(first + second)).cases
    assert case.code == SET_UP + "\ntorch.cumprod(x, 0)\n"


@pytest.mark.parametrize(
    "remark",
    [
        f"It works with `{LONGER}`.",
        "`x.cumsum(0)` is still wrong.",
        "The bug is in `scan_impl(self, dim)`.",
        "Still wrong with `PYTORCH_ENABLE_MPS_FALLBACK=1`.",
        "This patch fixes it:" + fenced("-  int n = 0;\n+  long n = 0;", "diff"),
    ],
)
def test_a_fragment_that_passes_or_only_names_something_is_no_case(remark):
    spec = parse(thread(program("cumsum"), ("ada", remark)))
    assert (spec.cases, spec.omitted_cases) == ([], [])


@pytest.mark.parametrize(
    "remark",
    [
        "Still broken with `dtype=torch.float16`.",
        "Still fails with `net(batch)`.",
        "Still fails:" + fenced("y = net(batch)"),
        "Still fails with" + fenced("-    size=4,\n+    size=4096, wide=True)", "diff"),
    ],
)
def test_a_fragment_that_claims_a_failure_and_cannot_run_is_named(remark):
    spec = parse(thread(program("cumsum"), ("ada", remark)))
    assert (spec.cases, [each.label for each in spec.omitted_cases]) == ([], ["the code in comment 1, by ada"])


def test_the_reporters_question_is_a_claim():
    spec = parse(thread(program("cumsum"), ("reporter", "Can you confirm this one?" + program("cumprod"))))
    assert codes(spec) == [code("cumsum"), code("cumprod")]


@pytest.mark.parametrize(
    "remark",
    [
        "Still wrong:" + fenced("import torch\n\nx = torch.ones( 4, device='mps' )  # mine\nprint(x.cumsum(0))"),
        "".join(f"> {line}\n" for line in program("cumsum").split("\n")) + "\nSame here.",
        "This line is the one that fails:" + fenced("print(x.cumsum(0))"),
        "My machine:" + fenced("import torch\nprint(torch.__version__, torch.backends.mps.is_available())"),
        "The bug is in this line of torch:" + fenced("return _scan(self, dim, out=result)"),
        "On the CPU:" + fenced(code("cumsum", 9).replace("mps", "cpu")),
    ],
)
def test_copies_excerpts_and_environment_dumps_are_no_cases(remark):
    spec = parse(thread(program("cumsum"), ("ada", remark)))
    assert (spec.cases, spec.omitted_cases) == ([], [])


def test_a_bots_comment_is_no_case():
    assert parse(thread(program("cumsum"), ("triagebot[bot]", "Still fails:" + program("cumprod")))).cases == []


def test_the_bodys_program_is_a_case_when_a_smaller_one_replaces_it():
    body = program("cumsum", 4096) + pasted("tensor([9., 9.])") + "I expect `tensor([1., 2.])`."
    first, second = parse(thread(body, ("reporter", "A smaller repro:" + program("cumsum")))).programs()
    assert (first.code, first.output, first.expected) == (code("cumsum"), None, [])
    assert (second.code, second.output) == (code("cumsum", 4096), "tensor([9., 9.])")
    assert second.expected == ["tensor([1., 2.])"]


def test_the_others_remain_cases_when_a_maintainer_chooses_the_program():
    both = thread(program("cumsum"), ("ada", "Mine:" + program("cumprod")), ("bob", "Also:" + program("cummax")))
    spec = parse(both, code_from=f"{ISSUE}#issuecomment-2")
    assert codes(spec) == [code("cummax"), code("cumsum"), code("cumprod")]


def test_a_second_attached_script_is_a_case():
    files = [Attachment(name=f"{op}.py", text=code(op)) for op in ("cumsum", "cumprod")]
    assert [case.label for case in read("Both are wrong.", attachments=files).cases] == [
        "the code in the file cumprod.py"
    ]


def test_a_blamed_line_of_inline_code_is_a_case():
    spec = read(program("cumsum") + "`torch.ones(3, device='mps').cumprod(0)` is wrong too.")
    assert ["cumprod" in each for each in codes(spec)] == [False, True]


@pytest.mark.parametrize("output", ["RuntimeError: no kernel", "tensor([0., 0.])"])
@pytest.mark.parametrize("in_a_comment", [False, True])
def test_a_snippet_that_continues_the_first_gets_its_set_up_without_its_failing_call(output, in_a_comment):
    first = fenced(SET_UP + "x[0] = 5\ny = x.cumsum(0)\nprint(y)") + pasted(output)
    second = "cumprod has the same problem:" + fenced("print(x.cumprod(0))")
    whole = thread(first, ("ada", second)) if in_a_comment else thread(first + second)
    spec = parse(whole.model_copy(update={"title": "Scans fail on MPS"}))
    assert spec.code == SET_UP + "x[0] = 5\ny = x.cumsum(0)\nprint(y)\n"
    assert [case.code for case in spec.cases] == [SET_UP + "x[0] = 5\n\nprint(x.cumprod(0))\n"]


@pytest.mark.parametrize(
    "use",
    [
        "print(x.{}(0))",
        "for step in range(9999):\n    x.{}(0)",
        "torch.testing.assert_close(x.{0}(0).cpu(), x.cpu().{0}(0))",
    ],
)
def test_snippets_on_one_set_up_are_separate_programs_if_the_title_names_the_op_of_each(use):
    body = fenced(SET_UP) + fenced(use.format("cumsum")) + fenced(use.format("cumprod"))
    spec = read(body, "Trouble with cumsum and cumprod on MPS")
    assert [("cumsum" in each, "cumprod" in each) for each in codes(spec)] == [(True, False), (False, True)]


@pytest.mark.parametrize("in_a_comment", [False, True])
def test_a_line_that_replaces_one_of_the_first_programs_is_run_in_its_place(in_a_comment):
    second = "It is still wrong with" + fenced('x = torch.ones(4096, device="mps")')
    whole = thread(program("cumsum"), ("ada", second)) if in_a_comment else thread(program("cumsum") + second)
    assert codes(parse(whole)) == [code("cumsum"), code("cumsum", 4096)]


def test_numbered_snippets_that_share_one_set_up_are_separate_programs():
    body = fenced(SET_UP) + "".join(
        f"{number}. {op}\n{fenced(f'print(x.{op}(0))')}{pasted(f'tensor([{number}.])')}"
        for number, op in enumerate(["cumsum", "cumprod", "cummax"], 1)
    )
    programs = read(body, "Scans are wrong on MPS").programs()
    assert [each.output for each in programs] == ["tensor([1.])", "tensor([2.])", "tensor([3.])"]
    assert [each.code.count("print") for each in programs] == [1, 1, 1]


@pytest.mark.parametrize(("output", "count"), [("tensor([9.], device='mps:0')", 1), ("(1,)", 0)])
def test_a_snippet_after_the_failure_is_a_case_if_it_shows_a_result_from_mps(output, count):
    body = program("cumsum") + pasted(ABORT) + "In half precision:" + fenced("print(x.half().cumsum(0))")
    spec = read(body + pasted(output), "cumsum crashes on MPS")
    assert [case.symptom for case in spec.cases] == ["wrong_result"] * count


def test_the_steps_of_a_recipe_stay_one_program():
    body = f"1. Build{fenced(SET_UP)}2. Scan{fenced('print(x.cumsum(0))')}3. Check{fenced('print(x.cpu().cumsum(0))')}"
    assert read(body + pasted("tensor([0.])")).cases == []


def test_a_case_has_its_own_figures():
    whole = thread(program("cumsum"), ("ada", "5x slower too:" + program("cumprod")), title="30x slower on MPS")
    assert [each.slowdown for each in parse(whole).programs()] == [30, 5]


def test_the_cells_of_one_story_stay_one_program():
    body = f"1. Make it{fenced(SET_UP + 'print(x)')}{pasted('tensor([1.])')}2. Scan it{fenced('y = x.cumsum(0)')}"
    spec = read(f"{body}3. Look{fenced('print(y)')}{pasted('tensor([0.])')}")
    assert ("print(y)" in spec.code, spec.cases) == (True, [])


def test_a_borrowed_model_keeps_its_mode_and_loses_the_loop_that_leaks():
    set_up = 'import torch\nnet = torch.nn.GRU(8, 8).to("mps")\nnet.eval()\nx = torch.ones(1, 8, device="mps")\n'
    body = fenced(set_up + "for step in range(9999):\n    net(x)")
    loop = "for step in range(9999):\n    net(x * step)\n"
    (case,) = parse(thread(body, ("ada", "This also leaks:" + fenced(loop)), title="GRU leaks on MPS")).cases
    assert (case.symptom, case.code) == ("leak", f"{set_up}\n{loop}")


def test_where_an_error_is_missed_a_program_that_raises_nothing_is_a_case():
    spec = read(program("cumsum") + "No error here:" + program("cumprod"), "MPS does not check the dim of scans")
    assert [each.symptom for each in spec.programs()] == ["wrong_result"] * 2


def test_a_case_is_run_with_its_own_command():
    script = "import sys\n" + code("{}", "int(sys.argv[1])")
    body = "".join(
        fenced(script.format(op)) + pasted(f"$ python {op}.py {size}\ntensor([{size}.])")
        for op, size in [("cumsum", 3), ("cumprod", 7)]
    )
    assert [(each.arguments, each.output) for each in read(body).programs()] == [
        (["3"], "tensor([3.])"),
        (["7"], "tensor([7.])"),
    ]


@pytest.mark.parametrize(
    ("snippet", "reason"),
    [
        ("import torch\nprint(net(batch.to('mps')))", "it lacks the definition of net, batch"),
        (
            "import torch\ntorch.hub.load('a/b', 'c').to('mps')",
            "it downloads a model or data, and runs have no network",
        ),
    ],
)
def test_a_claim_that_cannot_run_is_named_with_the_reason(snippet, reason):
    spec = parse(thread(program("cumsum"), ("ada", "Still wrong for me:" + fenced(snippet))))
    assert (spec.cases, [(each.label, each.reason) for each in spec.omitted_cases]) == (
        [],
        [("the code in comment 1, by ada", reason)],
    )


def test_the_bodys_incomplete_program_is_named_when_a_comment_supplies_one():
    body = "The output is wrong:" + fenced("import torch\nprint(net(torch.ones(3, device='mps')).cumsum(0))")
    spec = parse(thread(body, ("reporter", "Here it is:" + program("cumsum"))))
    assert [each.label for each in spec.omitted_cases] == ["the code in the issue's body"]


def test_the_cap_keeps_the_reporters_and_then_the_newest():
    authors = ["reporter", "ada", "bob", "cy", "di"]
    remarks = [(author, "Still wrong:" + program("cumsum", size)) for size, author in enumerate(authors, 10)]
    spec = parse(thread(program("cumsum"), *remarks))
    assert [case.code for case in spec.cases] == [code("cumsum", size) for size in (10, 13, 14)]
    assert [each.label for each in spec.omitted_cases] == [
        "the code in comment 2, by ada",
        "the code in comment 3, by bob",
    ]


def test_the_last_omitted_entry_counts_the_rest():
    remarks = [("a" * 500, "Still wrong:" + program("cumsum", size)) for size in range(10, 50)]
    *named, rest = parse(thread(program("cumsum"), *remarks)).omitted_cases
    assert (len(named), rest.label) == (4, f"{40 - MAX_FURTHER_CASES - 4} more programs")
    assert max(len(each.label) for each in named) <= 100


def test_claims_that_cannot_run_do_not_crowd_out_one_that_can():
    fragments = [("ada", "Fails:" + fenced(f"net{number}(y.to('mps'))")) for number in range(20)]
    spec = parse(thread(program("cumsum"), ("bob", "Still wrong:" + program("cumprod")), *fragments))
    assert [case.code for case in spec.cases] == [code("cumprod")]
