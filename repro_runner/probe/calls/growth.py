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
MOST_GROWTH = 2**27  # of any counter in one block, since the call may leak far more on another than the measured one


class CallRunner:
    """Runs a call's source as the program did: with `tolerates_errors` it may raise, and `wait` follows each call."""

    def __init__(
        self, set_up: list[str], expression: str, device: str, tolerates_errors: bool = False, wait: str | None = None
    ) -> None:
        import torch

        self._set_up = compile("\n".join(set_up), "<set-up>", "exec")
        self._call = compile(expression, "<call>", "eval")
        self._wait = compile(wait or "", "<wait>", "exec")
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

    def call_and_wait(self) -> None:
        self.call()
        exec(self._wait, self._names)

    def set_up_and_wait(self) -> None:
        self.set_up()
        exec(self._wait, self._names)

    def call_on_new_inputs(self) -> None:
        self.set_up()
        self.call_and_wait()


@dataclass
class CallGrowth:
    bytes_per_call: float
    is_telling: bool
    """The loop was long enough to show the least rate that was asked about."""


class GrowthMeter:
    """Measures a call's leak. It adds no wait to the program's own and frees nothing, since either may hide a leak."""

    def __init__(self, device: str, counter: str) -> None:
        self._read_all, self._position = counters_reader(device), COUNTER_NAMES.index(counter)
        self._telling_growth = TELLING_GROWTH[counter]

    def measure(self, runner: CallRunner, expected_rate: float, seconds: float, on_new_inputs: bool) -> CallGrowth:
        """With `on_new_inputs`, what making the inputs leaks by itself is taken off."""
        runner.set_up()
        if not on_new_inputs:
            return self._growth(runner.call_and_wait, expected_rate, seconds)
        growth = self._growth(runner.call_on_new_inputs, expected_rate, seconds)
        if growth.bytes_per_call:
            growth.bytes_per_call -= self._growth(runner.set_up_and_wait, expected_rate, seconds).bytes_per_call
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
        before, deadline = self._read_all(), time.monotonic() + seconds
        for count in range(1, length + 1):
            run()
            grown = [now - then for now, then in zip(self._read_all(), before)]
            has_enough = grown[self._position] >= 2 * self._telling_growth or max(grown) >= MOST_GROWTH
            if count > 1 and (has_enough or time.monotonic() > deadline):
                break
        return grown[self._position], count
