"""Makes some ops' results grossly wrong, to learn whether the program's own check depends on them."""

from __future__ import annotations

from types import CodeType
from typing import Any

from repro_runner.probe.interception import intercepting_ops
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_on_gpu, is_tensor, leaves
from repro_runner.probe.watcher import Watcher


def spoiled(values: Any) -> Any:
    """Returns values that differ in sign, size and order, so that no later op is likely to hide the change."""
    if is_inexact(values):
        return (1 - 2 * values).masked_fill(~values.isfinite(), 1)  # arithmetic would leave a NaN as it is
    return ~values if str(values.dtype) == "torch.bool" else values + 1


class SpoilingWatcher(Watcher):
    def execute(self, code: CodeType) -> None:
        with intercepting_ops(self._run):
            super().execute(code)

    def _run(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        call = OpCall(op, args, kwargs)
        result = call.run()
        if call.schema.name not in self.plan.task["ops"] or not any(map(is_on_gpu, leaves([args, kwargs]))):
            return result
        if call.is_view or not (call.written or any(map(is_tensor, leaves(result)))):
            raise SystemExit("a view or a number cannot be spoiled, so the op may have a part in the check")
        for output in filter(is_tensor, call.outputs(result)):
            output.copy_(spoiled(output.cpu()))
        return result
