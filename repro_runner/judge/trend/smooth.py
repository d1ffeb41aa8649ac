"""Reading a curve that hardly ever falls. Chance plays no part in it, so its shape decides."""

from __future__ import annotations

from repro_runner.judge.trend.scale import LATE, WARM_UP, Kind, Reading, Scale
from repro_runner.judge.trend.stretch import Slope, Stretch

ENOUGH_STEPS = 3.5  # an allocator that settles takes up to three more heaps; a fourth is a pattern
MANY_STEPS = 8  # growth this fine-grained never pauses for a third of a run, unless it has ended
LEVEL_SINCE = 2 / 3
SHORT_PAUSE = 1 / 6  # so that a level last third is at least twice as long as any earlier pause
SLOWING = 0.85  # a square root keeps 0.84 of its rate from the third quarter to the fourth
STALLED = 0.5  # the last tenth of a run grew by under this share of its due
TILT = 1.3  # the line through a staircase of four steps is tilted enough to widen its band by this much
CROOKED = 0.02  # of the growth: a bend this small moves the rate by about as much
# Free heap absorbs the first megabytes of a leak, so the straight part of a curve can start late.
STARTS = (WARM_UP, 0.25, LATE, 0.6, 0.7, 0.8, 0.9)


def read_smooth(curve: Stretch, scale: Scale) -> Reading:
    late = curve.since(LATE)
    if late.growth <= scale.negligible:
        return _reading("flat", late)
    if _has_levelled_off(curve, scale):
        return _reading("flat", curve.since(LEVEL_SINCE))
    if _is_slowing(late):
        return _reading("flat" if late.growth < scale.convincing and _is_fine(curve) else "unsure", late)
    straight = next((stretch for stretch in map(curve.since, STARTS) if _is_straight(stretch)), late)
    recurs = late.growth > 1.5 * late.step and straight.growth >= ENOUGH_STEPS * straight.step
    # A level end is straight too, as when a cache has only just filled.
    goes_on = straight.growth / straight.span >= STALLED * late.growth / late.span
    return _reading("leak" if recurs and goes_on and late.growth >= scale.convincing else "unsure", straight)


def _reading(kind: Kind, stretch: Stretch) -> Reading:
    # The scatter of the blocks shows neither where a step or tooth was cut nor the bend that passed for straight.
    slope = stretch.slope()
    margin = max(slope.margin, max(stretch.step, stretch.swing) / stretch.span, CROOKED * abs(slope.rate))
    return Reading(kind, stretch, Slope(slope.rate, margin))


def _is_fine(curve: Stretch) -> bool:
    """Whether the growth came in many small rises, so that a long pause is not just the wait for the next step."""
    warm = curve.since(WARM_UP)
    return warm.growth >= MANY_STEPS * curve.since(LATE).step and warm.longest_pause <= SHORT_PAUSE * curve.span


def _has_levelled_off(curve: Stretch, scale: Scale) -> bool:
    return curve.since(LEVEL_SINCE).growth <= scale.negligible and _is_fine(curve)


def _is_slowing(late: Stretch) -> bool:
    earlier, later = late.growth_by_part(2)
    last_fifth = late.growth_by_part(5)[-1]
    return bool(later + late.grain < SLOWING * earlier or last_fifth + late.grain < STALLED * late.growth / 5)


def _is_straight(stretch: Stretch) -> bool:
    return stretch.bow <= TILT * stretch.grain + CROOKED * stretch.growth
