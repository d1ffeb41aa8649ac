"""A race or uninitialised memory makes an op wrong only now and then, so a call that was right is made again."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any, Callable

from repro_runner.probe.backends import running_backend
from repro_runner.probe.op_check.comparison import copy_to_cpu, is_identical
from repro_runner.probe.op_check.operands import OpCall, is_tensor
from repro_runner.probe.op_check.outcomes import OpMistake, OpOutcome

# A fault in one call of 20 then passes a trial one time in 12, and the three trials of a fix one time in 1,800.
REPEATS_OF_AN_OP = 48
SECONDS_FOR_AN_OP = 0.05  # so that a program with 40 different ops takes at most two seconds longer


def is_the_same(call: OpCall, result: Any, other: Any) -> bool:
    with suppress(Exception):  # a dtype that cannot be compared is left to the op check
        pairs = zip(call.outputs(result), call.outputs(other))
        return all(is_identical(copy_to_cpu(ours), copy_to_cpu(theirs)) for ours, theirs in pairs if is_tensor(ours))
    return False


class Repeats:
    """Each op has its own allowance of repeats and of time, so a program's last op gets as many as its first."""

    def __init__(self, run_on_device: Callable[[OpCall], Any], clock: Callable[[], float] = time.monotonic) -> None:
        self._run_on_device, self._now = run_on_device, clock
        self._repeats: dict[object, int] = defaultdict(int)
        self._seconds: dict[object, float] = defaultdict(float)

    def mistake(self, call: OpCall, right_result: Any, judge: Callable[[Any], OpOutcome]) -> OpMistake | None:
        """The first certain mistake among the repeats. Only one that differs from the right result is judged.

        A repeat's error reaches the program, since an error that has only become rare is not fixed.
        """
        is_harmless_to_repeat = call.schema.name.startswith("aten::") and not call.written and not call.is_view
        while is_harmless_to_repeat and self._has_allowance(call):
            began = self._now()
            try:
                result = self._run_on_device(call)
            except RuntimeError as error:
                if re.search(running_backend().out_of_memory, str(error)):
                    return None  # no room for a second result, which the program never asked for
                raise
            mistake = None if is_the_same(call, result, right_result) else judge(result).mistake
            self._repeats[call.op] += 1
            self._seconds[call.op] += self._now() - began
            if mistake and mistake.certain:
                return replace(mistake, error=f"it was right once, but when the call was repeated: {mistake.error}")
        return None

    def _has_allowance(self, call: OpCall) -> bool:
        return self._repeats[call.op] < REPEATS_OF_AN_OP and self._seconds[call.op] < SECONDS_FOR_AN_OP
