"""Copies of tensors on the CPU, and whether two results agree."""

from __future__ import annotations

from typing import Any

# (relative, absolute): the loosest that PyTorch's own MPS tests allow against the CPU, for any op of that dtype.
TOLERANCES = {"float16": (5e-2, 5e-2), "bfloat16": (5e-2, 5e-2), "complex32": (5e-2, 5e-2)}
FULL_PRECISION = (1e-3, 1e-4)
LARGEST_FAITHFUL_COPY = 2**28  # elements


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).replace("torch.", "")


def describe_tensor(tensor: Any) -> str:
    return f"{dtype_name(tensor)} shape={tuple(tensor.shape)} strides={tuple(tensor.stride())}"


def copy_to_cpu(tensor: Any) -> Any:
    """With the same strides, gaps and offset: copying a view is itself an op that may be wrong on MPS."""
    tensor = tensor.detach()
    if not tensor.numel() or tensor.is_conj() or tensor.is_neg():
        return tensor.cpu().clone()
    extent = tensor.storage_offset() + 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    if extent > max(LARGEST_FAITHFUL_COPY, tensor.numel()):
        return tensor.cpu()
    flat = tensor.as_strided((extent,), (1,), 0).cpu()
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def disagreement(actual: Any, expected: Any) -> str | None:
    """How two CPU tensors differ beyond rounding, or None."""
    import torch

    if actual.shape != expected.shape:
        return f"shape {tuple(actual.shape)}, on the CPU {tuple(expected.shape)}"
    if actual.is_floating_point() or actual.is_complex():
        relative, absolute = TOLERANCES.get(dtype_name(actual), FULL_PRECISION)
        wide = torch.complex64 if actual.is_complex() else torch.float32
        actual, expected = actual.to(wide), expected.to(actual.dtype).to(wide)
        finite = expected[expected.isfinite()].abs()
        # Rounding in a long sum grows with the typical value. The largest value would hide errors in small ones.
        typical = finite.median().item() if finite.numel() else 0.0
        scale = min(finite.max().item(), 1.0) if typical else 1.0
        wrong = ~torch.isclose(actual, expected, relative, absolute * max(typical, scale, 1e-2), equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    index = tuple(wrong.nonzero()[0].tolist())
    first = f"at {list(index)} it gave {actual[index].item():.6g}, the CPU {expected[index].item():.6g}"
    return f"{int(wrong.sum())} of {wrong.numel()} values differ; {first}"
