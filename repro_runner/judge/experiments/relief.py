"""What a reporter can do about a leak today: the first wait that keeps their own program level."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.leak.examiner import PAST_WARM_UP, PLAIN_GROWTH
from repro_runner.judge.symptoms.leak.observation import Effort, Observation
from repro_runner.records.base import Relief
from repro_runner.records.evidence import Memory

# Shares of the leak's rate. Tensors that get larger with their shapes may creep by the first.
CREEP, HIGHEST_BOUND = 0.01, 0.1


def relief_among(waits: Sequence[Relief], launcher: Launcher, memory: Memory) -> Relief:
    """Runs the program with each wait in turn, for as many iterations as it took to leak plainly."""
    for wait in waits:
        effort = Effort(_length_to_leak(memory), launcher.context.job.limits.seconds, relief=(wait,))
        relieved = replace(launcher, probe=None, label=f"{launcher.label}, with {wait}")
        if is_level(effort.run(relieved, "trying a relief"), memory):
            return wait
    return "none"


def _length_to_leak(memory: Memory) -> int:
    if memory.curve is None or memory.counter is None:
        return memory.iterations
    values = memory.curve.counters[memory.counter]
    for iteration, value in zip(memory.curve.iterations, values):
        if iteration >= PAST_WARM_UP[memory.counter] and value - values[1] >= PLAIN_GROWTH:
            return iteration
    return memory.iterations


def is_level(seen: Observation, leak: Memory) -> bool:
    """Says whether each loop that leaked has run again, the leading one at least half as far, and none grew."""
    rate, lines = leak.bytes_per_iteration or 0, leak.leaking_lines
    loops = [loop for loop in seen.loops if loop.curve.began.line in lines]
    if seen.hit_memory_error or not lines or {loop.curve.began.line for loop in loops} != set(lines):
        return False
    if not any(loop.curve.began.line == lines[0] and 2 * loop.curve.count >= seen.effort.iterations for loop in loops):
        return False
    if any(loop.rate > CREEP * rate for loop in seen.leaking):
        return False
    return all(trend.interval[1] < HIGHEST_BOUND * rate for loop in loops for trend in loop.trends.values())
