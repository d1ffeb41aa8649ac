"""How far a result is from its reference, in multiples of the op's own rounding noise on these inputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from repro_runner.probe.op_check.comparison import equal_elements, pieces
from repro_runner.probe.op_check.op_kinds import (
    float32_steps,
    is_pointwise,
    is_stepped,
    keeps_running_totals,
    longest_sum,
    works_on_whole_matrices,
)
from repro_runner.probe.op_check.operands import OpCall, is_inexact
from repro_runner.probe.op_check.outcomes import OpMistake, OpOutcome

# In multiples of the noise. A healthy GPU was measured within 3, and the smallest errors worth a report beyond 14.
ALLOWANCE = 8
FAR_OUTSIDE = 12
# PyTorch's own tests let float32 on MPS be this far off, so a smaller error is never certain.
SMALLEST_CERTAIN_ERROR = 3e-5
FLOAT32_ROUNDING = 2.0**-24
# Metal's float32 functions may be several ulps off, where half precision is rounded once from float32.
FLOAT32_LEAST_NOISE = 8 * FLOAT32_ROUNDING
SMALLEST_NORMAL = 2.0**-126  # GPUs flush smaller numbers to zero
# One element's noise is known less well than the whole result's, so it is multiplied by a margin.
POINTWISE_MARGIN, ELEMENT_MARGIN = 2, 8
LONG_SUM_MARGIN = 32  # that of 65,536 terms
# The noise is measured only while a result is outside what is known of it, and at most this often.
MOST_NUDGES = 8
NUDGES_TO_EXPLAIN = 4  # with fewer, an element may have stayed still by chance


def rounding_of(dtype: Any) -> float:
    """Half an ulp, relative to the value. The device has nothing finer than float32."""
    import torch

    return max(float(torch.finfo(dtype).eps) / 2, FLOAT32_ROUNDING)


def in_float64(tensor: Any) -> Any:
    import torch

    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def finite_or_zero(tensor: Any) -> Any:
    return tensor.nan_to_num(0.0, 0.0, 0.0)


def position_in(tensor: Any, flat_index: int) -> tuple[int, ...]:
    position = []
    for size in reversed(tensor.shape):
        flat_index, index = divmod(flat_index, size)
        position.append(index)
    return tuple(reversed(position))


def shown_number(value: Any) -> str:
    return str(value) if isinstance(value, int) else f"{value:.8g}"


def distance_from(actual: Any, truth: Any, largest: float) -> Any:
    """Each element's error, in float64. Overflow counts as the dtype's `largest` number; other NaN or inf as inf."""
    distance = (actual - truth).abs()
    if not actual.is_complex():
        overflowed = actual.isinf() & truth.isfinite()
        distance = distance.where(~overflowed, (largest - actual.sign() * truth).clamp(min=0))
    distance = distance.nan_to_num(math.inf, math.inf)
    return distance.masked_fill(equal_elements(actual, truth), 0)


def typical_move(largest_moves: list[float]) -> float:
    """Their root mean square. Nudges that were not made count as 0, so stopping early excuses nothing more."""
    return math.hypot(*largest_moves) / math.sqrt(MOST_NUDGES)


@dataclass
class Margins:
    """What an output's noise is taken to be, beyond what is measured."""

    rounding: float
    """The least noise, relative to the result."""
    on_moves: float = 1
    """Multiplies what the nudges show."""
    on_certainty: float = 1
    """Multiplies what counts as far outside."""


def margins_of(call: OpCall, dtype: Any, results: int) -> Margins:
    """A long sum gains noise when it is added up term by term, which is a healthy order too.

    Half precision is summed in float32, so it gains none. Where a device may keep its totals in half precision, or a
    sum is longer than any that a GPU leaves unsplit, that order only keeps an error from being certain.
    """
    term_by_term = max(1.0, math.sqrt(longest_sum(call, results)) / 8)
    if rounding_of(dtype) > FLOAT32_ROUNDING:
        doubt = max(1.0, term_by_term / 2) if keeps_running_totals(call) else 1.0
        return Margins(rounding_of(dtype), on_certainty=doubt)
    allowed = min(term_by_term, LONG_SUM_MARGIN)
    rounding = max(FLOAT32_LEAST_NOISE * float32_steps(call), FLOAT32_ROUNDING * allowed)
    return Margins(rounding, allowed, term_by_term / allowed)


@dataclass
class Excess:
    """The element that is farthest outside its noise."""

    times_noise: float
    relative_error: float
    is_certain: bool = False
    example: str = ""

    def outcome(self, reference: str) -> OpOutcome:
        """`reference` names what the result was held against."""
        relative = self.relative_error if math.isfinite(self.relative_error) else None
        if self.times_noise <= ALLOWANCE:
            return OpOutcome(relative_error=relative, times_noise=self.times_noise)
        if relative is None or not math.isfinite(self.times_noise):
            return OpOutcome(mistake=OpMistake(f"{self.example} {reference}"))
        size = f"it is off by {relative:.2g} of the result's size, {self.times_noise:.3g} times its rounding noise"
        mistake = OpMistake(f"{self.example} {reference}; {size}", "value", relative, self.times_noise, self.is_certain)
        return OpOutcome(relative_error=relative, mistake=mistake)


class OutputNoise:
    """One floating output of a call beside its float64 result, and what is known so far of its noise."""

    def __init__(self, call: OpCall, actual: Any, by_cpu: Any, truth: Any) -> None:
        import torch

        self._call, self._actual = call, in_float64(actual)
        self._truth = truth = in_float64(truth)
        coarsest = max([actual] if by_cpu is None else [actual, by_cpu], key=lambda result: rounding_of(result.dtype))
        limits = torch.finfo(coarsest.dtype)
        self._underflow = max(limits.tiny * limits.eps, SMALLEST_NORMAL)
        self._margins = margins_of(call, coarsest.dtype, actual.numel())
        self._in_range = truth.abs() <= limits.max
        self._sizes = truth.abs().masked_fill(~self._in_range, 0)
        self._distance = distance_from(self._actual, truth, limits.max)
        self._least_noise = max(self._margins.rounding * float(self._sizes.max()), self._underflow)
        self._moves = self._cpu_errors = torch.zeros_like(self._sizes)
        if by_cpu is not None:
            self._allow_for_the_cpu(in_float64(by_cpu))
        if actual.is_complex() or self._passes_on_non_finite_values():
            self._distance.masked_fill_(~self._actual.isfinite() & ~self._in_range, 0)
        self._largest_moves: list[float] = []

    def _allow_for_the_cpu(self, by_cpu: Any) -> None:
        """What the CPU gives is right too, and so is failing to stay finite where only its dtype does not."""
        self._cpu_errors = self._measurable(by_cpu)
        overflows_too = self._truth.isfinite() & ~by_cpu.isfinite() & ~self._actual.isfinite()
        stays_finite_too = ~self._truth.isfinite() & by_cpu.isfinite() & self._actual.isfinite()
        self._distance.masked_fill_(equal_elements(self._actual, by_cpu) | overflows_too | stays_finite_too, 0)

    def _passes_on_non_finite_values(self) -> bool:
        """Whether a sum over an inf gives inf or NaN depends on the formula."""
        if is_pointwise(self._call) or not bool(self._distance.isinf().any()):
            return False
        return not all(tensor.isfinite().all() for tensor in self._call.tensors if is_inexact(tensor))

    def _measurable(self, other: Any) -> Any:
        return finite_or_zero((other - self._truth).abs()).masked_fill_(~self._in_range, 0)

    def add_nudged(self, nudged: Any) -> None:
        """Takes the float64 result for inputs that were changed by about half an ulp."""
        if nudged.shape == self._truth.shape:
            moved = self._measurable(in_float64(nudged)).mul_(self._margins.on_moves)
            self._largest_moves.append(float(moved.max()))
            self._moves = self._moves.maximum(moved)

    def _overall_noise(self) -> float:
        return max(self._least_noise, float(self._cpu_errors.max()), typical_move(self._largest_moves))

    def _quietest_noise(self) -> float:
        """What even the smallest element may be off by, since it may be a difference of larger terms.

        Those may be of the typical size, or near 1 as in 1 + erf(x). Or they are such that the CPU is off somewhere
        by more than any nudge explains, as on the diagonal of cdist(x, x).
        """
        is_nonzero = self._sizes > 0
        known = self._moves.maximum(self._sizes * self._margins.rounding)
        typical = float(known.maximum(self._cpu_errors)[is_nonzero].median())
        near_one = FLOAT32_LEAST_NOISE * min(float(self._sizes.max()), 1.0)
        unexplained = 0.0
        if len(self._largest_moves) >= NUDGES_TO_EXPLAIN:
            unexplained = float(self._cpu_errors.masked_fill(self._cpu_errors <= ELEMENT_MARGIN * known, 0).max())
        return max(typical, near_one, unexplained, self._underflow)

    def _noise(self) -> Any:
        """Each element's noise: that of the whole result, or less for an element that is much quieter."""
        own = self._moves.maximum(self._cpu_errors)
        if is_stepped(self._call):
            return own.clamp_(min=self._least_noise)
        if works_on_whole_matrices(self._call) or not self._sizes.any():
            return own.fill_(self._overall_noise())
        own = own.maximum(self._sizes * self._margins.rounding).clamp_(min=self._quietest_noise())
        margin = POINTWISE_MARGIN if is_pointwise(self._call) else ELEMENT_MARGIN
        return own.mul_(margin).clamp_(max=self._overall_noise())

    def _is_beyond_doubt(self, ratios: Any) -> bool:
        """Where elements share intermediate results, one that is wrong by its own noise alone must be so by far."""
        far = FAR_OUTSIDE * self._margins.on_certainty
        is_far = (ratios > far) & (self._distance > SMALLEST_CERTAIN_ERROR * self._sizes)
        if not is_pointwise(self._call) and not is_stepped(self._call):
            is_far &= (self._distance > far * self._overall_noise()) | (ratios > far * FAR_OUTSIDE)
        return bool(is_far.any())

    def excess(self) -> Excess:
        ratios = self._distance / self._noise()
        at = position_in(ratios, int(ratios.argmax()))
        largest_error = float(self._distance.max())
        relative_error = largest_error / (float(self._sizes.max()) or largest_error or 1.0)
        if largest_error == math.inf:
            relative_error = math.inf
        if ratios[at] <= ALLOWANCE:
            return Excess(float(ratios[at]), relative_error)
        count = f"{int((ratios > ALLOWANCE).sum())} of {ratios.numel()} values differ"
        gave, wanted = shown_number(self._actual[at].item()), shown_number(self._truth[at].item())
        example = f"{count}; at {list(at)} it gave {gave}, against {wanted}"
        return Excess(float(ratios[at]), relative_error, self._is_beyond_doubt(ratios), example)


def compare_exactly(
    actual: Any, right_answers: list[Any], slack: float = 0, reference: str = "on the CPU"
) -> OpOutcome:
    """Each element must equal that of one of the answers: `x > 0.1` in float64 is as right as in the dtype of x."""
    import torch

    expected = right_answers[0]
    wrong = torch.ones(actual.shape, dtype=torch.bool, device="cpu")
    largest_error = size = 0.0
    for still_wrong, ours, *answers in pieces(wrong, actual, *right_answers):
        for answer in answers:
            answer = answer.to(ours.dtype)
            still_wrong &= ~equal_elements(ours, answer)
            if slack or is_inexact(ours):
                still_wrong &= ~((in_float64(ours) - in_float64(answer)).abs() <= max(slack, SMALLEST_NORMAL))
        errors = distance_from(in_float64(ours), in_float64(answers[0]), math.inf).masked_fill(~still_wrong, 0)
        largest_error = max(largest_error, float(errors.max()))
        size = max(size, float(finite_or_zero(in_float64(answers[0]).abs()).max()))
    if not wrong.any():
        return OpOutcome()
    at = position_in(wrong, int(wrong.view(torch.uint8).argmax()))
    gave, wanted = shown_number(actual[at].item()), shown_number(expected[at].item())
    count = f"{int(wrong.count_nonzero())} of {wrong.numel()} values differ"
    error = f"{count}; at {list(at)} it gave {gave}, against {wanted} {reference}"
    if not 0 < largest_error < math.inf:
        return OpOutcome(mistake=OpMistake(error))
    relative = largest_error / (size or largest_error)
    error = f"{error}; it is off by {relative:.2g} of the result's size, where no rounding is involved"
    return OpOutcome(relative_error=relative, mistake=OpMistake(error, relative_error=relative))
