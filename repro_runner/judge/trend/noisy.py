"""Reading a curve that keeps rising and falling. A leak lifts its troughs and its peaks alike."""

from __future__ import annotations

from repro_runner.judge.trend.scale import LATE, WARM_UP, Reading, Scale
from repro_runner.judge.trend.stretch import Slope, Stretch

SETTLED = 0.25  # noise needs more of the run than its last half, at the risk of some warm-up
CERTAIN = 2.5  # margins above zero: Student's t of 7 on four degrees of freedom, one chance in a thousand
LIFTED = 0.15  # of the swing: troughs and peaks of level noise seldom both rise by this much
ESCAPED = 0.5  # of the swing: level noise does not beat its own record by this much
TOOTH_TILT = 0.15  # of the swing: teeth as long as a block tilt the line this much, and leave no scatter to show it
FILLED = 0.2  # of the growth after warm-up: a cache is full if the late half moves by less
KEPT_UP = 0.6  # the late rate over the whole rate; a filling cache falls below it, and noise seldom pushes a leak there


def read_noisy(curve: Stretch, scale: Scale) -> Reading:
    settled, late = curve.since(SETTLED), curve.since(LATE)
    whole, recent = _sharpest_slope(settled), _sharpest_slope(late)
    # Sampling a sawtooth misses its tips by up to one move, and that error can drift like a trend.
    blur = late.typical_move
    if (
        whole.rate > CERTAIN * whole.margin
        and recent.rate > max(recent.margin, KEPT_UP * whole.rate)
        and recent.rate * late.span >= scale.convincing + blur
        and _lift(settled, parts=3) > whole.rate * settled.span / 3 / 4  # each third rose by a quarter of its due
    ):
        tilt = min(TOOTH_TILT * settled.swing / settled.span, whole.rate / CERTAIN)
        margin = max(whole.margin, tilt)
        return Reading("leak", settled, Slope(whole.rate, margin))
    creeps = recent.rate > recent.margin and recent.rate * late.span > scale.negligible
    is_lifted = _lift(settled, parts=2) > scale.negligible / 2 + LIFTED * settled.swing
    late_rise, filled = abs(recent.rate) * late.span, curve.since(WARM_UP).growth
    has_filled = max(late_rise, late.swing) < FILLED * filled and late_rise < scale.convincing
    escapes = _new_high(late) > scale.negligible + ESCAPED * settled.swing
    might_grow = escapes or ((creeps or is_lifted) and not has_filled)
    return Reading("unsure" if might_grow else "flat", late, recent)


def _sharpest_slope(stretch: Stretch) -> Slope:
    """The mean is the steadier under jitter, and the floor under a sawtooth or spikes."""
    mean, floor = stretch.slope(), stretch.slope_of_floor()
    # The floor must win clearly: always taking the narrower of two intervals would make it too narrow.
    return floor if floor.margin < mean.margin / 3 else mean


def _lift(stretch: Stretch, parts: int) -> float:
    """The least that both the lowest and the highest sample rose from one part to the next."""
    blocks = [block.values for block in stretch.blocks(parts)]
    return float(min(min(b.min() - a.min(), b.max() - a.max()) for a, b in zip(blocks, blocks[1:])))


def _new_high(late: Stretch) -> float:
    earlier, later = late.blocks(2)
    return float(later.values.max() - earlier.values.max())
