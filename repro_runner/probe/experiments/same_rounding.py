"""An experiment on a failed comparison: takes rounding out of it.

It runs only after the op check has found every op right. Each result on the device is replaced by the CPU's, and the
program's own comparisons allow for the rounding of the narrowest dtype in use.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
from typing import Any, Callable, Iterator

from repro_runner.probe.failures import is_in_program, line_in_program
from repro_runner.probe.interception import patched
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.checking import run_and_wait
from repro_runner.probe.op_check.comparison import copy_to_cpu, is_identical
from repro_runner.probe.op_check.cpu_runs import run_reference
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor
from repro_runner.probe.op_check.references import draws_random_numbers
from repro_runner.probe.op_check.watcher import OpCheckWatcher
from repro_runner.probe.plan import Plan

ALLOWED_ROUNDINGS = 4  # of the narrowest dtype, on the largest value
LEAST_ALLOWED_SHARE = 1e-5  # long float32 sums drift by some tens of roundings
# These may give any of several right answers, so a difference there is more than rounding.
SEVERAL_RIGHT_ANSWERS = re.compile(r"svd|eig|qr|topk|sort|^scatter$|^(_?index_)?put|index_copy")
COMPARISONS = {
    "torch": ("equal", "allclose"),
    "torch.testing": ("assert_close", "assert_allclose"),
    "numpy": ("allclose", "array_equal"),
    "numpy.testing": ("assert_allclose", "assert_array_equal", "assert_almost_equal", "assert_array_almost_equal"),
}


def same_rounding(plan: Plan, journal: Journal) -> OpCheckWatcher:
    watcher, rounding = OpCheckWatcher(plan, journal), SameRounding(journal)
    watcher.run_on_device = rounding.run
    watcher.surroundings.append(lambda: rounding.lenient_comparisons(watcher.source))
    return watcher


class SameRounding:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._allowed_share, self._has_noted_a_choice = LEAST_ALLOWED_SHARE, False

    @contextlib.contextmanager
    def lenient_comparisons(self, source: str) -> Iterator[None]:
        import torch

        owners: list[tuple[Any, Any]] = [(torch.Tensor, COMPARISONS["torch"])]
        for module, names in COMPARISONS.items():
            if any(name in source for name in names):
                with contextlib.suppress(ImportError):
                    owners.append((importlib.import_module(module), names))
        with contextlib.ExitStack() as patches:
            for owner, names in owners:
                for name in (name for name in names if hasattr(owner, name)):
                    lenient = self._lenient(getattr(owner, name), answers=not name.startswith("assert"))
                    patches.enter_context(patched(owner, name, lenient))
            yield

    def run(self, call: OpCall) -> Any:
        import torch

        if draws_random_numbers(call.op, call.args, call.kwargs):
            return run_and_wait(call)
        for tensor in filter(is_inexact, call.tensors):
            self._allowed_share = max(self._allowed_share, ALLOWED_ROUNDINGS * torch.finfo(tensor.dtype).eps)
        on_cpu = None if call.is_view else call.copied_to_cpu()
        result = run_and_wait(call)
        if on_cpu:
            with contextlib.suppress(Exception):  # the device's result stands, and the comparison may still fail
                self._replace_outputs(call, call.outputs(result), run_reference(on_cpu, on_cpu))
        return result

    def _replace_outputs(self, call: OpCall, outputs: list[Any], from_cpu: list[Any]) -> None:
        for ours, theirs in zip(outputs, from_cpu):
            if not (is_tensor(ours) and is_tensor(theirs)) or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                continue
            if is_identical(copy_to_cpu(ours), theirs):
                continue
            is_a_choice = SEVERAL_RIGHT_ANSWERS.search(call.family) and not self._is_within_rounding(ours, theirs)
            if is_a_choice and not self._has_noted_a_choice:
                self._has_noted_a_choice = True
                self._journal.note("changed", kind="rounding", subject=call.schema.name, line=line_in_program())
            ours.copy_(theirs)

    def _lenient(self, comparison: Callable[..., Any], answers: bool) -> Callable[..., Any]:
        """`answers` is true of a comparison that returns its finding, and false of one that raises."""

        @functools.wraps(comparison)
        def compare(*args: Any, **kwargs: Any) -> Any:
            if is_in_program(sys._getframe(1)) and len(args) > 1 and self._is_within_rounding(args[0], args[1]):
                return True if answers else None
            return comparison(*args, **kwargs)

        return compare

    def _is_within_rounding(self, actual: Any, expected: Any) -> bool:
        import torch

        try:
            actual, expected = (torch.as_tensor(side).detach().cpu() for side in (actual, expected))
            if not (is_inexact(actual) and is_inexact(expected)) or actual.shape != expected.shape:
                return False
            actual, expected = actual.to(torch.complex128), expected.to(torch.complex128)
            largest = expected.abs().max()
            return bool(largest.isfinite() and (actual - expected).abs().max() <= self._allowed_share * largest)
        except Exception:  # not two arrays of numbers
            return False
