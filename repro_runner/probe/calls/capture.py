"""From a live call of an op or a torch function to its plain data."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from types import FrameType
from typing import Any, Iterator

from repro_runner.probe.backends import running_backend, torch_function
from repro_runner.probe.calls.data import (
    FEW_VALUES,
    MOST_ARGUMENTS,
    MOST_SAVED_BYTES,
    TORCH_NAMESPACES,
    UNSEEN_FUNCTIONS,
    VALUE_CODES,
    NotRecordable,
    RecordedCall,
    TensorSpec,
    dense_strides,
    is_plain_layer,
    require_recordable,
)
from repro_runner.probe.interception import Handler, intercepting_path, torch_member
from repro_runner.probe.op_check.comparison import copy_to_cpu, dtype_name
from repro_runner.probe.op_check.operands import is_tensor, leaves

LARGEST_READ = 2**24  # elements; a larger tensor is not read for its range
# They ask about a tensor, or hand the work on to calls that are recorded by themselves.
NOT_WORTH_RECORDING = re.compile(
    r"backward|grad|size|dim|numel|stride|is_\w+|__(repr|format|len|iter|hash|deepcopy|dir)__|requires_grad_"
    r"|retain_grad|register_\w+|data_ptr|(untyped_)?storage(_offset)?|element_size|_has_compatible\w+"
)
REFLECTED_OPERATOR = re.compile(r"__[ri]?(add|sub|mul|div|pow|matmul)__")


def unseen_functions() -> list[str]:
    """Lists those that this release has. 2.16 no longer has `torch.jit.trace`."""
    return [path for path in UNSEEN_FUNCTIONS if torch_function(path.partition(".")[2])]


@functools.lru_cache(maxsize=None)
def torch_function_paths() -> dict[int, str]:
    """The dotted name of each torch function, by its id."""
    import torch

    paths = {id(torch_member(path)): path for path in unseen_functions()}
    for namespace in TORCH_NAMESPACES:
        owner = torch_member(namespace)
        members = {name: getattr(owner, name) for name in dir(owner)} if owner is torch.Tensor else vars(owner)
        for name, member in members.items():
            is_own_name = getattr(member, "__name__", None) == name if callable(member) else False
            is_known_better = id(member) in paths and not (is_own_name and paths[id(member)].startswith("torch.Tensor"))
            if callable(member) and not is_known_better:
                paths[id(member)] = f"{namespace}.{name}"
    return {key: path for key, path in paths.items() if not NOT_WORTH_RECORDING.fullmatch(path.rpartition(".")[2])}


@contextmanager
def intercepting_unseen_functions(handle: Handler) -> Iterator[None]:
    """Sees the torch functions that can be recorded and that pass the function hook by, in every thread."""
    torch_function_paths()  # while they are still torch's own
    with ExitStack() as wrappers:
        for path in unseen_functions():
            wrappers.enter_context(intercepting_path(path, handle))
        yield


@functools.lru_cache(maxsize=None)
def names_of_callable(function: Any) -> tuple[str, str] | None:
    """Its op's name and its own path. A torch function goes by the op of its name, where there is one."""
    import torch

    if hasattr(function, "_schema"):
        return function._schema.name, f"torch.ops.{function}"
    path = torch_function_paths().get(id(function))
    if path is None:
        return None
    name = REFLECTED_OPERATOR.sub(r"\1", function.__name__)
    is_an_op = not name.startswith("__") and path not in UNSEEN_FUNCTIONS and hasattr(torch.ops.aten, name)
    return (f"aten::{name}" if is_an_op else path), path


@functools.lru_cache(maxsize=None)
def public_namesake(op: str) -> str | None:
    import torch

    namespace, _, name = op.partition("::")
    if namespace != "aten" or name.startswith("_") or "backward" in name:
        return None
    owners = {"torch.Tensor": torch.Tensor} if name.endswith("_") else {}
    owners.update({"torch": torch, "torch.nn.functional": torch.nn.functional, "torch.Tensor": torch.Tensor})
    return next((f"{path}.{name}" for path, owner in owners.items() if hasattr(owner, name)), None)


def form_of_tensor(tensor: Any, keeps_gradient: bool) -> TensorSpec:
    import torch

    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    is_lazy = tensor.is_conj() or tensor.is_neg()
    require_recordable(is_plain and not (is_lazy or tensor.is_quantized or tensor.is_nested), "a special tensor")
    shape, layout = tuple(tensor.shape), str(tensor.layout).replace("torch.", "")
    form = TensorSpec(
        dtype_name(tensor),
        shape,
        dense_strides(shape),
        on_device=tensor.device.type == running_backend().name,
        requires_grad=keeps_gradient and tensor.requires_grad,
        layout=layout,
    )
    if layout != "strided":
        return replace(form, density=tensor._nnz() / max(form.elements, 1))
    return replace(form, strides=tuple(tensor.stride()), offset=tensor.storage_offset())


def with_values_of(tensor: Any, form: TensorSpec, room: int) -> TensorSpec:
    """The form with the tensor's range, and its values if they are few or fit in `room` bytes."""
    import torch

    if form.layout != "strided" or form.dtype not in VALUE_CODES or not 0 < form.elements <= LARGEST_READ:
        return form
    copy = copy_to_cpu(tensor)
    if not copy.is_complex():
        numbers = copy.double().nan_to_num() if form.is_float else copy.long()
        form = replace(form, low=numbers.min().item(), high=numbers.max().item())
    if form.extent > FEW_VALUES and form.extent * copy.element_size() > room:
        return form
    storage = copy.as_strided((form.extent,), (1,), 0)
    return replace(form, data=bytes(storage.view(torch.uint8).tolist()), data_dtype=form.dtype)


def parameter_names(function: Any, op: str, args: Any) -> list[str]:
    """Returns the names of the call's positional arguments, or none if they cannot be told."""
    import torch

    if inspect.isfunction(function):
        code = function.__code__
        return list(code.co_varnames[: code.co_argcount])[: len(args)]
    schemas = [function._schema] if hasattr(function, "_schema") else []
    if not schemas and op.startswith("aten::"):
        with suppress(AttributeError):  # an old torch
            schemas = torch._C._jit_get_schemas_for_operator(op)
    for schema in schemas:
        parameters = [parameter for parameter in schema.arguments if not parameter.kwarg_only]
        if len(parameters) >= len(args) and all(map(fits, args, parameters)):
            return [parameter.name for parameter in parameters[: len(args)]]
    return []


def fits(argument: Any, parameter: Any) -> bool:
    """Whether an argument can be this parameter of a schema, as far as its tensors tell."""
    declared = str(parameter.type)
    if not any(map(is_tensor, leaves(argument))):
        return not is_tensor(argument)
    return "Tensor" in declared and is_tensor(argument) != declared.startswith("List")


def calling_layer(first_input: Any) -> Any:
    """Returns the layer of `torch.nn` that is making the current call on its only input, if there is one."""
    import torch

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "forward":
        frame = frame.f_back
    names = frame.f_locals if frame else {}
    layer = names.get("self")
    is_torchs_own = type(layer) is getattr(torch.nn, type(layer).__name__, None)
    is_its_only_input = names.get("input") is first_input and "target" not in names
    return layer if is_torchs_own and is_its_only_input and is_plain_layer(repr(layer)) else None


class CallCapture:
    """Raises NotRecordable where the call has no plain form. `call` has the tensors' forms but no values."""

    def __init__(self, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
        import torch

        names = names_of_callable(function)
        if names is None:
            raise NotRecordable("it is no function of torch's")
        self._function, self._args = function, args
        self._tensors: list[Any] = []
        self.uses_device = not running_backend().is_gpu
        plain_args, plain_kwargs = self._plain(list(args)), {name: self._plain(each) for name, each in kwargs.items()}
        # An op runs below autograd, and the tensor that a replay writes to is a leaf, which may have no gradient.
        writes = re.search(r"[a-z0-9]_$|__setitem__|__i(add|sub|mul|pow)", names[1]) or kwargs.get("inplace")
        keeps_gradient = torch.is_grad_enabled() and not hasattr(function, "_schema") and not writes
        forms = tuple(form_of_tensor(tensor, keeps_gradient) for tensor in self._tensors)
        self.uses_device |= any(form.on_device for form in forms)
        returns_nothing = not function._schema.returns if hasattr(function, "_schema") else "__setitem__" in names[1]
        namesake = public_namesake(names[0]) if hasattr(function, "_schema") else None
        self.call = RecordedCall(*names, plain_args, plain_kwargs, forms, returns_nothing, namesake=namesake)

    def in_full(self, saves_all: bool) -> RecordedCall:
        """Adds what is too slow to take at each call: values, the arguments' names, and the layer that made it."""
        room = MOST_SAVED_BYTES - FEW_VALUES * 16 * len(self._tensors) if saves_all else 0
        forms = []
        for tensor, form in zip(self._tensors, self.call.tensors):
            forms.append(with_values_of(tensor, form, room))
            room -= len(forms[-1].data or b"")
        call = replace(self.call, tensors=tuple(forms))
        call = replace(call, parameters=parameter_names(self._function, call.op, self._args))
        layer = calling_layer(self._tensors[0]) if self._tensors and not call.is_op else None
        return call if layer is None else replace(call, layer=repr(layer), layer_is_training=layer.training)

    def _plain(self, value: Any) -> Any:
        import torch

        if is_tensor(value):
            if not any(value is tensor for tensor in self._tensors):
                self._tensors.append(value)
            return {"tensor": list(map(id, self._tensors)).index(id(value))}
        if isinstance(value, (list, tuple)):
            require_recordable(len(value) <= MOST_ARGUMENTS, "a long list")
            parts = list(map(self._plain, value))
            return parts if isinstance(value, list) else {"tuple": parts}
        if isinstance(value, slice):
            return {"slice": self._plain([value.start, value.stop, value.step])}
        if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
            return {"constant": str(value).replace("torch.", "")}
        if isinstance(value, (torch.device, str)) and str(value).partition(":")[0] in ("cpu", running_backend().name):
            is_tested = str(value).startswith(running_backend().name)
            self.uses_device |= is_tested
            return {"device": is_tested}
        if type(value).__name__ == "ndarray":
            return {"array": [str(value.dtype), *value.shape]}
        if isinstance(value, torch.nn.Module):
            require_recordable(type(value) is getattr(torch.nn, type(value).__name__, None), "a layer of its own")
            return {"layer": repr(value)}
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if value is Ellipsis:
            return {"ellipsis": True}
        if isinstance(value, float):
            return float(value)  # numpy's is a subclass
        require_recordable(not isinstance(value, dict), "a dict")
        return None if isinstance(value, torch.Generator) else value
