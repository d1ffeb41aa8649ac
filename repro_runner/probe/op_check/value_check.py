"""Checks the values that a call gave: against the CPU first, and where they differ against float64."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable

from repro_runner.probe.op_check.allowance import (
    ALLOWANCE,
    MOST_NUDGES,
    OutputNoise,
    compare_exactly,
    margins_of,
    rounding_of,
)
from repro_runner.probe.op_check.comparison import PIECE, copy_to_cpu, dtype_name, is_identical, pieces
from repro_runner.probe.op_check.cpu_runs import is_half, require_safe_inputs, run_reference, widened
from repro_runner.probe.op_check.op_kinds import is_exact, is_pointwise, keeps_running_totals
from repro_runner.probe.op_check.open_answers import fixed_properties, has_costly_properties
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor
from repro_runner.probe.op_check.outcomes import BrokenPromise, CannotCheck, OpMistake, OpOutcome, worst_outcome
from repro_runner.probe.op_check.refusals import may_run_in_float64, outcome_of_cpu_error
from repro_runner.probe.op_check.same_dtype import SameDtypeNoise, nudged_copy

# The most that the float64 check may take. A call that needs more gets the cheaper check.
FLOAT64_BUDGET = 2**28
BYTES_FOR_AN_INPUT, BYTES_FOR_AN_OUTPUT = 24, 128  # for each element: three float64 copies, and sixteen


def fits_in_float64(inputs: list[Any], outputs: list[Any]) -> bool:
    def numbers(tensors: list[Any]) -> int:
        return sum(tensor.numel() * (1 + tensor.is_complex()) for tensor in tensors if is_tensor(tensor))

    return numbers(inputs) * BYTES_FOR_AN_INPUT + numbers(outputs) * BYTES_FOR_AN_OUTPUT <= FLOAT64_BUDGET


def form_mistake(actual: Any, expected: Any, has_fixed_dtype: bool, reference: str = "on the CPU") -> str | None:
    if not is_tensor(actual):
        return "it gave no tensor, where the CPU gives one"
    if actual.shape != expected.shape:
        return f"it gave shape {tuple(actual.shape)}, against {tuple(expected.shape)} {reference}"
    is_on_the_cpu_only = dtype_name(expected) in ("float64", "complex128")
    if has_fixed_dtype and actual.dtype != expected.dtype and not is_on_the_cpu_only:
        return f"it gave dtype {dtype_name(actual)}, against {dtype_name(expected)} {reference}"
    return None


def measure_noise(noises: dict[int, Any], run_nudged: Callable[[], list[Any]]) -> None:
    """Nudges the inputs until every output is within its allowance, or it is clear that one is not."""
    for _ in range(MOST_NUDGES):
        outside = {at: noise for at, noise in noises.items() if noise.excess().times_noise > ALLOWANCE}
        if not outside:
            return
        nudged = run_nudged()
        for position, noise in outside.items():
            noise.add_nudged(nudged[position])
        del nudged  # before the next one is made


class ValueCheck:
    """`before` is the call as it stood before the device ran it, on the CPU. `outputs` are what the device gave."""

    def __init__(self, before: OpCall, outputs: list[Any]) -> None:
        self._before, self._on_device = before, outputs
        self._is_small = fits_in_float64(before.tensors, outputs)
        self._generator: Any = None

    def outcome(self) -> OpOutcome:
        require_safe_inputs(self._before)
        by_cpu = None
        try:
            by_cpu = run_reference(self._before, self._before)
        except Exception as error:
            if not may_run_in_float64(self._before, error):
                return outcome_of_cpu_error(self._before, error)
            if not self._is_small:
                raise CannotCheck("the CPU cannot run it in its own dtype, and it is too large for float64") from error
        else:
            if all(map(self._matches, self._on_device, by_cpu)):
                return OpOutcome()
            if (relative_error := self._last_bits_error(by_cpu)) is not None:
                return OpOutcome(relative_error=relative_error)
        if self._is_small:
            return self._against_float64(by_cpu)
        assert by_cpu is not None
        return self._against_the_cpu(by_cpu)

    @staticmethod
    def _matches(actual: Any, expected: Any) -> bool:
        return not is_tensor(expected) or (is_tensor(actual) and is_identical(copy_to_cpu(actual), expected))

    def _last_bits_error(self, cpu_outputs: list[Any]) -> float | None:
        """Returns a large pointwise result's error, if every element is within two roundings of the CPU's.

        The float64 check would allow that too, and takes ten times as long.
        """
        call, actual, expected = self._before, self._on_device[0], cpu_outputs[0]
        if len(cpu_outputs) > 1 or not is_pointwise(call) or is_exact(call) or not is_tensor(expected):
            return None
        if expected.numel() <= PIECE or not expected.is_floating_point() or form_mistake(actual, expected, True):
            return None
        tolerance, error, size = 2 * margins_of(call, actual.dtype, actual.numel()).rounding, 0.0, 0.0
        for ours, theirs in pieces(copy_to_cpu(actual), expected):
            errors, sizes = (ours.float() - theirs.float()).abs_(), theirs.float().abs()
            if not (sizes.isfinite() & (errors <= tolerance * sizes)).all():
                return None
            error, size = max(error, float(errors.max())), max(size, float(sizes.max()))
        return error / (size or 1.0)

    def _device_properties(self, expected: list[Any]) -> list[Any]:
        """`expected` are a reference's outputs, of which the first has the shape that the device's must have."""
        outputs = [copy_to_cpu(output) if is_tensor(output) else None for output in self._on_device]
        if is_tensor(expected[0]) and outputs[0] is not None and expected[0].numel():
            mistake = form_mistake(outputs[0], expected[0], has_fixed_dtype=False)
            if mistake:
                raise BrokenPromise(mistake)
        return fixed_properties(self._before, outputs)

    def _reference_properties(self, call: OpCall, outputs: list[Any]) -> list[Any]:
        try:
            return fixed_properties(call, outputs)
        except BrokenPromise as error:
            raise CannotCheck(f"the CPU's own result fails the check: {error}") from error

    def _against_float64(self, cpu_outputs: list[Any] | None) -> OpOutcome:
        wide = widened(self._before)
        try:
            true_outputs = run_reference(wide, wide)
        except Exception as error:
            if cpu_outputs is None:
                return outcome_of_cpu_error(self._before, error)
            return self._against_the_cpu(cpu_outputs)
        truths = self._reference_properties(wide, true_outputs)
        by_cpu = self._reference_properties(self._before, cpu_outputs) if cpu_outputs else [None] * len(truths)
        actuals = self._device_properties(cpu_outputs or true_outputs)
        outcomes, noises = [], {}
        for position, (actual, cpu, truth) in enumerate(zip(actuals, by_cpu, truths)):
            expected = truth if cpu is None else cpu
            if not self._is_to_compare(position, actual, expected):
                continue
            answers = [answer for answer in (cpu, truth) if answer is not None and answer.shape == actual.shape]
            if is_inexact(actual) and not is_exact(self._before):
                noises[position] = OutputNoise(self._before, actual, cpu, answers[-1])
            else:
                outcomes.append(compare_exactly(actual, answers, self._integer_slack()))
        measure_noise(noises, lambda: self._run_nudged(wide))
        return worst_outcome(outcomes + [noise.excess().outcome("in float64") for noise in noises.values()])

    def _against_the_cpu(self, cpu_outputs: list[Any]) -> OpOutcome:
        """The cheaper check, with no float64 copy."""
        call = self._before
        if not self._is_small and has_costly_properties(call):
            raise CannotCheck("it differs from the CPU as it may, and is too large to check by its properties")
        by_cpu = self._reference_properties(call, cpu_outputs)
        outcomes, noises = [], {}
        for position, (actual, cpu) in enumerate(zip(self._device_properties(cpu_outputs), by_cpu)):
            if not self._is_to_compare(position, actual, cpu):
                continue
            if is_inexact(actual) and not is_exact(call):
                noises[position] = SameDtypeNoise(actual, cpu, margins_of(call, actual.dtype, actual.numel()))
            else:
                outcomes.append(compare_exactly(actual, [cpu], self._integer_slack()))
        actual = None  # frees the device's result
        measure_noise(noises, lambda: self._run_nudged(call))
        outcome = worst_outcome(outcomes + [noise.excess().outcome("on the CPU") for noise in noises.values()])
        if outcome.mistake and noises and keeps_running_totals(call) and any(map(is_half, call.tensors)):
            outcome.mistake.certain = False  # the CPU may be the worse of the two
        return OpOutcome(mistake=outcome.mistake)

    def _is_to_compare(self, position: int, actual: Any, expected: Any) -> bool:
        """Whether this output has values to compare. One of the wrong form is a mistake."""
        if not is_tensor(expected) or (position > 0 and not expected.numel()):
            return False
        mistake = form_mistake(actual, expected, has_fixed_dtype=position == 0)
        if mistake:
            raise BrokenPromise(mistake)
        return bool(expected.numel())

    def _integer_slack(self) -> int:
        """These ops compute in floats and then truncate."""
        return int(self._before.family in ("linspace", "logspace"))

    def _run_nudged(self, call: OpCall) -> list[Any]:
        """`call` is the call on the CPU in any dtypes. Each input moves by about half an ulp of its real dtype."""
        import torch

        self._generator = self._generator or torch.Generator("cpu").manual_seed(0)
        pairs = zip(call.tensors, self._before.tensors)
        amounts = {id(tensor): rounding_of(real.dtype) for tensor, real in pairs if is_inexact(real)}

        def run(inwards: bool) -> list[Any]:
            def nudge(leaf: Any) -> Any:
                if id(leaf) not in amounts:
                    return leaf
                return nudged_copy(leaf, amounts[id(leaf)], self._generator, inwards)

            nudged = call.changed(nudge)
            outputs = run_reference(nudged, call)
            # The ties of a pooling's input are those of the real one.
            return self._reference_properties(call if "pool" in call.family else nudged, outputs)

        with suppress(Exception):
            return run(inwards=False)
        return run(inwards=True)


def check_values(before: OpCall, outputs: list[Any]) -> OpOutcome:
    try:
        return ValueCheck(before, outputs).outcome()
    except BrokenPromise as error:
        return OpOutcome(mistake=OpMistake(str(error)))
