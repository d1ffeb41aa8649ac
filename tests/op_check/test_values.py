import pytest
import torch

from repro_runner.judge.trial import Trial
from repro_runner.probe.journal import UNDER_WAY_FILE, Journal
from repro_runner.probe.op_check import value_check
from repro_runner.probe.op_check.checking import OpChecker
from repro_runner.probe.op_check.operands import OpCall
from tests.op_check.devices import altering, answering, aten, check, checker_of, cpu, exact, in_another_order
from tests.op_check.error_rates import result_of

HALVES = [torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def giving(*outputs):
    """A device that answers with these tensors, whatever it is asked."""
    return lambda call: outputs if len(outputs) > 1 else outputs[0]


def with_element(index, change):
    def alter(values):
        values[index] = change(values[index])
        return values

    return altering(alter)


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
def test_a_long_sum_may_be_added_term_by_term_but_not_lose_a_part(dtype):
    left, right = torch.randn(8, 16384).to(dtype), torch.randn(16384, 8).to(dtype)
    assert result_of(check(in_another_order, aten.mm.default, left, right)) == "right"
    assert result_of(check(giving(left[:, :-1024] @ right[:-1024]), aten.mm.default, left, right)) == "wrong"


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
def test_rounding_in_a_long_sum_is_tolerated_and_one_wrong_value_is_not(dtype):
    left, right = torch.randn(64, 4096).to(dtype), torch.randn(4096, 64).to(dtype)
    rounded = left.flip(1) @ right.flip(0)
    assert result_of(check(giving(rounded), aten.mm.default, left, right)) == "right"
    rounded[3, 5] += 50
    outcome = check(giving(rounded), aten.mm.default, left, right)
    assert result_of(outcome) == "wrong" and "[3, 5]" in outcome.mistake.error


def test_small_gradients_that_are_all_lost_do_not_hide_in_the_tolerance():
    gradient, output = torch.full((8,), 2e-5), torch.rand(8) / 2
    assert result_of(check(altering(torch.zeros_like), aten.tanh_backward.default, gradient, output)) == "wrong"


@pytest.mark.parametrize(("source", "result"), [([1.0, 2.0], "wrong"), ([1.0, 1.0], "right")])
def test_indices_must_match_unless_there_are_ties(source, result):
    swapped = giving(torch.tensor(source), torch.tensor([1, 0]))
    assert result_of(check(swapped, aten.sort.default, torch.tensor(source))) == result


def test_a_sum_that_cancels_is_held_to_the_size_of_its_terms():
    terms = torch.randn(50000)
    terms = torch.cat([terms, -terms.flip(0).roll(7)])
    assert result_of(check(in_another_order, aten.sum.default, terms)) == "right"
    assert result_of(check(altering(lambda total: total + 1), aten.sum.default, terms)) == "wrong"


@pytest.mark.parametrize(("error", "result"), [(2e-7, "right"), (1e-5, "unsure"), (1e-4, "wrong")])
def test_an_error_between_the_allowance_and_far_outside_is_not_certain(error, result):
    outcome = check(altering(lambda values: values * (1 + error)), aten.sqrt.default, torch.rand(100))
    assert (result_of(outcome), outcome.relative_error) == (result, pytest.approx(error, rel=0.5))


def test_a_mistake_says_how_large_it_is():
    mistake = check(altering(lambda values: values * 1.08), aten.mm.default, *torch.rand(2, 8, 8).half()).mistake
    assert (mistake.relative_error, mistake.times_noise) == (pytest.approx(0.08, rel=0.02), pytest.approx(130, rel=0.3))
    assert "off by 0.08" in mistake.error


def test_a_large_element_does_not_hide_an_error_in_a_small_one():
    x = torch.tensor([30.0, 1.0, 0.5, 0.0, 2.0])
    assert "at [2]" in check(with_element(2, lambda value: value * 1.01), aten.exp.default, x).mistake.error


@pytest.mark.parametrize(
    ("op", "args"),
    [(aten.floor.default, ()), (aten.round.default, ()), (aten.ge.Scalar, (2,)), (aten.floor_divide.default, (1,))],
)
def test_an_op_that_jumps_is_not_excused_by_an_element_on_the_edge(op, args):
    x = torch.tensor([2.0, 2.5, 3.0, 0.25])
    assert result_of(check(with_element(3, lambda value: value + 1), op, x, *args)) == "wrong"


def test_a_quotient_on_the_edge_may_fall_on_either_side():
    x, divisor = torch.tensor([0.3, 0.9]), torch.tensor(0.1)
    assert result_of(check(giving(torch.tensor([2.0, 9.0])), aten.floor_divide.default, x, divisor)) == "right"


def test_a_comparison_may_use_the_scalar_as_written_or_as_rounded():
    assert result_of(check(giving(torch.tensor([False])), aten.eq.Scalar, torch.tensor([0.1]), 0.1)) == "right"


def test_a_large_integer_must_be_exact():
    outcome = check(altering(lambda total: total - 1), aten.sum.default, torch.tensor([2**60, 1]))
    assert f"it gave {2**60}, against {2**60 + 1}" in outcome.mistake.error


def test_a_cast_is_open_only_where_the_value_does_not_fit():
    x = torch.tensor([torch.nan, 1e20, 2.5])
    for given, result in (([7, 7, 2], "right"), ([7, 7, 3], "wrong")):
        device = giving(torch.tensor(given, dtype=torch.int32))
        assert result_of(check(device, aten._to_copy.default, x, dtype=torch.int32)) == result


def test_overflow_is_right_only_at_the_edge_of_the_dtype():
    infinite = giving(torch.tensor(torch.inf).half())
    assert result_of(check(infinite, aten.sum.default, torch.tensor([65504.0, 8.0]).half())) == "right"
    assert result_of(check(infinite, aten.mean.default, torch.tensor([60000.0, 50000.0]).half())) == "wrong"


def test_nan_is_the_fault_of_the_op_that_makes_or_loses_it():
    x = torch.tensor([torch.nan, 0.3])
    assert result_of(check(exact, aten.tanh.default, x)) == "right"
    assert result_of(check(altering(torch.nan_to_num), aten.tanh.default, x)) == "wrong"
    assert result_of(check(with_element(1, lambda value: torch.nan), aten.tanh.default, x)) == "wrong"


def test_complex_results_are_checked():
    x = torch.randn(64, dtype=torch.complex64)
    assert result_of(check(exact, aten._fft_c2c.default, x, [0], 0, True)) == "right"
    assert result_of(check(altering(torch.conj_physical), aten._fft_c2c.default, x, [0], 0, True)) == "wrong"


def test_in_place_out_and_foreach_ops_are_checked_by_what_they_write():
    scaled = altering(lambda values: values * 1.001)
    calls = [
        lambda: OpCall(aten.div_.Tensor, (torch.randn(9), torch.rand(9) + 1), {}),
        lambda: OpCall(aten.exp.out, (torch.randn(9),), {"out": torch.full((9,), torch.nan)}),
        lambda: OpCall(aten._foreach_sqrt_.default, ([torch.rand(9), torch.rand(3)],), {}),
    ]
    results = [[result_of(checker_of(device).run(call())[1]) for call in calls] for device in (exact, scaled)]
    assert results == [["right"] * 3, ["wrong"] * 3]


def test_running_statistics_are_outputs_too():
    def forgetful(call):
        x, weight, bias, mean, variance, *rest = call.args
        return call.op(x, weight, bias, mean.clone(), variance, *rest)

    args = (torch.randn(8, 3), None, None, torch.ones(3), torch.ones(3), True, 0.1, 1e-5)
    assert result_of(check(forgetful, aten.native_batch_norm.default, *args)) == "wrong"


def test_an_op_may_not_change_its_input_or_write_outside_its_view():
    def clobbering(call):
        result = call.run()
        storage[0] = 9
        return result

    storage = torch.zeros(6)
    error = check(clobbering, aten.cos.default, storage).mistake.error
    assert "changed its input" in error and error.endswith(" before")
    storage = torch.zeros(6)
    assert "outside the view" in check(clobbering, aten.fill_.Scalar, storage[1::2], 1).mistake.error


def test_an_input_may_be_a_view_of_what_is_written():
    x = torch.rand(4)
    assert result_of(check(cpu, aten.add_.Tensor, x, x.view(4))) == "right"


def test_a_view_is_checked_by_its_layout():
    x = torch.zeros(3, 3)
    assert [result_of(check(device, aten.t.default, x)) for device in (cpu, giving(x))] == ["right", "wrong"]


def test_float32_beside_half_precision_is_checked_though_the_cpu_refuses_it():
    x = torch.randn(4, 16).half()
    for error, result in ((1, "right"), (1.1, "wrong")):
        assert result_of(check(giving(x.float().softmax(1) * error), aten._softmax.default, x, 1, True)) == result


@pytest.mark.parametrize(
    ("indices", "stable", "result"),
    [([1, 2, 0], False, "right"), ([2, 1, 0], False, "right"), ([2, 1, 0], True, "wrong"), ([1, 1, 0], False, "wrong")],
)
def test_ties_may_come_in_any_order_unless_the_sort_is_stable(indices, stable, result):
    device = giving(torch.tensor([1.0, 1.0, 5.0]), torch.tensor(indices))
    assert result_of(check(device, aten.sort.stable, torch.tensor([5.0, 1.0, 1.0]), stable=stable)) == result


@pytest.mark.parametrize(("indices", "result"), [([0, 3], "right"), ([3, 0], "right"), ([3, 1], "wrong")])
def test_an_unsorted_top_k_must_hold_the_right_values(indices, result):
    x = torch.tensor([5.0, 2.0, 1.0, 7.0])
    assert (
        result_of(check(giving(x[indices], torch.tensor(indices)), aten.topk.default, x, 2, 0, True, False)) == result
    )


@pytest.mark.parametrize(
    ("written", "result"), [([1, 3, 0], "right"), ([2, 3, 0], "right"), ([3, 3, 0], "wrong"), ([1, 3, 1], "wrong")]
)
def test_any_of_the_values_written_to_one_place_may_stay(written, result):
    x, index, values = torch.zeros(3), torch.tensor([0, 0, 1]), torch.tensor([1.0, 2.0, 3.0])
    calls = [
        (aten.scatter.src, x, 0, index, values),
        (aten.index_put.default, x, [index], values),
        (aten.index_copy.default, x, 0, index, values),
        (aten.put.default, x, index, values),
    ]
    assert {result_of(check(giving(torch.tensor(written).float()), *call)) for call in calls} == {result}


@pytest.mark.parametrize(
    ("op", "other_right_answer"),
    [
        (aten._linalg_svd.default, lambda left, values, right: [-left, values, -right]),
        (aten._linalg_eigh.default, lambda values, vectors: [values, -vectors]),
        (aten.linalg_qr.default, lambda orthogonal, triangular: [-orthogonal, -triangular]),
        (aten.linalg_eig.default, lambda values, vectors: [values.flip(0), 1j * vectors.flip(1)]),
    ],
)
def test_factors_may_have_any_signs_but_must_multiply_to_the_input(op, other_right_answer):
    def with_columns_swapped(call):
        outputs = list(call.run())
        at = [output.dim() for output in outputs].index(2)
        outputs[at] = outputs[at].roll(1, 1)
        return outputs

    matrix = torch.randn(6, 6)
    assert result_of(check(answering(lambda call: other_right_answer(*call.run())), op, matrix)) == "right"
    assert result_of(check(with_columns_swapped, op, matrix)) == "wrong"


def test_lu_may_choose_other_pivots():
    matrix = torch.tensor([[1.0, 2.0], [-1.0, 1.0]])
    packed, info = torch.tensor([[-1.0, 1.0], [-1.0, 3.0]]), torch.tensor(0, dtype=torch.int32)
    for pivots, result in (([2, 2], "right"), ([1, 2], "wrong")):
        device = giving(packed, torch.tensor(pivots, dtype=torch.int32), info)
        assert result_of(check(device, aten.linalg_lu_factor_ex.default, matrix)) == result


def test_a_failed_factorisation_must_say_so_and_nothing_more():
    for info, result in ((2, "right"), (0, "wrong")):
        device = giving(torch.full((2, 2), torch.nan), torch.tensor(info, dtype=torch.int32))
        assert result_of(check(device, aten.linalg_cholesky_ex.default, -torch.eye(2))) == result


@pytest.mark.parametrize(
    "call",
    [
        (aten.take.default, torch.ones(3), torch.tensor([9])),
        (aten.mm.default, torch.ones(1, 1), torch.ones(1, 1).half()),
        (aten.add_.Tensor, torch.ones(1).expand(3), torch.ones(3)),
        (aten.multinomial.default, -torch.ones(3), 1),
    ],
    ids=["index", "dtypes", "overlap", "random"],
)
def test_answering_what_the_cpu_refuses_is_wrong(call):
    assert check(giving(torch.ones(1)), *call).mistake.kind == "accepted"


@pytest.mark.parametrize(
    "call",
    [
        (aten.mm.default, torch.ones(1, 1).bool(), torch.ones(1, 1).bool()),
        (aten.floor_divide.default, torch.tensor([1]), torch.tensor([0])),
        (aten._linalg_svd.default, torch.full((2, 2), torch.nan)),
    ],
    ids=["dtype", "division by zero", "NaN for LAPACK"],
)
def test_what_the_cpu_merely_cannot_do_is_unchecked(call):
    outcome = check(giving(torch.ones(1)), *call)
    assert result_of(outcome) == "unchecked" and outcome.reason


def test_the_devices_own_error_reaches_the_program():
    def failing(call):
        raise RuntimeError("command buffer failed")

    with pytest.raises(RuntimeError, match="command buffer failed"):
        check(failing, aten.cos.default, torch.ones(1))


def test_the_op_is_on_file_only_while_its_reference_runs(tmp_path, monkeypatch):
    seen = []

    def look(*_):
        seen.append(Trial("mps", None, [], under_way=(tmp_path / UNDER_WAY_FILE).read_bytes()).reference)
        return [torch.ones(1)]

    monkeypatch.setattr(value_check, "run_reference", look)
    OpChecker(look, Journal(tmp_path), None, 2**30).run(OpCall(aten.cos.default, (torch.zeros(1),), {}))
    look()
    assert seen == ["", "aten::cos", ""]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_large_call_gets_the_cheaper_check(dtype, monkeypatch):
    monkeypatch.setattr(value_check, "FLOAT64_BUDGET", 0)
    left, right = torch.randn(2, 64, 64).to(dtype)
    healthy = check(in_another_order, aten.mm.default, left, right)
    assert (result_of(healthy), healthy.relative_error) == ("right", None)
    assert result_of(check(altering(lambda values: values * 1.05), aten.mm.default, left, right)) == "wrong"


def test_a_call_that_would_not_fit_in_memory_is_unchecked():
    result, outcome = checker_of(cpu, ceiling=1000).run(OpCall(aten.cos.default, (torch.zeros(100),), {}))
    assert (result.sum(), outcome.status, outcome.reason) == (100, "unchecked", "its tensors are too large to copy")


@pytest.mark.parametrize(("factor", "result"), [(1 + 2**-23, "right"), (1.001, "wrong"), (float("nan"), "wrong")])
def test_one_element_of_a_large_pointwise_result_may_differ_only_in_its_last_bits(factor, result, monkeypatch):
    values = torch.rand(300_000) + 1
    answer = values.exp()
    answer[299_999] *= factor
    if result == "right":
        monkeypatch.setattr(value_check, "widened", None)  # it needs no float64 copy
    assert result_of(check(giving(answer), aten.exp.default, values)) == result
