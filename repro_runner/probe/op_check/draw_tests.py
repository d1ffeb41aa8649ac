"""Statistical tests of the device's draws against as many of the CPU's. Each takes one row for each call."""

from __future__ import annotations

import math
from typing import Any

# A call meets fewer than 200 tests, so a healthy one is called wrong less than once in a billion times.
LEVEL_OF_A_TEST = 5e-12
TAIL_SHARES = (0.0005, 0.003, 0.02, 0.07, 0.16, 0.3, 0.5)


def is_significantly_more(count: float, other: float) -> bool:
    """Whether one of two counts with the same expectation is too far ahead, by Chernoff's bound for a fair coin."""
    if count <= other:
        return False
    total = count + other
    evidence = sum(part * math.log(2 * part / total) for part in (count, other) if part > 0)
    return evidence > -math.log(LEVEL_OF_A_TEST)


def distribution_mistake(ours: Any, theirs: Any, resolution: float) -> str | None:
    """Counts each side's values beyond several quantiles. Moving them by `resolution` must not explain the gap."""
    import torch

    ours, theirs = ours.flatten(), theirs.flatten()
    for sign, side in ((1, "below"), (-1, "above")):
        device, cpu = (sign * ours).sort().values, (sign * theirs).sort().values
        places = [int(share * (len(cpu) - 1)) for share in TAIL_SHARES]
        limits = torch.cat([cpu[places], device[places]])
        slack = resolution * (limits.abs() + float(cpu.abs().mean()))

        def counts(values: Any, limits: Any) -> list[int]:
            return list(torch.searchsorted(values, limits, right=True).tolist())

        rows = zip(
            counts(device, limits), counts(cpu, limits + slack), counts(cpu, limits), counts(device, limits + slack)
        )
        for limit, (ours_within, theirs_near, theirs_within, ours_near) in zip(limits.tolist(), rows):
            if is_significantly_more(ours_within, theirs_near) or is_significantly_more(theirs_within, ours_near):
                shares = f"{ours_within / len(device):.2%} of {len(device)} values"
                return (
                    f"{shares} are at or {side} {sign * limit:.4g}, against {theirs_within / len(cpu):.2%} on the CPU"
                )
    return None


def equal_pairs(rows: Any, lag: int) -> tuple[int, int]:
    """Of disjoint pairs of values that lie `lag` apart in a row: how many are equal, and how many there are."""
    blocks = rows.shape[1] // (2 * lag)
    pairs = rows[:, : blocks * 2 * lag].reshape(len(rows), blocks, 2, lag)
    return int((pairs[:, :, 0] == pairs[:, :, 1]).sum()), len(rows) * blocks * lag


def repeats_at(ours: Any, theirs: Any, lag: int, resolution: float) -> str | None:
    """A device may draw on a coarser grid than the CPU, so a share of `resolution` of its pairs is not counted."""
    (equal, pairs), (equal_on_cpu, _) = equal_pairs(ours, lag), equal_pairs(theirs, lag)
    if is_significantly_more(equal - 4 * resolution * pairs, equal_on_cpu):
        return f"{equal} of {pairs} pairs are equal, against {equal_on_cpu} on the CPU"
    return None


def repeats_mistake(ours: Any, theirs: Any, shape: Any, resolution: float) -> str | None:
    """Looks for values that come again in the next call, along a dimension, or after a power of two."""
    length = ours.shape[1]
    repeats = repeats_at(ours.reshape(1, -1), theirs.reshape(1, -1), length, resolution)
    if repeats:
        return f"one call after another gives the same values: {repeats}"
    lags = {math.prod(shape[start:]) for start in range(len(shape))} | {2**power for power in range(16)}
    for lag in sorted(lag for lag in lags if 2 * lag <= length):
        repeats = repeats_at(ours, theirs, lag, resolution)
        if repeats:
            return f"values repeat at a distance of {lag}: {repeats}"
    return None


def meet_too_rarely(count: int, theirs: Any, resolution: float) -> bool:
    """Whether `count` equal values are beyond chance, to judge by how often two of the CPU's are equal."""
    counts = theirs.unique(return_counts=True)[1].double()
    pairs = theirs.numel() * (theirs.numel() - 1)
    chance_of_a_pair = (float((counts * (counts - 1)).sum()) + 2) / pairs + resolution
    return bool(chance_of_a_pair < 0.01 and chance_of_a_pair ** (count - 1) < LEVEL_OF_A_TEST)
