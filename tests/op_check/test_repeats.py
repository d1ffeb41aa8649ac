"""A call that was right is made again, since a fault may come and go."""

import itertools

import pytest
import torch

from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.checking import OpChecker
from repro_runner.probe.op_check.draws import DrawCheck
from repro_runner.probe.op_check.operands import OpCall
from repro_runner.probe.op_check.repeats import REPEATS_OF_AN_OP, Repeats
from tests.op_check.devices import a_few_ulps_off, aten


class Device:
    """Counts its calls, and adds 1 to the result of the one with that number."""

    def __init__(self, wrong_call=None):
        self.calls, self._wrong_call = 0, wrong_call

    def __call__(self, call):
        self.calls += 1
        return call.run() + 1 if self.calls == self._wrong_call else call.run()


def checker_of(device, clock=lambda: 0):
    draws = DrawCheck(device, "", lambda: torch.default_generator)
    return OpChecker(device, Journal(None), draws, 2**40, Repeats(device, clock))


def exp():
    return OpCall(aten.exp.default, (torch.linspace(0, 1, 50),), {})


@pytest.mark.parametrize("wrong_call", [2, REPEATS_OF_AN_OP + 1])
def test_a_call_that_is_wrong_once_is_wrong_and_the_program_keeps_the_first_result(wrong_call):
    result, outcome = checker_of(Device(wrong_call)).run(exp())
    assert outcome.mistake.certain
    assert "when the call was repeated" in outcome.mistake.error
    assert result.equal(exp().run())


def test_a_result_that_only_rounds_differently_each_time_is_right():
    outcome = checker_of(a_few_ulps_off).run(exp())[1]
    assert (outcome.status, outcome.mistake) == ("checked", None)


def test_each_op_has_its_own_repeats_and_they_run_out():
    device = Device()
    checker = checker_of(device)
    for call in (exp(), exp(), OpCall(aten.cos.default, (torch.ones(3),), {})):
        checker.run(call)
    assert device.calls == 3 + 2 * REPEATS_OF_AN_OP


def test_a_slow_op_is_repeated_once():
    device = Device()
    checker_of(device, clock=itertools.count().__next__).run(exp())
    assert device.calls == 2


def device_that_answers_once(later_error):
    results = [exp().run()]

    def run(call):
        if not results:
            raise RuntimeError(later_error)
        return results.pop()

    return run


def test_an_error_in_a_repeat_reaches_the_program():
    with pytest.raises(RuntimeError, match="Placeholder"):
        checker_of(device_that_answers_once("Placeholder storage has not been allocated")).run(exp())


def test_a_repeat_that_runs_out_of_memory_does_not_fail_the_program():
    outcome = checker_of(device_that_answers_once("MPS backend out of memory")).run(exp())[1]
    assert (outcome.status, outcome.mistake) == ("checked", None)


def test_a_call_that_writes_changes_the_programs_tensor_once():
    total, device = torch.zeros(3), Device()
    outcome = checker_of(device).run(OpCall(aten.add_.Tensor, (total, 1), {}))[1]
    assert (total.tolist(), outcome.mistake, device.calls) == ([1, 1, 1], None, 1 + REPEATS_OF_AN_OP)


@pytest.mark.parametrize(
    "call_on",
    [
        lambda view: OpCall(aten.exp_.default, (view,), {}),
        lambda view: OpCall(aten.add.out, (view, view), {"out": view}),
        lambda view: OpCall(aten._foreach_add_.Scalar, ([view], 1), {}),
    ],
    ids=["in place", "out", "foreach"],
)
def test_a_rare_fault_in_a_call_that_writes_is_seen_on_clones(call_on):
    numbers, view, expected = itertools.count(1), torch.ones(9)[1::2], torch.ones(9)[1::2]

    def device(call):
        result = call.run()
        assert (call.written[0].stride(), call.written[0].storage_offset()) == ((2,), 1)
        if next(numbers) == 20:
            call.written[0].add_(1)
        return result

    call_on(expected).run()
    assert checker_of(device).run(call_on(view))[1].mistake.certain
    assert view.equal(expected)
