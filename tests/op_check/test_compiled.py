import pytest
import torch

from repro_runner.probe.op_check.compiled import CHECKED_RUNS, checked_graph
from tests.op_check.error_rates import result_of


def layer(x, weight):
    hidden = (x @ weight).tanh()
    return hidden - hidden.mean(), hidden.argmax()


def fused(x, weight):
    values, index = layer(x.float(), weight.float())
    return values.to(x.dtype), index


def with_wrong_values(x, weight):
    values, index = fused(x, weight)
    return values + 0.3, index


def with_wrong_gradients(x, weight):
    return fused(2 * x - x.detach(), weight)


def results_of(compiled, eager, *inputs, runs=1):
    outcomes = []
    graph = checked_graph(compiled, eager, lambda outcome, inputs: outcomes.append(outcome))
    for _ in range(runs):
        graph(*inputs)
    return [result_of(outcome) for outcome in outcomes]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    ("compiled", "result"), [(fused, "right"), (with_wrong_values, "wrong"), (with_wrong_gradients, "wrong")]
)
def test_a_compiled_graph_is_held_to_eager_by_outputs_and_gradients(compiled, result, dtype):
    torch.manual_seed(0)
    x, weight = (torch.randn(16, 16).div(2).to(dtype).requires_grad_() for _ in range(2))
    assert results_of(compiled, layer, x, weight) == [result]
    assert x.grad is None


def test_the_program_sees_each_run_once_and_only_the_first_are_checked():
    count = torch.zeros(1)
    assert results_of(lambda x: [x.add_(1)], lambda x: [x.add_(1)], count, runs=5) == ["right"] * CHECKED_RUNS
    assert count == 5


def test_a_write_that_the_compiled_graph_drops_is_wrong():
    assert results_of(lambda x: [x + 1], lambda x: [x.add_(1)], torch.zeros(1)) == ["wrong"]


def test_a_graph_that_draws_is_unchecked():
    assert results_of(torch.rand_like, torch.rand_like, torch.zeros(3)) == ["unchecked"]
