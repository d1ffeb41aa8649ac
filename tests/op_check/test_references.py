"""The ops that only MPS has. No simulator has them, so each reference is held against the CPU's own autograd."""

import pytest
import torch

from tests.op_check.devices import aten, check
from tests.op_check.survey import result_of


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
