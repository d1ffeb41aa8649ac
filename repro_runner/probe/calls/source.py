"""A recorded call as Python source. Replays run this source, so `isolated.py` holds just what was measured."""

from __future__ import annotations

import builtins
import json
import keyword
import math
import re
import struct
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Sequence, Union

from repro_runner.probe.calls.data import (
    FEW_VALUES,
    SPARSE_MAKERS,
    VALUE_CODES,
    RecordedCall,
    TensorSpec,
    argument_leaves,
    dense_strides,
)

Sizes = Sequence[Union[int, str]]  # a size that grows is its source

MOST_ASSIGNMENTS = 6
LONGEST_NAME = 24  # a name is part of the name of its file of values
# What the programs that hold a call use for themselves.
RESERVED_NAMES = {
    *("torch", "os", "resource", "timeit", "unittest", "contextlib", "self", "device", "layer", "run", "step", "steps"),
    *("result", "actual", "expected", "draws", "seconds", "baseline", "memory_samples", "growth"),
    *keyword.kwlist,
    *dir(builtins),
}


@dataclass
class CallSource:
    """`set_up` makes the inputs on the device named by the variable `device`, and `expression` is the result."""

    set_up: list[str]
    expression: str
    files: dict[str, bytes]


def number_source(number: float) -> str:
    return repr(number) if math.isfinite(number) else f'float("{number}")'


def wait_source(wait: str | None, device: str) -> str | None:
    """`wait` is `synchronize` or `empty_cache`."""
    return f"torch.{device}.{wait}()" if wait else None


def reads_the_step(statement: str) -> bool:
    return re.search(r"\bstep\b(?!=)", statement) is not None


def stepped_source(number: float) -> str:
    """A float decays, as a learning rate does, so a probability stays one."""
    return f"{number} + step" if isinstance(number, int) else f"{number or 0.001:.6g} / (1 + step / 1000)"


def sizes_source(shape: Sizes) -> str:
    return ", ".join(map(str, shape)) or "()"


def tuple_source(shape: Sizes) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"


def dtype_option(dtype: str, unless: str = "float32") -> str:
    return "" if dtype == unless else f", dtype=torch.{dtype}"


def random_values_source(tensor: TensorSpec, shape: Sizes) -> str:
    """Values of the real ones' sign and, for integers, range: those are often indices."""
    sizes, low, high = sizes_source(shape), tensor.low, tensor.high
    if tensor.dtype == "bool":
        return f"torch.rand({sizes}).gt(0.5)"
    if tensor.dtype.startswith(("bits8", "float8")):  # no kernel fills these
        return f"torch.ones({sizes}, dtype=torch.uint8).view(torch.{tensor.dtype})"
    if tensor.dtype not in VALUE_CODES:
        return f"torch.zeros({sizes}, dtype=torch.{tensor.dtype})"
    if "int" in tensor.dtype:
        bounds = f"{int(low)}, {min(int(high) + 1, 2**63 - 1)}"
        return f"torch.randint({bounds}, {tuple_source(shape)}{dtype_option(tensor.dtype, unless='int64')})"
    kind = "rand" if low >= 0 and tensor.is_float else "randn"
    return f"torch.{kind}({sizes}{dtype_option(tensor.dtype)})"


def saved_numbers(data: bytes, dtype: str) -> list[Any]:
    numbers = [number for (number,) in struct.iter_unpack("<" + VALUE_CODES[dtype], data)]
    if dtype == "bfloat16":
        return [struct.unpack("<f", struct.pack("<I", bits << 16))[0] for bits in numbers]
    if dtype == "float32":
        return [shortest_float32(number) for number in numbers]
    return numbers


def shortest_float32(number: float) -> float:
    """0.1 rather than 0.10000000149011612."""
    for digits in range(1, 10):
        rounded = float(f"{number:.{digits}g}")
        if abs(rounded) < 3.4e38 and struct.pack("<f", rounded) == struct.pack("<f", number):
            return rounded
    return number


def literal_source(numbers: list[Any], shape: tuple[int, ...]) -> str:
    if not shape:
        return number_source(numbers[0])
    step = len(numbers) // shape[0]
    rows = [literal_source(numbers[start : start + step], shape[1:]) for start in range(0, len(numbers), step)]
    return f"[{', '.join(rows)}]"


def tensor_names(call: RecordedCall) -> list[str]:
    """Names each tensor after its parameter, such as `weight`. The plain inputs are `x`, `y` and `z`."""
    wanted: dict[int, str] = {}
    for parameter, argument in [*zip(call.parameters, call.args), *call.kwargs.items()]:
        positions = [
            leaf["tensor"] for leaf in argument_leaves(argument) if isinstance(leaf, dict) and "tensor" in leaf
        ]
        for number, position in enumerate(positions):
            wanted.setdefault(position, parameter if len(positions) == 1 else f"{parameter}_{number}")
    spare = ["x", "y", "z", *(f"tensor_{number}" for number in range(3, len(call.tensors)))]
    names: list[str] = []
    for position in range(len(call.tensors)):
        name = wanted.get(position, "")
        if not 0 < len(name) <= LONGEST_NAME or name in RESERVED_NAMES or name in names:
            name = next(each for each in spare if each not in names)
        names.append(name)
    return names


class SourceWriter:
    def __init__(self, call: RecordedCall, file_prefix: str) -> None:
        self._call, self._file_prefix = call, file_prefix
        self.files: dict[str, bytes] = {}
        self.names = tensor_names(call)

    def tensor(self, position: int) -> str:
        """It is filled on the CPU, so that each device gets the same values, and takes its layout on the device."""
        tensor = self._call.tensors[position]
        moved = ".to(device)" if tensor.on_device else ""
        gradient = ".requires_grad_()" if tensor.requires_grad else ""
        if tensor.layout in SPARSE_MAKERS:
            values = f"torch.rand({sizes_source(tensor.shape)}).lt({tensor.density:.3g}).to(torch.{tensor.dtype})"
            return f"{values}{moved}.{SPARSE_MAKERS[tensor.layout]}(){gradient}"
        shape, view = self._storage_and_view(tensor)
        return f"{self._values(position, shape)}{moved}{view}{gradient}"

    @staticmethod
    def _storage_and_view(tensor: TensorSpec) -> tuple[Sizes, str]:
        order, growing = tensor.memory_order, tensor.growing_dimensions
        shape = [stepped_source(size) if at in growing else size for at, size in enumerate(tensor.shape)]
        if not tensor.elements or (tensor.is_contiguous and not tensor.offset):
            return shape, ""
        if tensor.offset or not tensor.has_strides(dense_strides(tensor.shape, order)):
            longer = f" + {sum(tensor.strides[at] for at in growing)} * step" if growing else ""
            view = f".as_strided({tuple_source(shape)}, {tensor.strides}, {tensor.offset})"
            return [f"{tensor.extent}{longer}"], view
        stored = [shape[dimension] for dimension in order]
        moved = tuple(dimension for dimension, place in enumerate(order) if dimension != place)
        if len(moved) == 2:
            return stored, f".transpose{moved}"
        return stored, f".permute{tuple(map(order.index, range(len(order))))}"

    def _values(self, position: int, shape: Sizes) -> str:
        tensor = self._call.tensors[position]
        if not tensor.data or tensor.data_dtype is None:
            return random_values_source(tensor, shape)
        dtype = tensor.data_dtype
        cast = "" if dtype == tensor.dtype else f".to(torch.{tensor.dtype})"
        if tensor.extent <= FEW_VALUES and "complex" not in dtype:
            inferred = dtype if dtype in ("int64", "bool") else "float32"
            literal = literal_source(saved_numbers(tensor.data, dtype), tuple(map(int, shape)))
            return f"torch.tensor({literal}{dtype_option(dtype, unless=inferred)}){cast}"
        name = f"{self._file_prefix}{self.names[position]}.bin"
        self.files[name] = tensor.data
        read = f'torch.from_file("{name}", size={tensor.extent}, dtype=torch.{dtype})'
        return f"{read}.view({sizes_source(shape)}).clone(){cast}"

    def argument(self, argument: Any) -> str:
        if isinstance(argument, list):
            return f"[{self._listed(argument)}]"
        if isinstance(argument, str):
            return json.dumps(argument)
        if not isinstance(argument, dict):
            return "None" if argument is None else number_source(argument)
        ((kind, value),) = argument.items()
        if kind == "tensor":
            return str(self.names[value])
        if kind == "tuple":
            return f"({self._listed(value)}{',' * (len(value) == 1)})"
        if kind == "stepped":
            return stepped_source(value)
        if kind == "device":
            return "device" if value else '"cpu"'
        if kind == "array":
            return f'torch.zeros({sizes_source(value[1:])}).numpy().astype("{value[0]}")'
        if kind == "layer":
            return f"torch.nn.{value}.to(device)"
        if kind == "constant":
            return f"torch.{value}"
        return "..." if kind == "ellipsis" else f"{kind}({self._listed(value)})"

    def _listed(self, arguments: list[Any]) -> str:
        return ", ".join(map(self.argument, arguments))

    def expression(self) -> str:
        call = self._call
        function, arguments = call.function, list(map(self.argument, call.args))
        written = self.argument(call.kwargs["out"]) if "out" in call.kwargs else "".join(arguments[:1])
        if function.startswith("torch.Tensor.") and arguments and arguments[0] in self.names:
            function = function.replace("torch.Tensor", arguments.pop(0))
        arguments += [f"{name}={self.argument(value)}" for name, value in call.kwargs.items()]
        expression = f"{function}({', '.join(arguments)})"
        if call.with_backward:
            gradients = [f"{name}.grad" for name, tensor in zip(self.names, call.tensors) if tensor.requires_grad]
            first = "[0]" if call.returns_several else ""
            return f"{expression}{first}.sum().backward() or [{', '.join(gradients)}]"
        return f"{expression} or {written}" if call.returns_nothing and written else expression


def source_of_call(call: RecordedCall, most_assignments: int = MOST_ASSIGNMENTS, file_prefix: str = "") -> CallSource:
    """Each tensor gets a statement. With over `most_assignments`, those of a list share one, and then the last do."""
    writer = SourceWriter(call, file_prefix)
    values = {name: writer.tensor(position) for position, name in enumerate(writer.names)}
    groups = [[name] for name in values]
    if len(groups) > most_assignments:
        groups = [list(names) for _, names in groupby(values, lambda name: name.rstrip("0123456789"))]
    if len(groups) > most_assignments:
        groups[most_assignments - 1 :] = [[name for names in groups[most_assignments - 1 :] for name in names]]
    set_up = ["torch.manual_seed(0)"]
    for names in groups:
        value = ", ".join(values[name] for name in names)
        set_up.append(f"{', '.join(names)} = ({value})" if len(names) > 1 else f"{names[0]} = {value}")
    if "rand" not in " ".join([*set_up, call.function]):
        del set_up[0]
    return CallSource(set_up, writer.expression(), writer.files)


def source_of_layer(call: RecordedCall) -> CallSource:
    """Writes a call as the layer that made it, with fresh weights, on the call's first tensor."""
    writer, (first, *weights) = SourceWriter(call, ""), call.tensors
    dtype = next((tensor.dtype for tensor in call.tensors if tensor.is_float), "float32")
    layer = f"torch.nn.{call.layer}.to(device{dtype_option(dtype)})"
    if not call.layer_is_training:
        layer += ".eval()"
    if weights and not any(tensor.requires_grad for tensor in weights):
        layer += ".requires_grad_(False)"
    expression = "layer(x)"
    if call.with_backward:
        gradients = "[x.grad]" if first.requires_grad else "[weight.grad for weight in layer.parameters()]"
        expression += f"{'[0]' * call.returns_several}.sum().backward() or {gradients}"
    return CallSource(["torch.manual_seed(0)", f"layer = {layer}", f"x = {writer.tensor(0)}"], expression, writer.files)
