"""How much memory one call leaves behind, in a loop of its own."""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass
from typing import Any, Callable

from repro_runner.probe.counters import COUNTER_NAMES, counters_reader

WARM_UP_CALLS = 3
BLOCKS, LEVEL_BLOCKS = 5, 2  # a leak grows in four blocks of five; a cache or a new heap does so in one
LONGEST_BLOCK = 2000  # calls
# Growth that stands out of each counter's own steps: none, half the smallest heap, and what malloc keeps spare.
TELLING_GROWTH = {"allocated": 2**16, "driver": 2**22, "process": 2**22}


class CallRunner:
    """Runs a call's source. With `tolerates_errors` the call may raise, as it did in the program."""

    def __init__(self, set_up: list[str], expression: str, device: str, tolerates_errors: bool = False) -> None:
        import torch

        self._set_up = compile("\n".join(set_up), "<set-up>", "exec")
        self._call = compile(expression, "<call>", "eval")
        self._names: dict[str, Any] = {"torch": torch, "device": device}
        self._tolerates_errors = tolerates_errors

    def set_up(self) -> None:
        exec(self._set_up, self._names)

    def call(self) -> Any:
        try:
            return eval(self._call, self._names)
        except Exception:
            if not self._tolerates_errors:
                raise
            return None

    def call_on_new_inputs(self) -> None:
        self.set_up()
        self.call()


@dataclass
class CallGrowth:
    bytes_per_call: float
    is_telling: bool
    """The loop was long enough to show the least rate that was asked about."""


class GrowthMeter:
    """Like the leak probe, it neither synchronizes nor frees anything, since either may hide a leak."""

    def __init__(self, device: str, counter: str) -> None:
        self._read_all, self._position = counters_reader(device), COUNTER_NAMES.index(counter)
        self._telling_growth = TELLING_GROWTH[counter]

    def _read(self) -> int:
        return self._read_all()[self._position]

    def measure(self, runner: CallRunner, expected_rate: float, seconds: float, on_new_inputs: bool) -> CallGrowth:
        """With `on_new_inputs`, what making the inputs leaks by itself is taken off."""
        runner.set_up()
        if not on_new_inputs:
            return self._growth(runner.call, expected_rate, seconds)
        growth = self._growth(runner.call_on_new_inputs, expected_rate, seconds)
        if growth.bytes_per_call:
            growth.bytes_per_call -= self._growth(runner.set_up, expected_rate, seconds).bytes_per_call
        return growth

    def _growth(self, run: Callable[[], object], expected_rate: float, seconds: float) -> CallGrowth:
        for _ in range(WARM_UP_CALLS):
            run()
        length = min(max(round(2 * self._telling_growth / max(expected_rate, 1)), 2), LONGEST_BLOCK)
        rates, calls = [], 0
        for _ in range(BLOCKS):
            grown, count = self._block(run, length, seconds / BLOCKS)
            rates.append(grown / count)
            calls += count
            if sum(rate <= 0 for rate in rates) >= LEVEL_BLOCKS:
                return CallGrowth(0, calls * expected_rate >= self._telling_growth / 4)
        return CallGrowth(statistics.median(rates), True)

    def _block(self, run: Callable[[], object], length: int, seconds: float) -> tuple[int, int]:
        """It ends early once it has grown enough, which bounds the memory that a fast leak takes."""
        before, deadline = self._read(), time.monotonic() + seconds
        for count in range(1, length + 1):
            run()
            has_enough = self._read() - before >= 2 * self._telling_growth or time.monotonic() > deadline
            if has_enough and count > 1:
                break
        return self._read() - before, count
