"""Makes some ops' results grossly wrong, to learn whether the program's own check depends on them."""

from __future__ import annotations

import os
import sys
from typing import Any

from repro_runner.probe.interception import in_every_thread, intercepting_ops
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor, leaves
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher


def spoiled(values: Any) -> Any:
    """Returns values that differ in sign, size and order, so that no later op is likely to hide the change."""
    if is_inexact(values):
        return (1 - 2 * values).masked_fill(~values.isfinite(), 1)  # arithmetic would leave a NaN as it is
    return ~values if str(values.dtype) == "torch.bool" else values + 1


def spoiling(plan: Plan, journal: Journal) -> Watcher:
    """Its task lists the `ops`."""

    def run(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        call = OpCall(op, args, kwargs)
        result = call.run()
        if call.schema.name not in plan.task["ops"] or not call.uses_gpu:
            return result
        if call.is_view or not (call.written or any(map(is_tensor, leaves(result)))):
            print("A view or a number cannot be spoiled, so the op may have a part in the check.", file=sys.stderr)
            os._exit(1)  # an exception would end only this thread
        for output in filter(is_tensor, call.outputs(result)):
            output.copy_(spoiled(output.cpu()))
        return result

    watcher = Watcher(plan, journal)
    watcher.surroundings.append(lambda: in_every_thread(lambda: intercepting_ops(run)))
    return watcher
