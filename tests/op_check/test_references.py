"""The ops that only MPS has. Each reference is held against the CPU's own autograd."""

import pytest
import torch

from repro_runner.probe.op_check.references import CPU_REFERENCES
from tests.op_check.devices import aten, check
from tests.op_check.error_rates import result_of


def results_with_and_without_an_error(op, args, answer):
    first, *others = answer
    devices = [lambda call: (first, *others), lambda call: (first * 1.01, *others)]
    if len(op._schema.returns) == 1:
        devices = [lambda call: first, lambda call: first * 1.01]
    with torch.no_grad():
        return [result_of(check(device, op, *args)) for device in devices]


@pytest.mark.parametrize(("layers", "is_bidirectional", "batch_first"), [(1, False, False), (2, True, True)])
def test_lstm_backward(layers, is_bidirectional, batch_first):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(3, 4, layers, bidirectional=is_bidirectional, batch_first=batch_first)
    x = torch.randn(2, 2, 3, requires_grad=True)
    states = [torch.randn(layers * (1 + is_bidirectional), 2, 4, requires_grad=True) for _ in range(2)]
    result, (_, cell) = lstm(x, states)
    upstream, weights = [torch.randn_like(result), torch.randn_like(cell)], list(lstm.parameters())
    gradients = torch.autograd.grad([result, cell], [x, *states, *weights], upstream)
    saved = torch.zeros(1)
    args = (upstream[0], None, upstream[1], saved, saved, x, saved, states, weights)
    args += (True, layers, 0.0, True, is_bidirectional, batch_first)
    answer = (gradients[0], gradients[1:3], gradients[3:])
    assert results_with_and_without_an_error(aten.lstm_mps_backward.default, args, answer) == ["right", "wrong"]


def test_linear_backward_ignores_what_was_not_asked_for():
    x, weight, upstream = torch.randn(2, 3), torch.randn(4, 3), torch.randn(2, 4)
    args, answer = (x, upstream, weight, [True, True, False]), (upstream @ weight, upstream.T @ x, torch.empty(4))
    assert results_with_and_without_an_error(aten.linear_backward.default, args, answer) == ["right", "wrong"]


@pytest.mark.parametrize(
    ("x", "weight"), [((2, 5, 3), (3,)), ((3,), (3,)), ((2, 0), (4, 0)), ((2, 3), (0, 3)), ((0, 3), (4, 3))]
)
def test_linear_backward_takes_a_weight_of_one_dimension_and_empty_features(x, weight):
    x, weight = torch.randn(x, requires_grad=True), torch.randn(weight, requires_grad=True)
    result = torch.nn.functional.linear(x, weight)
    upstream = torch.randn_like(result)
    gradients = CPU_REFERENCES["linear_backward"](x, upstream, weight, [True, True, False])
    torch.testing.assert_close(gradients[:2], torch.autograd.grad(result, [x, weight], upstream))


def test_linear_backward_conjugates():
    x, weight = (torch.randn(rows, 3, dtype=torch.complex64, requires_grad=True) for rows in (2, 4))
    upstream = torch.randn(2, 4, dtype=torch.complex64)
    answer = (*torch.autograd.grad(torch.nn.functional.linear(x, weight), [x, weight], upstream), None)
    args = (x, upstream, weight, [True, True, False])
    assert results_with_and_without_an_error(aten.linear_backward.default, args, answer) == ["right", "wrong"]


@pytest.mark.parametrize(("has_bias", "is_causal", "key_heads"), [(False, False, 4), (True, True, 4), (False, True, 2)])
def test_efficient_attention_and_its_backward(has_bias, is_causal, key_heads):
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, heads, 5, 8, requires_grad=True) for heads in (4, key_heads, key_heads))
    bias = torch.randn(1, 4, 5, 5, requires_grad=True) if has_bias else None
    keys, values = (part.repeat_interleave(4 // key_heads, 1) for part in (key, value))
    scores = query @ keys.mT / 8**0.5 + (bias if has_bias else 0)
    if is_causal:
        scores = scores.masked_fill(torch.ones(5, 5).triu(1).bool(), -torch.inf)
    result, saved = scores.softmax(-1) @ values, torch.zeros(1)
    args, op = (query, key, value, bias, True, 0.0, is_causal), aten._scaled_dot_product_efficient_attention.default
    assert results_with_and_without_an_error(op, args, [result, saved, saved, saved]) == ["right", "wrong"]

    upstream = torch.randn_like(result)
    answer = [*torch.autograd.grad(result, [query, key, value, *[bias] * has_bias], upstream), None][:4]
    args = (upstream, query, key, value, bias, *[saved] * 4, 0.0, [True, True, True, has_bias], is_causal)
    op = aten._scaled_dot_product_efficient_attention_backward.default
    assert results_with_and_without_an_error(op, args, answer) == ["right", "wrong"]


@pytest.mark.parametrize(("broadcast", "results"), [(1, ["right", "wrong"]), (0, ["unchecked", "unchecked"])])
def test_attention_may_leave_the_gradient_of_a_broadcast_input_unsummed(broadcast, results):
    inputs = [torch.randn(2, 1 if position == broadcast else 4, 5, 8) for position in range(3)]
    spread = [tensor.expand(2, 4, 5, 8).clone().requires_grad_() for tensor in inputs]
    upstream, saved = torch.randn(2, 4, 5, 8), torch.zeros(1)
    answer = [*torch.autograd.grad(torch.nn.functional.scaled_dot_product_attention(*spread), spread, upstream), None]
    args = (upstream, *inputs, None, *[saved] * 4, 0.0, [True, True, True, False])
    op = aten._scaled_dot_product_efficient_attention_backward.default
    assert results_with_and_without_an_error(op, args, answer) == results


def test_rms_norm_takes_a_shape_or_its_number_of_dimensions():
    x, weight = torch.randn(3, 2, 4), torch.randn(2, 4)
    expected = x * (x.square().mean((1, 2), keepdim=True) + 0.1).rsqrt() * weight
    for shape in (2, [2, 4]):
        torch.testing.assert_close(CPU_REFERENCES["_fused_rms_norm"](x, shape, weight, 0.1), expected)


def test_max_pool_backward_may_pick_any_of_equal_maxima():
    x = torch.tensor([[[5.0, 1.0], [2.0, 5.0]]])
    args, op = (torch.ones(1, 1, 1), x, [2, 2]), aten.max_pool2d_backward.default
    to_the_last, to_the_wrong = torch.tensor([[[0.0, 0], [0, 1]]]), torch.tensor([[[0.0, 1], [0, 0]]])
    assert results_with_and_without_an_error(op, args, [to_the_last]) == ["right", "wrong"]
    assert results_with_and_without_an_error(op, args, [to_the_wrong]) == ["wrong", "wrong"]


def test_rms_norm_backward():
    x, weight, upstream = torch.randn(3, 8, requires_grad=True), torch.randn(8, requires_grad=True), torch.randn(3, 8)
    answer = torch.autograd.grad(torch.nn.functional.rms_norm(x, [8], weight, 0.1), [x, weight], upstream)
    args = (upstream, x, [8], (x.square().mean(-1) + 0.1).rsqrt(), weight, [True, True])
    assert results_with_and_without_an_error(aten._fused_rms_norm_backward.default, args, answer) == ["right", "wrong"]


def test_log_sigmoid_backward_needs_no_buffer():
    x, upstream = torch.randn(8, requires_grad=True), torch.randn(8)
    answer = torch.autograd.grad(torch.nn.functional.logsigmoid(x), x, upstream)
    args = (upstream, x, torch.empty(0))
    assert results_with_and_without_an_error(aten.log_sigmoid_backward.default, args, answer) == ["right", "wrong"]
