import pytest
import torch

from repro_runner.judge.output.printed import read_output
from repro_runner.judge.statements import asserts_a_nan, asserts_on_values
from repro_runner.probe.op_check import references
from repro_runner.probe.op_check.comparison import copy_to_cpu

ONCE = {"trials": 1, "seconds": 60}
TRAINING = """
    for dtype in (torch.float32, torch.float16):
        layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.GroupNorm(2, 4), torch.nn.MaxPool2d(2), torch.nn.Dropout()]
        net = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(36, 5), torch.nn.Softplus())
        optimizer = torch.optim.SGD(net.to("mps", dtype).parameters(), 0.01)
        scores = net(torch.randn(2, 3, 8, 8, device="mps", dtype=dtype))
        scores.sort().values[:, ::2].sum().backward()
        optimizer.step()
        print(scores.detach().tanh_().mean().item())
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "op", "caller"),
    [
        ("linear:wrong:1", "aten::linear", "linear"),
        ("softplus_backward:nan", "aten::softplus_backward", "SoftplusBackward0"),
        ("tanh_:wrong:1", "aten::tanh_", "tanh_"),
    ],
    ids=["forward", "backward", "in place"],
)
def test_the_first_op_that_diverges_is_named(investigate_on, simulated_build, fault, op, caller):
    run = investigate_on("wrong_result", TRAINING, {"stable": simulated_build("2.6.0", fault)}, limits=ONCE)
    divergence = run.stable.divergence
    assert (run.verdict, divergence.op, divergence.caller, run.control.outcome) == ("reproducible", op, caller, "clear")
    assert "float32 shape=" in divergence.inputs[0]


@pytest.mark.long
def test_healthy_training_raises_no_alarm(investigate_on, simulated_build):
    run = investigate_on("wrong_result", TRAINING, {"stable": simulated_build("2.6.0")}, limits=ONCE)
    assert (run.stable.outcome, run.stable.unchecked_ops) == ("clear", [])


def test_a_pass_is_unsure_where_the_reported_op_cannot_be_checked(investigate_on, simulated_build):
    code = "print(torch.linalg.inv_ex(torch.full((2, 2), torch.nan, device='mps')))\n"
    builds = {"stable": simulated_build("2.6.0")}
    run = investigate_on("wrong_result", code, builds, limits=ONCE, subjects=["inv_ex"])
    assert (run.stable.outcome, run.stable.reason) == (
        "unsure",
        "could not be checked: aten::linalg_inv_ex",
    )


def test_lines_that_both_turned_to_nan_have_not_come_to_agree():
    pasted = "tensor([0., 0.])\ntensor([0.3133, 0.7981])\n"
    assert read_output("tensor([0.3133, 0.7981])\n" * 2, pasted, []) == "right"
    assert read_output("tensor([nan, nan])\n" * 2, pasted, []) != "right"
    assert read_output("tensor([nan, nan])\n" * 2, "tensor([0., 0.])\ntensor([nan, nan])\n", []) == "right"


@pytest.mark.parametrize(("fault", "outcome"), [("exp:scaled:0.01", "other_failure"), ("tanh:scaled:0.01", "shows")])
def test_a_wrong_op_with_no_part_in_a_check_that_passes_is_another_finding(
    investigate_on, simulated_build, fault, outcome
):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    x = torch.rand(8).to('mps').exp()
    assert torch.allclose(ThreadPoolExecutor().submit(x.tanh).result().cpu(), x.cpu().tanh(), atol=0.1)
    """
    run = investigate_on("wrong_result", code, {"stable": simulated_build("2.6.0", fault)}, limits=ONCE)
    assert (run.stable.outcome, run.stable.divergence.op) == (outcome, f"aten::{fault.partition(':')[0]}")


@pytest.mark.parametrize(
    ("program", "counts"),
    [
        ("assert torch.backends.mps.is_available()\nassert y.shape == (2,)", False),
        ("print(y)\nsys.exit(0)", False),
        ("assert y.sum() == 4", True),
        ("if not y.equal(z):\n    raise ValueError", True),
        ("sys.exit(0 if same else 1)", True),
    ],
)
def test_an_assertion_about_the_machine_or_a_shape_is_no_check_of_values(program, counts):
    assert asserts_on_values(program) is counts


@pytest.mark.parametrize(
    ("test", "found"), [("y.isnan().any()", True), ("not y.isnan().any()", False), ("(~y.isnan()).all()", False)]
)
def test_an_assertion_of_nan_is_told_from_one_against_it(test, found):
    assert asserts_a_nan(f"assert {test}") is found


def test_an_assertion_that_may_hold_because_of_the_bug_clears_nothing(investigate):
    run = investigate("wrong_result", "import math\nassert math.isnan(torch.op())\n", stable="return float('nan')")
    assert run.stable.outcome == "unsure"


def test_the_reporters_assertion_decides_where_ops_cannot_be_checked(investigate):
    run = investigate("wrong_result", "assert torch.op() == 4\n", stable="return 5", nightly="return 4")
    assert run.verdict == "fixed_in_nightly"


def test_output_that_is_merely_different_is_not_a_fix(investigate):
    run = investigate("wrong_result", "print(torch.op())\n", stable="return 5", nightly="return 6", output="5")
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", "unsure")


@pytest.mark.parametrize(
    ("pasted", "expected", "ours", "reading"),
    [
        ("2.1.0\ntensor([0., 0.], device='mps:0')", [], "2.9.1\ntensor([0., 0.])", "wrong"),
        ("has nan: False", ["has nan: True"], "has nan: True", "right"),
        ("expected: [1, 2]\nactual: [1, 0]", [], "expected: [1, 2]\nactual: [1, 2]", "right"),
        ("expected: [1, 2]\nactual: [1, 0]", ["[1, 2]"], "expected: [1, 2]\nactual: [7, 9]", "wrong"),
        ("expected: [1, 2]\nactual: [1, 0]", [], "expected: [5, 3]\nactual: [5, 3]", None),
        ("cpu 6, mps 0", [], "cpu 6, mps 6", "right"),
        ("tensor([[1, 0],\n  [0, 0]])", ["[[1, 2], [3, 4]]"], "tensor([[1, 2],\n  [3, 4]])", "right"),
        ("tensor([3, 0])", ["tensor([3, 1])"], "tensor([3, 9])", "wrong"),
        ("max diff 1.87", [], "max diff 0.0", "right"),
        ("max diff 1.87", [], "max diff 0.9", None),
        ("tensor([nan, 1.])", [], "tensor([0.5, 1.])", "right"),
        ("sum 0.3001", ["0.3"], "sum 0.3", "right"),
        ("tensor([3, 0])", [], "tensor([3, 1])", None),
        ("tensor([3, 0])", ["tensor([3, 1])"], "", None),
        (None, ["tensor([2, 0])"], "tensor([2, 0])", "right"),
        (None, [], "tensor([2, 0])", None),
        (None, ["16777217"], "16777216", "wrong"),
        (None, ["1e-8"], "tensor(0.)", "wrong"),
        ("tensor([nan, nan])", ["tensor([1., 2.])"], "tensor([3., 3.])", "wrong"),
        ("tensor([nan, nan])", [], "tensor([0., 0.])", None),
        ("f16 ok: False\nbf16 ok: False", [], "f16 ok: True\nbf16 ok: False", None),
        ("allclose: False\nhas nan: False", [], "allclose: False\nhas nan: True", "wrong"),
        ("[False, False]", ["[True, True]"], "[False, True]", "wrong"),
        ("[5., 7., 9.]", ["0"], "[0., 7., 9.]", None),
        ("[5., 7., 9.]", ["0"], "[0., 0., 0.]", "right"),
        ("input: [1., 2.]\noutput: [0., 0.]", [], "input: [1., 2.]\noutput: [1., 2.]", None),
        ("max diff: 3.4e+38", [], "max diff: 5.0", None),
        ("tensor(1024.)", ["2050"], "tensor(2049.)", "wrong"),
        ("tensor(0.1)", ["0.69"], "tensor(0.6931)", "right"),
        ("tensor(-0.)", ["tensor(0.)"], "tensor(0.)", "right"),
        ("tensor([1.], dtype=torch.float64)", [], "tensor([1.])", None),
        ("tensor([1., 2.])", ["tensor([[1., 2.]])"], "tensor([[1., 2.]])", "right"),
        ("case 1: FAIL", [], "case 1: PASS", "right"),
        ("grad: None", ["tensor([2., 2.])"], "grad: None", "wrong"),
        ("grad: None", ["tensor([2., 2.])"], "grad: tensor([2., 2.])", "right"),
        ("tensor([nan+nanj])", [], "tensor([2.+3.j])", "right"),
        ("tensor([nan+nanj])", [], "tensor([2.+nanj])", None),
        (
            "tensor([1])\ntensor([1, 2], dtype=torch.int8)",
            [],
            "tensor([1, 2])\ntensor([1, 2], dtype=torch.int8)",
            "right",
        ),
        ("tensor([1])\ntensor([1, 2], dtype=torch.int8)", [], "tensor([1, 3])\ntensor([1, 2], dtype=torch.int8)", None),
        ("tensor(0., dtype=torch.float64)", ["NaN"], "tensor(nan, dtype=torch.float64)", "right"),
        ("tensor(0., dtype=torch.float64)", ["2"], "tensor(1., dtype=torch.float64)", "wrong"),
        ("got: nan\nexpected: 2.51234", [], "got: tensor(nan)\nexpected: tensor(2.5123)", "wrong"),
        ("tensor([nan])", [], "tensor([1.])\ntensor([nan])", None),
        ("tensor([[nan, nan],", [], "tensor([[1., 0.],\n [2., 3.]])", "right"),
        ("tensor([[nan, nan],", [], "tensor([[0., 0.],\n [0., 0.]])", None),
        ("a: nan\nb: nan", [], "a: 1.5\nb: nan", None),
        ("3\n5", ["4", "6"], "4\n5", None),
        ("half, p=2: 1.0\nfull, p=2: 1.4142135", [], "half, p=2: 1.4140625\nfull, p=2: 1.4142135", "right"),
        ("half, p=2: 1.0\nfull, p=2: 1.4142135", [], "half, p=2: 1.4042625\nfull, p=2: 1.4142135", None),
        ("1.4160156\n1.4142135", [], "1.4150391\n1.4142135", None),
        ("cpu: 1000000\nmps: 0", [], "cpu: 1000000\nmps: 999424", None),
        ("2049.0\n0.0", [], "2049.0\n2048.0", None),
        ("9007199254740992", ["9007199254740993"], "9007199254740993", "right"),
    ],
)
def test_printed_output_is_right_only_on_positive_evidence(pasted, expected, ours, reading):
    assert read_output(ours, pasted, expected) == reading


@pytest.mark.parametrize(("flag", "reading"), [("True", "right"), ("False", "wrong")])
def test_data_that_is_drawn_anew_does_not_hide_the_line_that_decides(flag, reading):
    assert read_output(f"x: [0.71]\nequal: {flag}", "x: [0.25]\nequal: False", ["True"], "x = torch.rand(1)") == reading


@pytest.mark.parametrize(
    ("pasted", "ours", "reading"),
    [
        ("expected: [1, 2]\nactual: [1, 0]", "expected: [5, 3]\nactual: [5, 3]", "right"),
        ("max diff: 3.1", "max diff: 2.2", "wrong"),
        ("max diff: 3.1", "max diff: 0.001", "right"),
        ("max diff: 3.1", "max diff: 0.05", None),
        ("[0.3, nan]", "[0.8, nan]", "wrong"),
        ("nan, nan]]", "[0.8]\n[[0.1, 0.4],\n [nan, nan]]", "wrong"),
        ("[0.3, 0.1]", "[0.8, 0.2]", None),
        ("[0.3]\nFalse", "[0.8]\nFalse", "wrong"),
    ],
)
def test_data_that_is_drawn_anew_can_have_the_pasted_flaw(pasted, ours, reading):
    assert read_output(ours, pasted, [], "x = torch.rand(2)\nprint(torch.equal(x, f(x)))  # has a NaN") == reading


@pytest.mark.parametrize(
    ("program", "reading"),
    [
        ("x = make()\nprint(x)\nprint(torch.flip(x))", None),
        ("x = make()\ny = x.flip()\nz = y.cpu()\nprint(f'{x.tolist()}')\nprint(z)", None),
        ("x = make()\nprint(x)\nx.flip_()\nprint(x)", None),
        ("def show(x):\n    print(x)\n    print(x.flip())\n    print(x.name)\nshow(make())", None),
        ("x = make()\nprint(x)\nx = x.flip()\nprint(x)", None),
        ("x = make()\nprint(x)\nx = make().to('mps')\nx = x.flip()\nprint(x)", None),
        ("x = layer.weight\nprint(x)\nlayer.flip_()\nprint(x)", None),
        ("w = layer.weight\nprint(w)\nlayer.flip_()\nw = layer.weight\nprint(w)", None),
        ("x = make()\nprint(by_hand(x))\nprint(x.flip())", "right"),
        ("x = make()\na, b = by_hand(x), x.flip()\nprint(a)\nprint(b)", "right"),
    ],
)
def test_a_result_that_only_equals_the_echoed_input_is_not_right(program, reading):
    assert read_output("[1., 2.]\n[1., 2.]", "[1., 2.]\n[0., 0.]", [], program) == reading


def test_a_value_that_is_printed_and_then_compared_is_no_input():
    program = "a = by_hand()\nb = op()\nprint(a)\nprint(b)\nprint(torch.equal(a, b))"
    assert read_output("[1, 2]\n[1, 2]\nTrue", "[1, 2]\n[0, 0]\nFalse", [], program) == "right"


def test_garbage_that_differs_from_the_pasted_shows_beside_a_build_that_mends_both(investigate):
    code, pasted = "print([1, 2])\nprint(torch.op())\n", "[1, 2]\n[93, 0]"
    run = investigate("wrong_result", code, stable="return [0, 71]", nightly="return [1, 2]", output=pasted)
    assert run.verdict == "fixed_in_nightly"


@pytest.mark.parametrize(("fault", "outcome"), [("pass", "shows"), ("raise ValueError('too small')", "other_failure")])
def test_a_call_that_the_cpu_should_refuse_shows_by_going_through(investigate, fault, outcome):
    run = investigate("wrong_result", "torch.op(-1, 'mps')\n", device="cpu", stable=("pass", fault), wants_error=True)
    assert run.stable.outcome == outcome


def test_an_assertion_about_something_else_clears_nothing(investigate):
    code = "assert torch.backends.mps.is_available()\nprint(torch.op())\n"
    run = investigate("wrong_result", code, stable="return [5, 5]", nightly="return [0, 0, 0]", expected=["[1, 2]"])
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", "unsure")


@pytest.mark.parametrize(
    ("fault", "outcome"), [("return 5", "shows"), ("raise AssertionError('no CUDA')", "other_failure")]
)
def test_a_final_exit_status_is_the_reporters_check_and_torchs_assertion_is_not(investigate, fault, outcome):
    run = investigate("wrong_result", "import sys\nok = torch.op() == 4\nsys.exit(0 if ok else 1)\n", stable=fault)
    assert run.stable.outcome == outcome


def test_a_copy_keeps_the_gaps_and_offset_of_a_view():
    view = torch.arange(24.0).reshape(4, 6)[1:, ::2]
    copy = copy_to_cpu(view)
    assert (copy.stride(), copy.storage_offset(), copy.tolist()) == (
        view.stride(),
        view.storage_offset(),
        view.tolist(),
    )


def test_the_references_for_mps_only_ops_agree_with_autograd():
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in [(2, 3, 6, 6), (5, 6), (5,)])
    upstream = torch.randn(2, 3, 6, 5)
    wanted = torch.autograd.grad(torch.nn.functional.linear(x, weight, bias), [x, weight, bias], upstream)
    torch.testing.assert_close(references.linear_backward(x, upstream, weight, [True] * 3), wanted)
    pooled = torch.nn.functional.max_pool2d(x, 3, 1)
    (wanted,) = torch.autograd.grad(pooled, x, pooled)
    torch.testing.assert_close(references.max_pool2d_backward(pooled, x, [3, 3], [1, 1]), wanted)


def test_the_reference_for_attention_shares_heads_as_torch_does():
    query, key, value = torch.randn(1, 4, 3, 8), torch.randn(1, 2, 3, 8), torch.randn(1, 2, 3, 8)
    wanted = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    torch.testing.assert_close(references.attention(query, key, value, None, 0.0, True), wanted)


def test_attention_counts_as_random_only_with_dropout():
    op, inputs = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default, (None, None, None)
    assert [references.draws_random_numbers(op, (*inputs, p), {}) for p in (0.0, 0.1)] == [False, True]


@pytest.mark.parametrize(
    ("pasted", "ours", "reading"),
    [
        ("tensor([])\ntensor([1., 2.])", "tensor([])\ntensor([1., 2.])", "wrong"),
        ("tensor([])\ntensor([1., 2.])", "tensor([1., 2.])\ntensor([1., 2.])", "right"),
        ("tensor([0., 0.])\ntensor([1., 2.])", "tensor([])\ntensor([])", None),
        ("tensor([])", "tensor([])\ntensor([1., 2.])", None),
    ],
)
def test_an_empty_tensor_is_a_result(pasted, ours, reading):
    assert read_output(ours, pasted, [], "print(op(x))\nprint(by_hand(x))") == reading


@pytest.mark.parametrize(
    ("ours", "reading"),
    [
        ("[3., 4.]\n[3., 4.]\n[3., 4.]", "right"),
        ("[3., 4.]\n[3., 4.]\n[3., 7.]", None),
        ("[0., 0.]\n[0., 0.]\n[0., 0.]", None),
    ],
    ids=["both are mended", "one is left", "the reference broke too"],
)
def test_all_the_results_that_disagreed_have_to_agree(ours, reading):
    program = "print(by_hand(x))\nprint(op(x, 0))\nprint(op(x, 1))"
    assert read_output(ours, "[3., 4.]\n[3., 5.]\n[3., 7.]", [], program) == reading


@pytest.mark.parametrize(
    ("pasted", "ours", "reading"),
    [
        ("eager: 4\naot: 5\ninductor: 5", "eager: 4\naot: 4\ninductor: 5", None),
        ("eager: 4\naot: 5\ninductor: 6", "eager: 4\naot: 4\ninductor: 6", None),
        ("eager: 4\naot: 5\ninductor: 5", "eager: 4\naot: 4\ninductor: 4", "right"),
        ("eager: 4\nmine: 5\neager grad: 1\nmy grad: 2", "eager: 4\nmine: 4\neager grad: 1\nmy grad: 2", None),
        ("eager: 4\ncompiled: 5", "eager: 5\ncompiled: 5", None),
        ("mask: [1, 0]\neager: [3, 4]\nmine: [3, 5]", "mask: [1, 0]\neager: [3, 4]\nmine: [3, 4]", "right"),
    ],
    ids=[
        "one keeps the wrong value",
        "one keeps its own",
        "both are mended",
        "one pair of two",
        "the reference moved",
        "beside another tensor",
    ],
)
def test_labelled_results_are_right_once_each_has_the_references_value(pasted, ours, reading):
    assert read_output(ours, pasted, []) == reading
