"""What it means when the CPU raises on a call that the device answered."""

from __future__ import annotations

import re

from repro_runner.probe.op_check.operands import OpCall, is_inexact
from repro_runner.probe.op_check.outcomes import OpMistake, OpOutcome, first_line
from repro_runner.probe.op_check.references import CPU_REFERENCES

# The CPU lacks a kernel, a dtype, a library or the memory, or objects to what torch allows on accelerators.
NOT_A_REFUSAL = re.compile(
    r"NotImplementedError|not implemented|could not run|\bcpu\b|cuda|device|alloc|internal assert|mkl|lapack|onednn"
    r"|primitive|unsupported dtype|ZeroDivisionError|for storage of size|failed to converge",
    re.IGNORECASE,
)
ABOUT_PRECISION = re.compile(r"type|half|float|double|precision", re.IGNORECASE)
# On accelerators they take float32 beside half precision.
MIXED_PRECISION_OPS = re.compile(r"norm|softmax|attention|lstm|gru|rnn|loss|fused|foreach|amp_|scaled_mm")


def is_refusal(call: OpCall, error: Exception) -> bool:
    """Whether the CPU objects to the arguments.

    A reference of ours refuses nothing, and nor does a backward op, which may be given the device's own workspace.
    """
    if call.name in CPU_REFERENCES or "backward" in call.name:
        return False
    is_an_objection = isinstance(error, (RuntimeError, IndexError, ValueError, TypeError))
    return is_an_objection and not NOT_A_REFUSAL.search(first_line(error))


def may_run_in_float64(call: OpCall, error: Exception) -> bool:
    """Whether the CPU may have failed only for want of this precision, so that a wider run has the last word."""
    if not is_refusal(call, error):
        return True
    mixes_dtypes = len({tensor.dtype for tensor in call.tensors if is_inexact(tensor)}) > 1
    if mixes_dtypes:
        return bool(MIXED_PRECISION_OPS.search(call.name) or call.named.get("out_dtype"))
    return bool(ABOUT_PRECISION.search(first_line(error))) and "overflow" not in first_line(error)


def outcome_of_cpu_error(call: OpCall, error: Exception) -> OpOutcome:
    if not is_refusal(call, error):
        return OpOutcome("unchecked", f"the CPU cannot run it ({first_line(error)})")
    return OpOutcome(mistake=OpMistake(f"it returned a result, where the CPU raises {first_line(error)}", "accepted"))
