"""A call with one thing changed. Which arguments go together is guessed, so a change may offer several alternatives."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from repro_runner.probe.calls.data import (
    NotRecordable,
    RecordedCall,
    TensorSpec,
    argument_leaves,
    dense_strides,
    value_bytes,
)

Shape = tuple[int, ...]
FLOAT_DTYPES = ("float32", "float16", "bfloat16")
INTEGER_DTYPES = ("int64", "int32")
SOME_OFFSET = 3  # elements; odd, since kernels go wrong on memory that is not aligned


def main_tensor(call: RecordedCall) -> TensorSpec | None:
    """The input that a call's dtype, rank and size refer to: the first matrix or more, or else the largest."""
    tensors = [tensor for tensor in call.tensors if tensor.on_device] or call.tensors
    largest = max(tensors, key=lambda tensor: tensor.elements, default=None)
    return next((tensor for tensor in tensors if len(tensor.shape) > 1), largest)


def with_random_values(call: RecordedCall) -> RecordedCall:
    """Single numbers and a few integers are kept, since they are more like options: lengths, indices, a scale."""

    def drawn(tensor: TensorSpec) -> TensorSpec:
        is_kept = tensor.elements == 1 or ("int" in tensor.dtype and tensor.extent <= 8)
        return tensor if is_kept else replace(tensor, data=None, data_dtype=None)

    return call.with_tensors(drawn)


def other_dtypes(call: RecordedCall) -> dict[str, RecordedCall]:
    main = main_tensor(call)
    if main is None:
        return {}
    family = FLOAT_DTYPES if main.is_float else INTEGER_DTYPES * ("int" in main.dtype)
    return {dtype: _in_dtype(call, main.dtype, dtype) for dtype in family if dtype != main.dtype}


def _in_dtype(call: RecordedCall, old: str, new: str) -> RecordedCall:
    cast = call.with_tensors(lambda tensor: replace(tensor, dtype=new) if tensor.dtype == old else tensor)
    return cast.with_arguments(lambda argument: {"constant": new} if argument == {"constant": old} else argument)


def _laid_out(tensor: TensorSpec, shape: Shape, strides: Shape, offset: int) -> TensorSpec:
    """Real values move to their new places. A tensor of another size gets random ones."""
    moved = replace(tensor, shape=shape, strides=strides, offset=offset, data=None, data_dtype=None)
    if not tensor.data or not tensor.data_dtype or moved.elements != tensor.elements:
        return moved
    item = np.dtype((np.void, value_bytes(tensor.data_dtype)))

    def view(storage: Any, form: TensorSpec) -> Any:
        steps = [stride * item.itemsize for stride in form.strides]
        return np.lib.stride_tricks.as_strided(storage[form.offset :], form.shape, steps)

    if moved.extent * item.itemsize > 2 * len(tensor.data) + 1024:
        return moved
    storage = np.zeros(moved.extent, item)
    view(storage, moved)[...] = view(np.frombuffer(tensor.data, item), tensor).reshape(shape)
    return replace(moved, data=storage.tobytes(), data_dtype=tensor.data_dtype)


def _changed(call: RecordedCall, change: Callable[[TensorSpec], TensorSpec]) -> list[RecordedCall]:
    """The changed call, or nothing if it is the same or passes the limits of a call."""
    try:
        changed = call.with_tensors(lambda tensor: change(tensor) if tensor.layout == "strided" else tensor)
    except NotRecordable:
        return []
    return [] if changed == call else [changed]


def _changed_like_main(call: RecordedCall, change: Callable[[TensorSpec], TensorSpec]) -> list[RecordedCall]:
    """Only the data changes. Weights and saved statistics stay, since kernels rightly count on their layout."""
    main = main_tensor(call)
    shapes = [main.shape, call.tensors[0].shape] if main else []
    return _changed(call, lambda each: change(each) if each.shape in shapes and each.elements > 1 else each)


def _spaced(shape: Shape) -> Shape:
    return tuple(2 * stride for stride in dense_strides(shape))


def made_contiguous(call: RecordedCall) -> list[RecordedCall]:
    def packed(tensor: TensorSpec) -> TensorSpec:
        if tensor.is_contiguous:
            return tensor
        return _laid_out(tensor, tensor.shape, dense_strides(tensor.shape), tensor.offset)

    return _changed(call, packed)


def with_gaps(call: RecordedCall) -> list[RecordedCall]:
    return _changed_like_main(
        call, lambda tensor: _laid_out(tensor, tensor.shape, _spaced(tensor.shape), tensor.offset)
    )


def transposed(call: RecordedCall) -> list[RecordedCall]:
    """The same shapes, with the dimensions in reverse order in memory."""

    def reverse(tensor: TensorSpec) -> TensorSpec:
        order = list(reversed(range(len(tensor.shape))))
        return _laid_out(tensor, tensor.shape, dense_strides(tensor.shape, order), tensor.offset)

    return _changed_like_main(call, reverse)


def without_offset(call: RecordedCall) -> list[RecordedCall]:
    return _changed(
        call, lambda tensor: _laid_out(tensor, tensor.shape, tensor.strides, 0) if tensor.offset else tensor
    )


def with_offset(call: RecordedCall) -> list[RecordedCall]:
    def shifted(tensor: TensorSpec) -> TensorSpec:
        return tensor if tensor.offset else _laid_out(tensor, tensor.shape, tensor.strides, SOME_OFFSET)

    return _changed_like_main(call, shifted)


def with_plain_layout(call: RecordedCall) -> RecordedCall:
    [packed] = made_contiguous(call) or [call]
    [plain] = without_offset(packed) or [packed]
    return plain


def _reshaped(tensor: TensorSpec, shape: Shape) -> TensorSpec:
    """It keeps an offset, and stays contiguous or not, so that only the shape differs."""
    if shape == tensor.shape:
        return tensor
    strides = dense_strides(shape)
    if not tensor.is_contiguous:
        in_order = dense_strides(shape, tensor.memory_order) if len(shape) == len(tensor.shape) else strides
        is_packed = replace(tensor, shape=shape, strides=in_order, data=None).is_contiguous
        strides = _spaced(shape) if is_packed else in_order
    return _laid_out(tensor, shape, strides, tensor.offset)


def can_change_shape(call: RecordedCall) -> bool:
    """Not with a sparse input, nor with an `out=` of another shape, which torch would replace with a plain tensor."""
    main = main_tensor(call)
    if main is None or main.layout != "strided" or not main.shape or not main.elements:
        return False
    outputs = [
        leaf["tensor"]
        for leaf in argument_leaves(call.kwargs.get("out", []))
        if isinstance(leaf, dict) and "tensor" in leaf
    ]
    return all(call.tensors[position].shape == main.shape for position in outputs)


def _is_size(argument: object) -> bool:
    return type(argument) is int


def at_rank(call: RecordedCall, rank: int) -> list[RecordedCall]:
    """With as many elements: leading dimensions are merged, or ones put before them."""
    main = main_tensor(call)
    if main is None or not can_change_shape(call) or rank < 1 or rank == len(main.shape):
        return []
    old_rank, added = len(main.shape), rank - len(main.shape)

    def ranked(tensor: TensorSpec) -> TensorSpec:
        if added > 0:
            return _reshaped(tensor, (1,) * added + tensor.shape)
        return _reshaped(tensor, (math.prod(tensor.shape[: 1 - added]), *tensor.shape[1 - added :]))

    def moved_dimension(argument: Any) -> Any:
        return max(argument + added, 0) if _is_size(argument) and 0 <= argument < old_rank else argument

    calls = _changed(call, lambda tensor: ranked(tensor) if tensor.shape == main.shape else tensor)
    calls += _changed(call, lambda tensor: ranked(tensor) if len(tensor.shape) == old_rank else tensor)
    calls += [each.with_arguments(moved_dimension) for each in calls]
    if added == -1 and old_rank > 3:
        calls += _with_one_spatial_dimension_less(call, main)
    return _distinct(calls)


def _with_one_spatial_dimension_less(call: RecordedCall, main: TensorSpec) -> list[RecordedCall]:
    """For a convolution, whose options have a value for each. The batch grows by the dimension that is lost."""
    rank = len(main.shape)
    peers = [tensor for tensor in call.tensors if len(tensor.shape) == rank]

    def lowered(tensor: TensorSpec) -> TensorSpec:
        if len(tensor.shape) != rank:
            return tensor
        growth = 1 if tensor is peers[-1] else main.shape[-1]  # the last is the weight
        return _reshaped(tensor, (tensor.shape[0] * growth, *tensor.shape[1:-1]))

    def shortened(option: Any) -> Any:
        is_spatial = isinstance(option, list) and len(option) == rank - 2 and all(map(_is_size, option))
        return option[:-1] if is_spatial else option

    if len(peers) < 2 or "conv" not in call.name:
        return []
    return [replace(each, args=list(map(shortened, each.args))) for each in _changed(call, lowered)]


def as_a_row(call: RecordedCall, elements: int) -> list[RecordedCall]:
    """For a call that looks elementwise, which may take any number of elements. The rank stays."""
    main = main_tensor(call)
    if main is None or not main.shape or any(map(_is_size, argument_leaves([call.args, list(call.kwargs.values())]))):
        return []
    if any(tensor.shape != main.shape and tensor.elements > 1 for tensor in call.tensors):
        return []
    shape = (1,) * (len(main.shape) - 1) + (elements,)
    return _changed(call, lambda tensor: _reshaped(tensor, shape) if tensor.shape == main.shape else tensor)


def resized(call: RecordedCall, dimension: int, size: int, everywhere: bool) -> RecordedCall:
    """One dimension of the main tensor changes, and the same one of its peers, or else all that has that size."""
    main = main_tensor(call)
    assert main
    old = main.shape[dimension]

    def resize(tensor: TensorSpec) -> TensorSpec:
        is_peer = len(tensor.shape) == len(main.shape)
        places = [at for at in range(len(tensor.shape)) if everywhere or (is_peer and at == dimension)]
        shape = tuple(size if at in places and own == old else own for at, own in enumerate(tensor.shape))
        if "int" in tensor.dtype and size < old and tensor.high >= size:  # they may be indices into that dimension
            tensor = replace(tensor, low=min(tensor.low, 0), high=size - 1, data=None, data_dtype=None)
        return _reshaped(tensor, shape)

    [changed] = _changed(call, resize) or [call]
    if not everywhere or old == 1:
        return changed
    return changed.with_arguments(lambda argument: size if _is_size(argument) and argument == old else argument)


def scaled(call: RecordedCall, factor: float, most_elements: int) -> list[RecordedCall]:
    """Ways to make the main tensor about `factor` times as large, in which no tensor passes `most_elements`."""
    main = main_tensor(call)
    if main is None or not can_change_shape(call):
        return []
    calls = as_a_row(call, max(round(main.elements * factor), 2))
    for dimension, size in enumerate(main.shape):
        calls += [resized(call, dimension, max(round(size * factor), 1), everywhere) for everywhere in (False, True)]
    fitting = [each for each in calls if all(tensor.elements <= most_elements for tensor in each.tensors)]
    return _distinct([each for each in fitting if each != call])


def at_its_oddest(call: RecordedCall, rank: int) -> list[RecordedCall]:
    """With gaps and an offset, and at this rank or else at its own."""
    calls = [*at_rank(call, rank), call]
    for change in (with_gaps, with_offset):
        calls = [next(iter(change(each)), each) for each in calls]
    return calls


def _distinct(calls: list[RecordedCall]) -> list[RecordedCall]:
    return [call for position, call in enumerate(calls) if call not in calls[:position]]
