"""The cheaper check: a reference in the result's own dtype, read in pieces, with one noise for the whole result."""

from __future__ import annotations

from typing import Any

from repro_runner.probe.op_check.allowance import (
    FAR_OUTSIDE,
    SMALLEST_CERTAIN_ERROR,
    SMALLEST_NORMAL,
    Excess,
    Margins,
    distance_from,
    finite_or_zero,
    in_float64,
    shown_number,
    typical_move,
)
from repro_runner.probe.op_check.comparison import pieces

BOTH_SIDES = 2  # the reference is as noisy as the result


def nudged_copy(tensor: Any, amount: float, generator: Any, inwards: bool = False) -> Any:
    """A copy with each element moved by about `amount` of its size. `inwards` keeps it within a range like [0, 1]."""
    import torch

    copy = tensor.clone()
    for (piece,) in pieces(copy):
        steps = torch.randn(piece.shape, generator=generator, dtype=torch.float32, device="cpu").double().mul_(amount)
        if inwards:
            steps = -steps.abs()
        piece.copy_(in_float64(piece) * steps.add_(1))
    return copy


class SameDtypeNoise:
    """One floating output beside a reference that is rounded as much as it is. It keeps no copy of the output."""

    def __init__(self, actual: Any, expected: Any, margins: Margins) -> None:
        import torch

        self._expected, self._margins = expected, margins
        self._error = self._size = 0.0
        self._example = ""
        self._largest_moves: list[float] = []
        limits = torch.finfo(actual.dtype)
        self._underflow = max(limits.tiny * limits.eps, SMALLEST_NORMAL)
        for ours, theirs in pieces(actual, expected):
            ours, theirs = in_float64(ours).flatten(), in_float64(theirs).flatten()
            # Either side may be the one that overflows.
            errors = distance_from(ours, theirs, limits.max).minimum(distance_from(theirs, ours, limits.max))
            error, at = errors.max(0)
            self._size = max(self._size, float(finite_or_zero(theirs.abs()).max()))
            if error > self._error:
                self._error = float(error)
                self._example = f"it gave {shown_number(ours[at].item())}, against {shown_number(theirs[at].item())}"

    def add_nudged(self, nudged: Any) -> None:
        if nudged.shape == self._expected.shape:
            moves = (in_float64(one) - in_float64(other) for one, other in pieces(nudged, self._expected))
            self._largest_moves.append(max(float(finite_or_zero(move.abs()).max()) for move in moves))

    def excess(self) -> Excess:
        moved = self._margins.on_moves * typical_move(self._largest_moves)
        noise = BOTH_SIDES * max(self._margins.rounding * self._size, self._underflow, moved)
        relative = self._error / (self._size or self._error or 1.0)
        is_far = self._error > FAR_OUTSIDE * self._margins.on_certainty * noise
        is_certain = is_far and relative > SMALLEST_CERTAIN_ERROR
        return Excess(self._error / noise, relative, is_certain, self._example)
