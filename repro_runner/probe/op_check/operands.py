"""One call of an op: its arguments, what it writes, and the same call on the CPU."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import Any, Callable

from repro_runner.probe.backends import running_backend
from repro_runner.probe.op_check.comparison import copy_to_cpu, storage_extent

# Batch norm writes to them, though its schema does not say so.
UNDECLARED_WRITES = ("running_mean", "running_var", "noise")
UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")


def leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: map_leaves(change, part) for name, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_leaves(change, part) for part in value]
    return change(value)


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch"].Tensor)


def is_inexact(value: Any) -> bool:
    """Whether it is a tensor of floating or complex numbers."""
    return is_tensor(value) and (value.is_floating_point() or value.is_complex())


def is_on_gpu(value: Any) -> bool:
    """Whether it is a tensor on the checked device, or that device itself."""
    backend, device = running_backend(), value.device if is_tensor(value) else value
    return backend.is_gpu and getattr(device, "type", None) == backend.name


def copy_to_device(tensor: Any, device: Any) -> Any:
    """A copy of a CPU tensor with the same strides, gaps and offset."""
    if not tensor.numel():
        return tensor.to(device, copy=True)
    storage = tensor.as_strided((storage_extent(tensor),), (1,), 0).to(device, copy=True)
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


def storage_address(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def is_written(argument: Any) -> bool:
    """Whether an argument or a result in an op's schema is one that the op writes to."""
    return bool(argument.alias_info and argument.alias_info.is_write)


class OpCall:
    def __init__(self, op: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.op, self.args, self.kwargs = op, args, kwargs
        self.schema = op._schema
        self.name: str = self.schema.name.rpartition("::")[2]

    @cached_property
    def family(self) -> str:
        """The name that an op shares with its in-place and foreach forms."""
        return self.name.replace("_foreach_", "").rstrip("_")

    @cached_property
    def named(self) -> dict[str, Any]:
        """Every argument by its name in the schema, defaults included."""
        defaults = {argument.name: argument.default_value for argument in self.schema.arguments}
        return {**defaults, **dict(zip(defaults, self.args)), **self.kwargs}

    @cached_property
    def tensors(self) -> list[Any]:
        return [leaf for leaf in leaves([self.args, self.kwargs]) if is_tensor(leaf)]

    @cached_property
    def uses_gpu(self) -> bool:
        return any(map(is_on_gpu, leaves([self.args, self.kwargs])))

    @cached_property
    def written(self) -> list[Any]:
        """The tensors that the op writes to, with those of `out=` first."""
        arguments = sorted(self.schema.arguments, key=lambda argument: not getattr(argument, "kwarg_only", False))
        names = [argument.name for argument in arguments if is_written(argument) or argument.name in UNDECLARED_WRITES]
        return [leaf for name in names for leaf in leaves(self.named[name]) if is_tensor(leaf)]

    @property
    def is_view(self) -> bool:
        is_declared = any(result.alias_info and not is_written(result) for result in self.schema.returns)
        return is_declared or self.name in UNDECLARED_VIEWS

    def has_tag(self, tag: str) -> bool:
        return tag in str(getattr(self.op, "tags", ""))

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)

    def outputs(self, result: Any) -> list[Any]:
        """What the call returned, then what it wrote. A number becomes a tensor."""
        import torch

        returns_its_arguments = any(map(is_written, self.schema.returns))
        returned = [] if returns_its_arguments or not self.schema.returns else leaves(result)
        dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
        for position, value in enumerate(returned):
            if type(value) in dtypes:
                returned[position] = torch.tensor(value, dtype=dtypes[type(value)], device="cpu")
        return returned + self.written

    def changed(self, change: Callable[[Any], Any]) -> OpCall:
        """The same call with `change` applied to each argument, and once to a tensor that is passed twice."""
        done: dict[int, Any] = {}

        def change_once(leaf: Any) -> Any:
            if not is_tensor(leaf):
                return change(leaf)
            if id(leaf) not in done:
                done[id(leaf)] = change(leaf)
            return done[id(leaf)]

        return OpCall(self.op, *map_leaves(change_once, [self.args, self.kwargs]))

    def replacing(self, name: str, value: Any) -> OpCall:
        """The same call with another value for this argument, if it was passed."""
        args = [value if argument.name == name else old for argument, old in zip(self.schema.arguments, self.args)]
        return OpCall(self.op, args, {key: value if key == name else old for key, old in self.kwargs.items()})

    def copied_to_cpu(self) -> OpCall:
        def move(leaf: Any) -> Any:
            if is_tensor(leaf):
                return copy_to_cpu(leaf)
            return sys.modules["torch"].device("cpu") if is_on_gpu(leaf) else leaf

        return self.changed(move)

    def likeness(self) -> tuple[object, ...]:
        """What like calls share: the op, each tensor's layout and dtype, and the other arguments but for floats."""
        parts: list[object] = [self.op, *self.kwargs]
        for leaf in leaves([self.args, self.kwargs]):
            if is_tensor(leaf):
                parts.append((leaf.shape, leaf.stride(), leaf.storage_offset() > 0, leaf.dtype, leaf.device))
            elif isinstance(leaf, (float, complex, sys.modules["torch"].Generator)):
                parts.append(type(leaf))
            else:
                parts.append(str(leaf))
        return tuple(parts)
