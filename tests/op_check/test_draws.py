from math import comb

import pytest
import torch

from repro_runner.probe.op_check.draw_tests import LEVEL_OF_A_TEST, is_significantly_more
from repro_runner.probe.op_check.operands import OpCall
from tests.op_check.devices import aten, check, checker_of, cpu
from tests.op_check.error_rates import result_of


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def changing(change):
    def device(call):
        result = call.run()
        first = call.outputs(result)[0]
        first.copy_(change(first.clone()))
        return result

    return device


def rounding_from_float32(call):
    """As a GPU draws in half precision."""
    wide = call.changed(lambda leaf: leaf.float() if isinstance(leaf, torch.Tensor) else leaf).run()
    drawn = wide.to(call.args[0].dtype)
    return call.args[0].copy_(drawn.masked_fill(drawn == 1, 0) if call.family == "uniform" else drawn)


def repeated(values):
    return values.flatten()[0].expand(values.shape)


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("op", [aten.uniform_.default, aten.normal_.default, aten.exponential_.default])
def test_draws_that_are_rounded_in_another_way_are_right(op, dtype, size):
    assert result_of(check(rounding_from_float32, op, torch.empty(size, dtype=dtype))) == "right"


@pytest.mark.parametrize(
    ("call", "change", "words"),
    [
        ((aten.rand_like.default, torch.empty(3, 1, 1)), repeated, "all 3 values"),
        ((aten.rand_like.default, torch.empty(2).bfloat16()), repeated, "repeat at a distance of 1"),
        ((aten.randn.default, [6, 50]), lambda values: values[:1], "repeat at a distance of 50"),
        ((aten.bernoulli_.float, torch.empty(20)), repeated, "repeat"),
        ((aten.rand.default, [4]), lambda values: values + 1, "outside its range"),
        ((aten.rand.default, [4000]), torch.Tensor.bfloat16, "it drew 1,"),
        ((aten.rand.default, [100]), lambda values: values * 0.98, "at or above"),
        ((aten.randn.default, [1000]), lambda values: values * 1.1, "on the CPU"),
        ((aten.randn.default, [4]), lambda values: values + 1, "on the CPU"),
        ((aten.randn.default, [4]), lambda values: values * torch.nan, "nan"),
        ((aten.randint.default, 5, [10]), lambda values: values + 1, "outside its range"),
        ((aten.randint.default, 5, [10]), lambda values: values.clamp(max=3), "on the CPU"),
        ((aten.randperm.default, 5), repeated, "twice"),
        ((aten.randperm.default, 5), lambda values: values.sort().values, "one call after another"),
        ((aten.multinomial.default, torch.tensor([0.0, 1.0]), 1), torch.zeros_like, "probability is 0"),
        ((aten.bernoulli.default, torch.tensor([0.0, 1.0])), lambda values: values.flip(0), "chance of a 1 is 0"),
        ((aten.normal.Tensor_float, torch.arange(50.0)), lambda values: values.flip(0), "own parameters"),
        ((aten.native_dropout.default, torch.ones(9), 0.5, True), lambda values: values / 2, "masked and scaled"),
    ],
)
def test_a_faulty_draw_is_caught(call, change, words):
    assert result_of(check(cpu, *call)) == "right"
    mistake = check(changing(change), *call).mistake
    assert mistake.kind == "random" and words in mistake.error


def test_a_draw_that_leaves_a_strided_tensor_as_it_was_is_caught():
    assert result_of(check(lambda call: call.args[0], aten.normal_.default, torch.randn(30, 20).T)) == "wrong"


def test_a_generator_that_does_not_advance_is_caught():
    def stuck(call):
        with torch.random.fork_rng():
            return call.run()

    assert "one call after another" in check(stuck, aten.rand.default, [3]).mistake.error


def drawing_from(generator):
    return lambda call: torch.rand(call.args[0], generator=generator)


def test_a_state_that_is_not_restored_counts_where_the_program_restores_or_seeds():
    call, device = OpCall(aten.rand.default, ([50],), {}), drawing_from(torch.Generator())
    errors = [checker_of(device, source).run(call)[1].mistake for source in ("set_rng_state", "manual_seed", "")]
    assert "state restored" in errors[0].error and "same seed" in errors[1].error and errors[2] is None


def test_the_programs_own_stream_is_not_disturbed():
    expected = [torch.rand(3), torch.randn(5)]
    torch.manual_seed(0)
    checker = checker_of(cpu)
    first, _ = checker.run(OpCall(aten.rand.default, ([3],), {}))
    second, _ = checker.run(OpCall(aten.normal_.default, (torch.empty(5),), {}))
    assert first.equal(expected[0]) and second.equal(expected[1])
    assert torch.initial_seed() == 0


def test_draws_inside_another_computation_are_named_as_not_checked():
    query = torch.ones(1, 1, 2, 4)
    outcome = check(cpu, aten.scaled_dot_product_attention.default, query, query, query, None, 0.5)
    assert outcome.status == "random"


@pytest.mark.parametrize("total", [40, 200, 1000])
def test_a_fair_coin_passes_at_the_stated_level(total):
    alarms = sum(comb(total, count) for count in range(total + 1) if is_significantly_more(count, total - count))
    assert 0 < alarms / 2**total <= LEVEL_OF_A_TEST
