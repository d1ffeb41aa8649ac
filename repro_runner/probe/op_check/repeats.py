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
from repro_runner.probe.op_check.operands import OpCall, copy_to_device, is_tensor
from repro_runner.probe.op_check.outcomes import OpMistake, OpOutcome

# A fault in one call of 20 then passes a trial one time in 12, and the three trials of a fix one time in 1,800.
REPEATS_OF_AN_OP = 48
SECONDS_FOR_AN_OP = 0.05  # so that a program with 40 different ops takes at most two seconds longer


def are_the_same(outputs: list[Any], others: list[Any]) -> bool:
    with suppress(Exception):  # a dtype that cannot be compared is left to the op check
        pairs = zip(outputs, others)
        return all(is_identical(copy_to_cpu(ours), copy_to_cpu(theirs)) for ours, theirs in pairs if is_tensor(ours))
    return False


def on_clones(call: OpCall, before: OpCall) -> OpCall:
    """Returns the call on new tensors with the values of `before`, so that it writes to nothing of the program's."""
    copies = {id(tensor): copy for tensor, copy in zip(call.tensors, before.tensors)}
    return call.changed(lambda leaf: copy_to_device(copies[id(leaf)], leaf.device) if is_tensor(leaf) else leaf)


class Repeats:
    """Each op has its own allowance of repeats and of time, so a program's last op gets as many as its first."""

    def __init__(self, run_on_device: Callable[[OpCall], Any], clock: Callable[[], float] = time.monotonic) -> None:
        self._run_on_device, self._now = run_on_device, clock
        self._repeats: dict[object, int] = defaultdict(int)
        self._seconds: dict[object, float] = defaultdict(float)

    def mistake(
        self, call: OpCall, before: OpCall, right_result: Any, judge: Callable[[list[Any]], OpOutcome]
    ) -> OpMistake | None:
        """Returns the first certain mistake among the repeats. Only outputs that differ from the right ones are judged.

        `before` holds the call's inputs as they were before it ran. A repeat's error reaches the program, since an
        error that has only become rare is not fixed.
        """
        if not call.schema.name.startswith("aten::") or call.has_tag("inplace_view"):
            return None  # a library's own op may have side effects, and an in-place view computes nothing
        right_outputs = call.outputs(right_result)
        while self._has_allowance(call):
            began = self._now()
            try:
                again = on_clones(call, before) if call.written else call
            except RuntimeError:  # making clones is our own work, so its failure is not the program's
                return None
            try:
                outputs = again.outputs(self._run_on_device(again))
            except RuntimeError as error:
                if re.search(running_backend().out_of_memory, str(error)):
                    return None  # no room for a second result, which the program never asked for
                raise
            mistake = None if are_the_same(outputs, right_outputs) else judge(outputs).mistake
            self._repeats[call.op] += 1
            self._seconds[call.op] += self._now() - began
            if mistake and mistake.certain:
                return replace(mistake, error=f"it was right once, but when the call was repeated: {mistake.error}")
        return None

    def _has_allowance(self, call: OpCall) -> bool:
        return self._repeats[call.op] < REPEATS_OF_AN_OP and self._seconds[call.op] < SECONDS_FOR_AN_OP
