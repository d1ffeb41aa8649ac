"""How much memory one call leaves behind, in a loop of its own."""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass
from typing import Any, Callable

from repro_runner.probe.calls.source import reads_the_step
from repro_runner.probe.counters import COUNTER_NAMES, counters_reader

WARM_UP_CALLS = 3
BLOCKS, LEVEL_BLOCKS = 5, 2  # a leak grows in four blocks of five; a cache or a new heap does so in one
LONGEST_BLOCK, LONGEST_BLOCK_OF_STEPS = 2000, 100  # calls; each new shape is larger than the last
MET_AGAIN = 0.75  # of a block's growth may come back with the same shapes or scalars, if some of it is a cache
# Growth that stands out of each counter's own steps: none, half the smallest heap, and what malloc keeps spare.
TELLING_GROWTH = {"allocated": 2**16, "driver": 2**22, "process": 2**22}
MOST_GROWTH = 2**27  # of any counter in one block, since the call may leak far more on another than the measured one
# malloc takes fresh pages for a large tensor many times before it reuses them, which looks like a leak of that size.
CALLS_PAST_MALLOC, GROWTH_PAST_MALLOC = 120, 2**29

# How far each family of stepped calls has gone. A cache lasts as long as the process, so no experiment may go back.
_reached: dict[str, int] = {}


class CallRunner:
    """Runs a call's source as the program did: with `tolerates_errors` it may raise, and `wait` follows each call.

    A call whose shapes or scalars change has `steps`, which is what `range_of_steps` gives.
    """

    def __init__(
        self,
        set_up: list[str],
        expression: str,
        device: str,
        steps: dict[str, Any] | None = None,
        tolerates_errors: bool = False,
        wait: str | None = None,
    ) -> None:
        import torch

        self.steps = steps
        self._set_up = compile("\n".join(set_up), "<set-up>", "exec")
        self._set_up_of_a_step = compile("\n".join(filter(reads_the_step, set_up)), "<set-up>", "exec")
        self._call = compile(expression, "<call>", "eval")
        self._wait = compile(wait or "", "<wait>", "exec")
        self._names: dict[str, Any] = {"torch": torch, "device": device, "step": 1}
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

    def set_up_step(self, step: int) -> None:
        self._names["step"] = step
        exec(self._set_up_of_a_step, self._names)

    def call_at_step(self, step: int) -> None:
        self.set_up_step(step)
        self.call_and_wait()


@dataclass
class CallGrowth:
    bytes_per_call: float
    is_telling: bool
    """The loop was long enough to show the least rate that was asked about."""
    calls: int


class GrowthMeter:
    """Measures a call's leak. It adds no wait to the program's own and frees nothing, since either may hide a leak."""

    def __init__(self, device: str, counter: str) -> None:
        self._read_all, self._position = counters_reader(device), COUNTER_NAMES.index(counter)
        self._telling_growth = TELLING_GROWTH[counter]
        self._least_calls = CALLS_PAST_MALLOC if counter == "process" else 0

    def measure(self, runner: CallRunner, expected_rate: float, seconds: float, on_new_inputs: bool) -> CallGrowth:
        """With `on_new_inputs`, what making the inputs leaks by itself is taken off."""
        runner.set_up()
        if runner.steps:
            return self._growth_of_a_cache(runner, expected_rate, seconds, **runner.steps)
        if not on_new_inputs:
            return self._growth(runner.call_and_wait, expected_rate, seconds)
        growth = self._growth(runner.call_on_new_inputs, expected_rate, seconds)
        if growth.bytes_per_call:
            growth.bytes_per_call -= self._growth(runner.set_up_and_wait, expected_rate, seconds).bytes_per_call
        return growth

    def _growth(self, run: Callable[[], object], expected_rate: float, seconds: float) -> CallGrowth:
        for _ in range(WARM_UP_CALLS):
            run()
        length = self._length(expected_rate, LONGEST_BLOCK)
        calls, deadline = 0, time.monotonic() + 3 * seconds
        while True:
            growth = self._in_blocks(lambda: self._block(run, length, seconds / BLOCKS), expected_rate)
            calls += growth.calls
            is_past_malloc = calls >= self._least_calls or calls * growth.bytes_per_call > GROWTH_PAST_MALLOC
            if not growth.bytes_per_call or is_past_malloc or time.monotonic() > deadline:
                return growth

    def _growth_of_a_cache(
        self, runner: CallRunner, expected_rate: float, seconds: float, family: str, offset: int, last: int
    ) -> CallGrowth:
        """Measures what each new step adds, beyond what it adds when it comes again."""
        length = self._length(expected_rate, min(LONGEST_BLOCK_OF_STEPS, last // (4 * BLOCKS)))

        def over(steps: range, run: Callable[[int], None]) -> tuple[int, int]:
            left = iter(steps)
            return self._block(lambda: run(next(left)), len(steps), seconds / BLOCKS)

        is_all_cached = False  # once old steps have added nothing, later blocks need not repeat theirs

        def block() -> tuple[float, int]:
            nonlocal is_all_cached
            first = max(_reached.get(family, 0) - offset, 0) + 1
            if first + length > last:
                raise MemoryError("its tensors cannot grow any further")
            # Making the inputs may fill a cache of its own, and larger tensors take more memory. Both come first.
            _, count = over(range(first, first + length), runner.set_up_step)
            runner.call_at_step(first + count)
            _reached[family] = offset + first + count
            steps = range(first + count - 1, first - 1, -1)
            grown, count = over(steps, runner.call_at_step)
            if grown <= 0 or is_all_cached:
                return max(grown, 0), count
            again, count_again = over(steps[:count], runner.call_at_step)
            is_all_cached = again <= 0
            lasting = max(again, 0) * count / count_again
            return (grown - lasting if lasting < MET_AGAIN * grown else 0), count

        return self._in_blocks(block, expected_rate)

    def _length(self, expected_rate: float, longest: int) -> int:
        return max(min(round(2 * self._telling_growth / max(expected_rate, 1)), longest), 2)

    def _in_blocks(self, block: Callable[[], tuple[float, int]], expected_rate: float) -> CallGrowth:
        rates, calls = [], 0
        for _ in range(BLOCKS):
            grown, count = block()
            rates.append(grown / count)
            calls += count
            if sum(rate <= 0 for rate in rates) >= LEVEL_BLOCKS:
                return CallGrowth(0, calls * expected_rate >= self._telling_growth / 4, calls)
            if sum(rate > 0 for rate in rates) > BLOCKS - LEVEL_BLOCKS:
                break  # the last block could not change the answer
        return CallGrowth(statistics.median(rates), True, calls)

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
