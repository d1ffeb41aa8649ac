"""Copies of tensors on the CPU, and whether two results agree."""

from __future__ import annotations

from typing import Any, Iterator

# (relative, absolute): the loosest that PyTorch's own MPS tests allow against the CPU, for any op of that dtype.
TOLERANCES = {"float16": (5e-2, 5e-2), "bfloat16": (5e-2, 5e-2), "complex32": (5e-2, 5e-2)}
FULL_PRECISION = (1e-3, 1e-4)
LARGEST_FAITHFUL_COPY = 2**22  # elements
PIECE = 2**18  # elements


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).replace("torch.", "")


def describe_tensor(tensor: Any) -> str:
    return f"{dtype_name(tensor)} shape={tuple(tensor.shape)} strides={tuple(tensor.stride())}"


def storage_extent(tensor: Any) -> int:
    """How many elements of its storage lie before the end of this view."""
    span = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    return int(tensor.storage_offset() + 1 + span)


def copy_to_cpu(tensor: Any) -> Any:
    """A copy with the same strides, gaps and offset, since copying a view is itself an op that may be wrong on MPS.

    A small view into a large storage is copied as torch would copy it.
    """
    tensor = tensor.detach()
    if not tensor.numel() or tensor.is_conj() or tensor.is_neg():
        return tensor.to("cpu", copy=True).resolve_conj().resolve_neg()
    extent = storage_extent(tensor)
    if extent > max(LARGEST_FAITHFUL_COPY, tensor.numel()):
        return tensor.to("cpu", copy=True)
    flat = tensor.as_strided((extent,), (1,), 0).to("cpu", copy=True)
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def pieces(*tensors: Any) -> Iterator[tuple[Any, ...]]:
    """Matching slices of tensors of one shape, each small enough that a float64 copy of it does not matter."""
    first = tensors[0]
    if first.numel() <= PIECE:
        yield tensors
        return
    longest = max(range(first.dim()), key=first.size)
    for halves in zip(*(tensor.chunk(2, longest) for tensor in tensors)):
        yield from pieces(*halves)


def equal_elements(actual: Any, expected: Any) -> Any:
    """Like `==`, but NaN equals NaN."""
    return (actual == expected) | ((actual != actual) & (expected != expected))


def is_identical(actual: Any, expected: Any) -> bool:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if dtype_name(actual) == "complex32":  # the CPU cannot compare it
        return is_identical(actual.real, expected.real) and is_identical(actual.imag, expected.imag)
    return actual.equal(expected) or all(equal_elements(*pair).all() for pair in pieces(actual, expected))
