"""Calls of one op, made from the samples with which torch tests it (OpInfo) and narrowed by what a report says.

A drafted test carries this module's text, so it imports nothing of ours and has an op hook of its own.
"""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import math
import re
import sys
import unittest
import warnings
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, Callable, Iterator, Sequence

MOST_ENTRIES, MOST_SAMPLES, MOST_CALLS = 8, 100, 48
MOST_ELEMENTS = 2**24  # in all the calls of one dtype together
USUAL_DTYPES = ("float32", "int64", "bool", "complex64")
# It has a name of its own because the probe notes what a plain `suppress` catches, and these errors are the CPU's.
IGNORING_ERRORS = contextlib.suppress(Exception)


@dataclass
class Hints:
    dtypes: list[str] = field(default_factory=list)
    shapes: list[list[int]] = field(default_factory=list)
    rank: int | None = None
    layout: str | None = None
    options: dict[str, object] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    backward: bool = False


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    import torch

    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: map_tensors(change, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)) and not isinstance(value, torch.Size):
        items = [map_tensors(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def tensors_in(value: Any) -> list[Any]:
    found: list[Any] = []
    map_tensors(found.append, value)
    return found


def copy_with_strides(tensor: Any, device: str) -> Any:
    """`Tensor.to` would make a view with gaps or an offset contiguous."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    reach = plain.storage_offset() + 1 + sum((size - 1) * step for size, step in zip(plain.shape, plain.stride()))
    if plain.numel() and (plain.storage_offset() or not plain.is_contiguous()):
        storage = plain.as_strided([reach], [1], 0).to(device, copy=True)
        copy = storage.as_strided(plain.shape, plain.stride(), plain.storage_offset())
    else:
        copy = plain.to(device, copy=True)
    return copy.requires_grad_(tensor.requires_grad)


@dataclass(frozen=True)
class SampleCall:
    name: str
    function: Callable[..., Any]
    dtype: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def tensors(self) -> list[Any]:
        return tensors_in([self.args, self.kwargs])

    def with_tensors(self, change: Callable[[Any], Any]) -> SampleCall:
        return replace(self, args=map_tensors(change, self.args), kwargs=map_tensors(change, self.kwargs))

    def moved_to(self, device: str) -> SampleCall:
        moved = self.with_tensors(lambda tensor: copy_with_strides(tensor, device))
        return replace(moved, kwargs={**moved.kwargs, "device": device}) if "device" in moved.kwargs else moved

    def run(self) -> None:
        """Runs backward too, where the inputs want gradients."""
        import torch

        outputs = [each for each in tensors_in(self.function(*self.args, **self.kwargs)) if each.requires_grad]
        inputs = [each for each in self.tensors if each.requires_grad]
        if inputs and outputs:
            gradients = [torch.rand(each.shape).to(each.dtype).to(each.device) for each in outputs]
            torch.autograd.grad(outputs, inputs, gradients, allow_unused=True)

    def __str__(self) -> str:
        shown = self.with_tensors(lambda tensor: f"<{str(tensor.dtype)[6:]} {list(tensor.shape)}>")
        arguments = [*map(str, shown.args), *(f"{name}={value}" for name, value in shown.kwargs.items())]
        return f"{self.name}({', '.join(arguments)})"[:200]


def letters_of(name: str) -> str:
    """`aten::_linalg_det` and `linalg.det` are one op."""
    return re.sub(r"^aten::|[._]", "", name).lower()


def ops_on_the_cpu(call: SampleCall) -> set[str]:
    """The dispatcher's ops that the call runs there, and its own name. Empty if the CPU refuses the call."""
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = {call.name}

    def note(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        seen.add(op._schema.name)
        return op(*args, **(kwargs or {}))

    members = {"__torch_dispatch__": note, "_should_skip_dynamo": lambda: True}
    with IGNORING_ERRORS:
        copy = call.moved_to("cpu")
        with type("Tracer", (TorchDispatchMode,), members)():
            copy.run()
        return set(map(letters_of, seen))
    return set()


def samples_of(entry: Any, dtype: str, most: int, backward: bool = False, in_place: bool = False) -> list[SampleCall]:
    import torch

    function = (in_place and not backward and entry.inplace_variant) or entry.op
    wants_gradients = backward and entry.supports_autograd and "int" not in dtype and dtype != "bool"
    with IGNORING_ERRORS:
        samples = entry.sample_inputs("cpu", getattr(torch, dtype), requires_grad=wants_gradients)
        return [
            SampleCall(entry.name, function, dtype, (sample.input, *sample.args), dict(sample.kwargs))
            for sample in itertools.islice(samples, most)
        ]
    return []


def narrowed(items: Sequence[Any], fits: Callable[[Any], object]) -> list[Any]:
    """Those that fit. A hint that fits none was misread, or is about something else, so then all stay."""
    return [item for item in items if fits(item)] or list(items)


def entries_for(op: str, op_db: Sequence[Any]) -> list[Any]:
    """By name, or else by running each entry once: `convolution` is the op behind six of them."""
    wanted = letters_of(re.sub(r"_backward\w*$", "", op))

    def named(fits: Callable[[str], bool]) -> list[Any]:
        return [entry for entry in op_db if any(fits(each.name) for each in [entry, *entry.aliases])]

    def reaches_it(entry: Any, samples: int = 1) -> bool:
        return any(wanted in ops_on_the_cpu(call) for call in samples_of(entry, "float32", samples))

    words = set(re.findall(r"[a-z]{3,}", op.replace("aten::", "").replace("upsample", "interpolate")))
    akin = named(lambda name: not words.isdisjoint(re.findall(r"[a-z]{3,}", name)))

    return (
        named(lambda name: letters_of(name) in (wanted, f"nnfunctional{wanted}"))
        or named(lambda name: letters_of(name.rpartition(".")[2]) == wanted)
        or [entry for entry in akin if reaches_it(entry, MOST_SAMPLES)]
        or [entry for entry in op_db if reaches_it(entry)]
    )


def with_shapes(call: SampleCall, shapes: list[list[int]]) -> SampleCall:
    """The first tensors get these shapes, and so do those that had the first one's. Each keeps its range of values."""
    import torch

    tensors = call.tensors
    wanted = {id(tensor): shapes[0] for tensor in tensors if tensor.shape == tensors[0].shape}
    wanted.update({id(tensor): shape for tensor, shape in zip(tensors, shapes)})

    def resized(tensor: Any) -> Any:
        if id(tensor) not in wanted or not tensor.numel():
            return tensor
        values, shape = tensor.detach().flatten(), wanted[id(tensor)]
        picked = values[torch.randint(len(values), shape)]
        if picked.is_floating_point():  # a value between two others makes no ties, and stays in the op's domain
            share = torch.rand(shape).to(picked.dtype)
            picked = picked * share + values[torch.randint(len(values), shape)] * (1 - share)
        return picked.requires_grad_(tensor.requires_grad)

    return call.with_tensors(resized)


def in_layout(tensor: Any, layout: str) -> Any:
    import torch

    plain = tensor.detach()
    if layout == "channels_last" and plain.dim() in (4, 5):
        plain = plain.contiguous(memory_format=torch.channels_last if plain.dim() == 4 else torch.channels_last_3d)
    elif layout == "offset":
        plain = torch.stack([plain, plain])[1]
    elif layout == "non_contiguous":
        plain = torch.stack([plain, plain], dim=-1)[..., 0]
    return plain.requires_grad_(tensor.requires_grad)


def changed(calls: list[SampleCall], change: Callable[[SampleCall], SampleCall], most: int) -> list[SampleCall]:
    """The first changed calls that the CPU accepts, or else the calls as they were."""
    with IGNORING_ERRORS:
        return list(itertools.islice(filter(ops_on_the_cpu, map(change, calls)), most)) or calls
    return calls


def needs_double_precision(call: SampleCall) -> bool:
    """MPS refuses such a sample by design, and a build that catches that error could never be clear."""
    dtypes = [getattr(each, "dtype", each) for each in [*call.args, *call.kwargs.values(), *call.tensors]]
    return any(str(dtype) in ("torch.float64", "torch.complex128") for dtype in dtypes)


def calls_of(entry: Any, op: str, dtype: str, hints: Hints) -> list[SampleCall]:
    calls = samples_of(entry, dtype, MOST_SAMPLES, hints.backward, in_place=op.endswith("_"))
    calls = [call for call in calls if dtype == "float64" or not needs_double_precision(call)]
    traced = [(call, ops_on_the_cpu(call)) for call in calls]
    accepted = [(call, ops) for call, ops in traced if ops]
    calls = [call for call, _ in narrowed(accepted, lambda pair: letters_of(op) in pair[1])]
    calls = narrowed(calls, lambda call: any(str(value) in hints.words for value in call.kwargs.values()))
    of_the_rank = narrowed(calls, lambda call: [tensor.dim() for tensor in call.tensors[:1]] == [hints.rank])
    # A sample of another rank may take a shape that these refuse, as they may have to broadcast with other inputs.
    others = [call for call in calls if hints.shapes and not any(call is each for each in of_the_rank)]
    calls = of_the_rank + others
    if hints.options:
        calls = changed(calls, lambda call: replace(call, kwargs={**call.kwargs, **hints.options}), MOST_CALLS)
    if hints.shapes:
        most = min(MOST_CALLS, max(MOST_ELEMENTS // max(math.prod(hints.shapes[0]), 1), 1))
        calls = changed(calls, lambda call: with_shapes(call, hints.shapes), most)
    elif hints.rank and not any(tensor.dim() == hints.rank for call in calls for tensor in call.tensors[:1]):
        shape = [2] * (hints.rank - 1) + [5]
        calls = changed(calls, lambda call: with_shapes(call, [shape]), MOST_CALLS)
    if layout := hints.layout:
        calls = changed(calls, lambda call: call.with_tensors(lambda tensor: in_layout(tensor, layout)), MOST_CALLS)
    return calls


def takes_the_shape(call: SampleCall, hints: Hints) -> bool:
    return [list(tensor.shape) for tensor in call.tensors[:1]] == hints.shapes[:1]


def calls_in(dtype: str, entries: list[Any], op: str, hints: Hints) -> list[SampleCall]:
    calls = [call for entry in entries for call in calls_of(entry, op, dtype, hints)]
    if hints.shapes:
        calls = narrowed(calls, lambda call: takes_the_shape(call, hints))
        calls = list({str(call): call for call in calls}.values())  # many samples differed only in their shapes
    return calls[:: math.ceil(len(calls) / MOST_CALLS) or 1]


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """The probe follows each call and line of a program, which would make loading torch's samples take a minute."""
    profiler, tracer = sys.getprofile(), sys.gettrace()
    sys.setprofile(None)
    sys.settrace(None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.settrace(tracer)
        sys.setprofile(profiler)


def load_op_db() -> Sequence[Any]:
    if "expecttest" not in sys.modules and importlib.util.find_spec("expecttest") is None:
        # torch's test library takes only a base class from it, which the samples do not use.
        sys.modules["expecttest"] = SimpleNamespace(TestCase=unittest.TestCase)  # type: ignore[assignment]
    return importlib.import_module("torch.testing._internal.common_methods_invocations").op_db  # type: ignore[no-any-return]


def sample_calls(op: str, hints: Hints) -> list[SampleCall]:
    """Calls with their tensors on the CPU, which has accepted each of them."""
    import torch

    with unobserved():
        entries = entries_for(op, load_op_db())
        entries = narrowed(entries, lambda entry: entry.variant_test_name.replace("-", "_") in hints.words)
        entries = entries[:MOST_ENTRIES]
        torch.default_generator.manual_seed(0)
        if hints.dtypes:
            calls = [call for dtype in hints.dtypes for call in calls_in(dtype, entries, op, hints)]
        else:
            calls = next(filter(None, (calls_in(dtype, entries, op, hints) for dtype in USUAL_DTYPES)), [])
    if not calls:
        raise LookupError(f"this torch has no sample of {op} that fits the report and runs on the CPU")
    return calls
