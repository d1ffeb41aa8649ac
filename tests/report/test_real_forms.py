"""Forms in which people really write, each of which was once misread."""

import json

import pytest

from tests.report.material import CODE, fenced, read
from triagebot.report.thread import Attachment

LOOP = CODE + "for _ in range(900):\n    x.sum()\n"
ON_THE_CPU = "import torch\nx = torch.ones(3, dtype=torch.uint16)\n"
FRAMES = '\n  File "a.py", line 3, in <module>\n    print(x.cumsum(0))\nRuntimeError: no kernel'


@pytest.mark.parametrize(
    ("log", "alternative"),
    [
        ("import error: No module named 'flash'\nstep 0", "exception"),
        ("MPSNDArray.mm:8: failed assertion `x'", "crash"),
    ],
)
def test_a_line_of_the_log_does_not_outvote_a_leak_in_the_title(log, alternative):
    spec = read(fenced(LOOP) + fenced(log, ""), "Memory leak on MPS")
    assert [spec.symptom, *(each.symptom for each in spec.alternatives)] == ["leak", alternative]


@pytest.mark.parametrize("opening", ["```", "``` ", "```python ", "```pytb ", "I get: ```", "```bash", "`"])
@pytest.mark.parametrize("closing", ["\n```", "```"])
def test_a_traceback_may_begin_on_the_line_of_its_fence(opening, closing):
    spec = read(f"{fenced(CODE)}\n{opening}Traceback (most recent call last):{FRAMES}{closing}\n")
    assert (spec.code, spec.error_message, spec.failing_statement) == (CODE, "no kernel", "print(x.cumsum(0))")


def test_code_that_an_error_quotes_is_no_program():
    error = "RuntimeError: \nno such type:\n\ndef f(x: int | None):\n      ~~~~~ <--- HERE"
    spec = read(fenced(CODE) + fenced(error, ""), "script fails on MPS")
    assert (spec.error_message, spec.cases, spec.omitted_cases) == ("no such type:", [], [])


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("def test_sum(self):\n    print(torch.ones(2).sum())", "test_sum(unittest.TestCase())"),
        ("def test_sum(self):\n    self.assertEqual(torch.ones(2).sum(), 2)", "test_sum(TestCase())"),
        ("import torch\nx = torch.ones(2)\nprint(x", "print(x)"),
        ("import torch\nprint(torch.ones(2))``", "print(torch.ones(2))"),
        ("import torch\nexport(torch.nn.ReLU(), (torch.ones(2),), dynamic_shapes=[{0: Dim.AUTO}])", "AUTO}]))"),
    ],
)
def test_code_is_made_to_run(code, ending):
    spec = read(fenced(code), "sum is wrong")
    assert (spec.runnable, spec.code.rstrip().endswith(ending)) == (True, True)


def test_a_function_that_a_sentence_only_names_is_not_called():
    code = "def decode(size):\n    print(torch.ones(size, device='mps'))"
    assert read(f"I suspect `decode()`.{fenced(code)}").missing == ["the code that calls these definitions"]


def test_a_positional_argument_gets_the_default_written_beside_it():
    parsing = "import argparse\np = argparse.ArgumentParser()\np.add_argument('n', default=20)\np.parse_args()\n"
    assert read(fenced(parsing + CODE)).arguments == ["20"]


def test_a_cell_may_end_in_a_call_of_a_logger():
    cells = [{"cell_type": "code", "source": f"import structlog\n{CODE}structlog.get_logger().info('done')"}]
    spec = read("", attachments=[Attachment(name="a.ipynb", text=json.dumps({"cells": cells}))])
    assert (spec.packages, spec.code.splitlines()[-1]) == ([], "print('done')")


@pytest.mark.parametrize(
    ("title", "body", "in_scope"),
    [
        ("Support qr on MPS", "I get `The operator 'aten::qr' is not currently implemented for the MPS device`.", True),
        ("MPS memory is never freed", fenced("import mlx.core as mx\nmx.eval(mx.ones(3))"), False),
        ("Metal GPU leaks in fit()", "My TensorFlow model grows on the Apple GPU.", False),
        ("cumsum on MPS is slower than MLX", fenced(CODE) + fenced("import mlx.core as mx\nmx.ones(3)"), True),
        ("cumsum differs between CPU and MPS", fenced(CODE) + "MPS is correct. The CPU gives NaN.", False),
        ("cumsum differs between CPU and MPS", fenced(CODE) + "The CPU is correct. MPS gives NaN.", True),
        ("MPS built, but not available", fenced("import torch, sys\nprint(sys.getsizeof(torch.mps))"), False),
        ("Cannot move to MPS", fenced(CODE) + fenced("RuntimeError: The MPS backend is supported on macOS 14+"), False),
        ("MPS is not available in a worker", fenced(CODE), True),
        ("Performance regression of mul on MPS", "It takes a fifth more. It would be useful to opt out.", True),
        ("cumsum leaks", fenced(ON_THE_CPU + "x.sum()") + fenced("MPS available: True", ""), False),
    ],
)
def test_scope(title, body, in_scope):
    assert read(body, title).in_scope is in_scope


def test_a_commits_prefix_is_no_op():
    assert read("It is off by one.", "fix(mps): cumsum is wrong").named_op == "cumsum"


@pytest.mark.parametrize(("remark", "cases"), [("True", 0), ("False", 1), ("True, which is wrong", 1)])
def test_a_comparison_that_prints_true_is_a_control(remark, cases):
    first, second = (f"{ON_THE_CPU}print(x.sum() == {n})" for n in (3, 4))
    assert len(read(fenced(f"{first}  # False") + fenced(f"{second}  # {remark}"), "sum is wrong").cases) == cases


@pytest.mark.parametrize(("versions", "output"), [("", "[0, 0]"), ("### Versions\ntorch 2.4.1", "[1, 2]")])
def test_an_older_versions_output_is_the_right_one_unless_it_is_the_reporters(versions, output):
    spec = read(f"On 2.4 this:{fenced(CODE)}prints:{fenced('[1, 2]', '')}On 2.5:{fenced('[0, 0]', '')}{versions}")
    assert (spec.output, spec.expected) == (output, ["[1, 2]"] if output == "[0, 0]" else [])


@pytest.mark.parametrize(
    ("words", "status"),
    [("It exits with 0 if it sees the bug.", 0), ("Exit code 0 = bug is fixed.", None), ("It exits with 1.", None)],
)
def test_a_report_may_give_status_0_as_the_sign_of_the_bug(words, status):
    assert read(fenced(f"import sys\n{CODE}sys.exit(int(x[0]))") + words).exit_status == status


@pytest.mark.parametrize(
    ("pasted", "output"),
    [(fenced(CODE) + fenced("Out[3]: 7", ""), "7"), (fenced(CODE + "# [[0,  1],\n#  [2,  3]]"), "[[0,  1],\n[2,  3]]")],
)
def test_the_output_is_read_whole_and_without_its_prompt(pasted, output):
    assert read(pasted).output == output


def test_the_quotes_of_a_long_report_stay_small():
    spec = read(fenced(CODE) + "The sum of these is wrong again.\n" * 900)
    assert 1000 < sum(map(len, spec.quotes)) <= 2000


@pytest.mark.parametrize(
    "body",
    [
        fenced("import torch\ntorch.ones(2).sum()\n# tensor(0.)") + "It should be `2`.",
        fenced(">>> torch.ones(2).sum()\ntensor(0.)  # should be 2"),
        fenced(CODE) + fenced("tensor(0.)\nExpected: 2", ""),
        fenced(CODE) + fenced("tensor(0.)", "") + "while SciPy gives" + fenced("2", ""),
        fenced(CODE) + fenced("tensor(0.)", "") + fenced("import numpy\nprint(numpy.ones(2).sum())") + fenced("2", ""),
    ],
)
def test_the_wrong_value_is_told_from_the_right_one(body):
    spec = read(body, "sum is wrong")
    assert (spec.output, spec.expected, "print" in spec.code or "displayhook" in spec.code) == (
        "tensor(0.)",
        ["2"],
        True,
    )


@pytest.mark.parametrize(
    ("title", "log"),
    [("Floating point exception in cumsum", ""), ("Bad cumsum", "==1==ERROR: AddressSanitizer: heap-buffer-overflow")],
)
def test_a_signal_is_no_exception(title, log):
    assert read(fenced(CODE) + fenced(log, ""), title).symptom == "crash"


def test_the_advice_under_an_error_is_no_program():
    log = "compiling\nRuntimeError: no kernel\nYou can suppress this:\n    import torch._dynamo\n    torch.reset()"
    spec = read(fenced(CODE) + fenced(log, ""))
    assert (spec.code, spec.error_message, spec.cases) == (CODE, "no kernel", [])


SILENT = "import torch\ntorch.ones(3).roll(2**62)\n"


@pytest.mark.parametrize(
    ("title", "body", "signal"),
    [
        ("roll crashes", fenced(SILENT) + fenced("zsh: floating point exception  python segfault.py", ""), "SIGFPE"),
        ("roll crashes", fenced(SILENT) + fenced("'python3 sigsegv-ro…' terminated by signal SIGBUS", ""), "SIGBUS"),
        ("roll crashes", "It is a segfault or an arithmetic exception." + fenced(SILENT), None),
        ("roll throws an FPE", fenced(SILENT), "SIGFPE"),
        ("roll throws", fenced(SILENT + "# Segmentation fault (core dumped)"), "SIGSEGV"),
    ],
)
def test_the_signal_is_the_one_that_the_reporter_saw(title, body, signal):
    spec = read(body, title)
    assert (spec.symptom, spec.signal) == ("crash", signal)


@pytest.mark.parametrize(
    ("remark", "output", "expected"),
    [
        ("tensor(nan) ❌", "tensor(nan)", []),
        ("tensor(0., dtype=torch.float64) is what I get; 1.5 expected", "tensor(0., dtype=torch.float64)", ["1.5"]),
        ("tensor(1.) tensor(2.) (bad)", "tensor(1.) tensor(2.)", []),
        ("tensor(1.) False", "tensor(1.) False", []),
        ("tensor(1.), should be `2 * n`", "tensor(1.)", []),
    ],
)
def test_words_beside_a_printed_value_are_no_part_of_it(remark, output, expected):
    spec = read(fenced(f"import torch\nprint(torch.ones(2).sum())  # {remark}"))
    assert (spec.output, spec.expected) == (output, expected)


def test_a_prompt_may_be_typed_with_two_arrows():
    spec = read("I ran this:\n>> y = torch.ones(2).sum()\n>>y\ntensor(3.)\n\nWhy?", "sum of ones")
    assert (spec.runnable, spec.output) == (True, "tensor(3.)")


def test_the_download_of_collect_env_says_nothing_about_memory():
    body = fenced(CODE) + "### Versions\n10:02:11 (3.1 MB/s) - 'collect_env.py' saved [9/9]"
    assert read(body, "cumsum of ones").symptom == "wrong_result"


def test_a_pasted_value_with_no_clock_is_not_about_speed():
    body = fenced(CODE) + fenced("tensor([1., 1., 1.])", "") + "Can this be changed without hurting performance?"
    assert read(body, "cumsum of ones").symptom == "wrong_result"


@pytest.mark.parametrize(
    ("call", "statement"),
    [
        ("grad(torch.sin)(x)", "from torch.func import grad"),
        ("grad(x.sum(), x)", "from torch.autograd import grad"),
        ("scipy.special.erf(x.numpy())", "import scipy"),
    ],
)
def test_a_missing_import_is_told_by_its_use(call, statement):
    assert statement in read(fenced(f"x = torch.tensor(1.)\nprint({call})")).code.splitlines()


def test_a_star_import_does_not_hide_that_a_repair_needs_sys():
    spec = read(fenced("from torch.linalg import *\nnorm(torch.ones(4))  # tensor(3.)"), "norm is wrong")
    assert (spec.runnable, spec.code.splitlines()[:2]) == (True, ["import sys", "import torch"])


@pytest.mark.parametrize(
    ("title", "words", "symptom"),
    [
        ("MPS memory leaks across epochs", "", "leak"),
        ("On MPS the padding leaks into the sum", "", "wrong_result"),
        ("Performance regression on MPS", "The scores come from cumsum.", "slow"),
        ("Buffer overflow on MPS", "It should raise an IndexError, but it gives 0.", "wrong_result"),
        ("A bad index on MPS", "On the CPU an error is raised. On MPS I don't see any error.", "wrong_result"),
    ],
)
def test_a_word_of_one_symptom_may_be_said_of_another(title, words, symptom):
    assert read(words + fenced(CODE), title).symptom == symptom


def test_each_one_liner_for_mps_is_run():
    programs = [f"import torch; print(torch.ones({size}, device='mps'))" for size in (1, 2)]
    session = f'%python -c "{programs[0]}"\n[1]\n% python -c "print(1)"\n1\n% python -c "{programs[1]}"\n[0, 0]'
    spec = read(fenced(session, ""))
    assert (spec.code.splitlines(), spec.output) == (programs, "[1]\n[0, 0]")


def test_an_error_under_the_heading_for_what_is_expected_is_not_the_failure():
    body = f"{fenced(ON_THE_CPU)}\n### Expected behavior\nA clean end, or a RuntimeError to be thrown."
    spec = read(body, "Floating point exception in ones")
    assert (spec.symptom, spec.error_type, spec.wants_error) == ("crash", None, True)


def test_a_message_under_that_heading_is_the_reporters_own():
    body = f"{fenced(ON_THE_CPU)}\n### Expected behavior\nNow it ends in `RuntimeError: there is no kernel`, sadly."
    assert read(body, "ones fails").error_message == "there is no kernel"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ('The sum suppose to be "tensor([2., 2.])" but it is random.', ["tensor([2., 2.])"]),
        ("I meant to show `0.0`.", []),
    ],
)
def test_a_wish_is_understood_in_loose_words(words, expected):
    assert read(words + fenced(CODE)).expected == expected


def test_the_right_value_at_the_start_of_a_comment_is_not_the_output():
    assert read(fenced(CODE.rstrip() + "  # 6.0, but got 0.0")).output != "6.0"


@pytest.mark.parametrize(
    ("remark", "output"), [("  # 563.0, not 560.0", "563.0"), ("\n# {'a': 0.06, 'b': 8.3}", "{'a': 0.06, 'b': 8.3}")]
)
def test_the_comment_of_a_print_is_its_output(remark, output):
    assert read(fenced(CODE.rstrip() + remark)).output == output
