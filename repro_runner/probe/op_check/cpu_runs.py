"""Running a call on the CPU: in its own dtypes, in wider ones, or with its inputs nudged."""

from __future__ import annotations

from typing import Any, Callable

from repro_runner.probe.op_check.allowance import FLOAT32_ROUNDING, rounding_of
from repro_runner.probe.op_check.comparison import copy_to_cpu
from repro_runner.probe.op_check.op_kinds import works_on_whole_matrices
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor
from repro_runner.probe.op_check.outcomes import CannotCheck
from repro_runner.probe.op_check.references import CPU_REFERENCES, DEVICE_FORMATS


def is_half(value: Any) -> bool:
    return is_inexact(value) and rounding_of(value.dtype) > FLOAT32_ROUNDING


def require_safe_inputs(call: OpCall) -> None:
    """Keeps the CPU from inputs that are known to crash, hang or mislead it."""
    if call.name in DEVICE_FORMATS:
        raise CannotCheck("each device packs its data in its own way")
    if call.name.endswith("efficient_attention_backward") and call.args[0].shape[:-1] != call.args[1].shape[:-1]:
        raise CannotCheck("its query is broadcast, so the gradient has no one right shape")
    if works_on_whole_matrices(call) and "fft" not in call.family:
        inputs = [value for value in call.args if is_inexact(value)]
        if not all(tensor.isfinite().all() for tensor in inputs):
            raise CannotCheck("its input holds NaN or inf")
    if "max_pool" in call.family and is_tensor(call.named.get("indices")) and "backward" in call.family:
        indices = call.named["indices"]
        plane = call.named["self"].shape[-3 if "3d" in call.family else -2 :].numel()
        if indices.numel() and not 0 <= int(indices.min()) <= int(indices.max()) < plane:
            raise CannotCheck("it was given indices that are out of range")


def widened(call: OpCall, bits: int = 64) -> OpCall:
    """The call with its floating tensors and dtypes made at least this wide."""
    import torch

    real, imaginary = (torch.float64, torch.complex128) if bits == 64 else (torch.float32, torch.complex64)

    def wider(dtype: Any) -> Any:
        if not dtype.is_floating_point and not dtype.is_complex:
            return dtype
        if torch.finfo(dtype).bits >= bits:
            return dtype
        return imaginary if dtype.is_complex else real

    def widen(leaf: Any) -> Any:
        if is_tensor(leaf):
            return leaf.to(wider(leaf.dtype))
        return wider(leaf) if isinstance(leaf, torch.dtype) else leaf

    wide = call.changed(widen).replacing("half_to_float", False)
    makes_floats = not call.tensors and "dtype" in call.named and call.named["dtype"] is None
    if makes_floats and call.family in ("linspace", "logspace"):
        return OpCall(wide.op, wide.args, {**wide.kwargs, "dtype": real})
    return wide


def run_reference(call: OpCall, originals: OpCall) -> list[Any]:
    """The outputs of a call on the CPU. It writes to copies wherever it would write to a tensor of `originals`."""
    if call.family.startswith("grid_sampler") and any(map(is_half, call.tensors)):
        raise NotImplementedError("the CPU's half precision kernel can crash")
    kept = set(map(id, originals.tensors)) & set(map(id, call.written))
    if kept:
        call = call.changed(lambda leaf: copy_to_cpu(leaf) if id(leaf) in kept else leaf)
    reference: Callable[..., Any] = CPU_REFERENCES.get(call.name, call.op)
    return call.outputs(reference(*call.args, **call.kwargs))
