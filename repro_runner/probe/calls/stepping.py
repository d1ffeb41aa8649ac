"""Marks the sizes or numbers of a call that change with each `step` of its loop, as they changed in the program.

Which of them go together is read from other calls of the same op, so each function offers several guesses.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, Sequence, Tuple

from repro_runner.probe.calls.data import RecordedCall

# ("size", a tensor's position, a dimension from the end), or ("number", an argument's position)
Slot = Tuple[Any, ...]
MOST_GUESSES = 4
MOST_ELEMENTS = 2**24  # to which a tensor may grow
FEWEST_STEPS, MOST_STEPS = 64, 2**16


def with_new_shapes(call: RecordedCall, others: Sequence[RecordedCall]) -> list[RecordedCall]:
    """Each guess marks sizes that rose and fell together. Those that took the most values come first.

    The last marks the batch, for an op whose other sizes depend on each other, as a pooling's backward op's do.
    """
    together: dict[tuple[float, ...], list[Slot]] = defaultdict(list)
    for slot, values in _varying(call, others).items():
        if type(values[0]) is int and values[0] >= 0:
            together[tuple(value - values[0] for value in values)].append(slot)
    changes = sorted(together, key=lambda change: (len(set(change)), max(change) - min(change)), reverse=True)
    guesses = [together[change] for change in changes[:MOST_GUESSES]]
    shapes = {position: tensor.shape for position, tensor in enumerate(call.tensors) if tensor.shape}
    if shapes:
        batch = next(iter(shapes.values()))[0]
        guesses.append([("size", position, -len(shape)) for position, shape in shapes.items() if shape[0] == batch])
    return [_marked(call, slots) for slots in guesses]


def with_new_scalars(call: RecordedCall, others: Sequence[RecordedCall]) -> list[RecordedCall]:
    """The first guess marks every float that changed. A whole number may be a dimension, so each is tried alone."""
    numbers = {slot: values for slot, values in _varying(call, others).items() if slot[0] == "number"}
    floats = [slot for slot, values in numbers.items() if type(values[0]) is float and math.isfinite(values[0])]
    integers = [slot for slot, values in numbers.items() if type(values[0]) is int]
    guesses = [floats] if floats else []
    guesses += [[slot] for slot in sorted(integers, key=lambda slot: -len(set(numbers[slot])))]
    return [_marked(call, slots) for slots in guesses[:MOST_GUESSES]]


def _numbers_of(call: RecordedCall) -> dict[Slot, Any]:
    numbers: dict[Slot, Any] = {}
    for position, tensor in enumerate(call.tensors):
        for dimension, size in enumerate(tensor.shape, -len(tensor.shape)):
            numbers["size", position, dimension] = size
    arguments: list[Any] = []
    call.with_arguments(arguments.append)
    for position, argument in enumerate(arguments):
        if type(argument) in (int, float):
            numbers["number", position] = argument
    return numbers


def _varying(call: RecordedCall, others: Sequence[RecordedCall]) -> dict[Slot, list[Any]]:
    """Returns the values of each size or number that is not the same in all the calls, the call's own first."""
    own = _numbers_of(call)
    alike = [own, *(numbers for numbers in map(_numbers_of, others) if numbers.keys() == own.keys())]
    values = {slot: [numbers[slot] for numbers in alike] for slot in own}
    return {slot: each for slot, each in values.items() if len(set(each)) > 1}


def _marked(call: RecordedCall, slots: list[Slot]) -> RecordedCall:
    tensors = list(call.tensors)
    for position, tensor in enumerate(tensors):
        growing = tuple(slot[2] for slot in slots if slot[:2] == ("size", position))
        if growing:
            tensors[position] = replace(tensor, growing=growing, data=None, data_dtype=None)
    positions = itertools.count()

    def mark(argument: Any) -> Any:
        return {"stepped": argument} if ("number", next(positions)) in slots else argument

    return replace(call.with_arguments(mark), tensors=tuple(tensors))


def range_of_steps(call: RecordedCall) -> dict[str, Any] | None:
    """Says which steps a marked call may take. None for a call that has no marks.

    Calls of one `family` would meet each other's shapes or numbers, once `offset` is added to their steps.
    """
    if not call.is_stepped:
        return None
    growing = [tensor for tensor in call.tensors if tensor.growing_dimensions]
    if not growing:
        return {"family": "", "offset": 0, "last": MOST_STEPS}
    last = MOST_STEPS
    while last > FEWEST_STEPS and any(math.prod(tensor.shape_at(last)) > MOST_ELEMENTS for tensor in growing):
        last = last * 3 // 4
    offset = growing[0].shape[growing[0].growing_dimensions[0]]
    return {"family": repr(growing[0].shape_at(-offset)), "offset": offset, "last": last}
