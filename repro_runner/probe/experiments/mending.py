"""An experiment on an exception: mends the reporter's own calls that torch refuses by design, and checks the values."""

from __future__ import annotations

import inspect
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, Callable

from repro_runner.probe.backends import running_backend
from repro_runner.probe.failures import is_in_program
from repro_runner.probe.interception import in_every_thread, intercepting_functions
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.operands import is_on_gpu, is_tensor, leaves
from repro_runner.probe.op_check.values import checking_values
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher

TO_NUMPY = ("numpy", "__array__")
CONVERSIONS = ("to", "tensor", "as_tensor", "asarray", "new_tensor", "type_as", "copy_")
MAY_MIX_DEVICES = ("__getitem__", "__setitem__", "index_put", "index_put_", "copy_", "to")


@dataclass
class TorchCall:
    function: Any
    args: Any
    kwargs: Any

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", ""))

    @property
    def values(self) -> list[Any]:
        return leaves([self.args, self.kwargs])

    def with_changed(self, is_faulty: Callable[[Any], bool], change: Callable[[Any], Any]) -> TorchCall | None:
        """None if no argument has the fault: then the error does not come from what the reporter passed."""

        def changed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: changed(part) for key, part in value.items()}
            if type(value) in (list, tuple):
                return type(value)(map(changed, value))
            return change(value) if is_faulty(value) else value

        if not any(map(is_faulty, self.values)):
            return None
        return TorchCall(self.function, changed(self.args), changed(self.kwargs))


def with_default_dtype(call: TorchCall) -> TorchCall:
    """A call that makes a tensor from nothing, with the dtype spelt out if the program made float64 the default."""
    import torch

    has_a_dtype = any(isinstance(value, torch.dtype) or hasattr(value, "dtype") for value in call.values)
    if has_a_dtype or torch.get_default_dtype() is not torch.float64:
        return call
    return TorchCall(call.function, call.args, {**call.kwargs, "dtype": torch.float64})


def numpy_from_cpu(call: TorchCall) -> TorchCall | None:
    if call.name not in TO_NUMPY:
        return None
    return call.with_changed(is_tensor, lambda tensor: tensor.detach().cpu())


def in_float32(call: TorchCall) -> TorchCall | None:
    """A float64 scalar beside a tensor on the GPU is allowed, so float64 data is mended only where it is moved."""
    import torch

    def is_float64(value: Any) -> bool:
        is_data = str(getattr(value, "dtype", "")).endswith("float64") and call.name in CONVERSIONS
        return value is torch.float64 or value is float or is_data

    def narrowed(value: Any) -> Any:
        if is_tensor(value):
            return value.float()
        return torch.float32 if value is torch.float64 or value is float else value.astype("float32")

    if call.name == "double":
        return TorchCall(torch.Tensor.float, call.args, call.kwargs)
    return call.with_changed(is_float64, narrowed)


def on_one_device(call: TorchCall) -> TorchCall | None:
    """Scalars, indices and lengths may stay on the CPU, so an error about those is torch's own."""
    devices = [value.device for value in call.values if is_tensor(value) and is_on_gpu(value)]
    if not devices or call.name in MAY_MIX_DEVICES:
        return None

    def is_left_behind(value: Any) -> bool:
        if not is_tensor(value) or is_on_gpu(value) or not value.dim():
            return False
        return bool(value.is_floating_point()) or call.name in ("embedding", "cross_entropy", "nll_loss")

    return call.with_changed(is_left_behind, lambda tensor: tensor.to(devices[0]))


def with_device_generator(call: TorchCall) -> TorchCall | None:
    import torch

    def is_for_the_cpu(value: Any) -> bool:
        return isinstance(value, torch.Generator) and value.device.type == "cpu"

    return call.with_changed(
        is_for_the_cpu, lambda old: torch.Generator(running_backend().name).manual_seed(old.initial_seed())
    )


# Each of torch's rules: its name in the contract, the words in which torch refuses, and the remedy.
USAGE_RULES = (
    ("numpy_of_device_tensor", r"can't convert \S+ device type tensor to numpy", numpy_from_cpu),
    ("numpy_of_graph_tensor", r"Can't call numpy\(\) on Tensor that requires grad", numpy_from_cpu),
    ("float64", r"doesn't support float64|float64 is not supported on MPS", in_float32),
    (
        "mixed_devices",
        r"(on|at) the same device|\) should be the same|is on cpu,? but expected"
        r"|Placeholder storage has not been allocated",
        on_one_device,
    ),
    (
        "cpu_generator",
        r"Expected a '\S+' (generator device|device type for generator) but found 'cpu'",
        with_device_generator,
    ),
)


def handed_over(entry: FrameType) -> list[Any]:
    """What the program gave to the method of a layer that it called: the arguments, and the layer's own tensors."""
    import torch

    names, more, keywords, variables = inspect.getargvalues(entry)
    given = leaves([variables.get(name) for name in [*names, more, keywords] if name])
    if entry.f_code.co_name == "__init__":
        return [*given, torch.get_default_dtype()]
    for layer in [value for value in given if isinstance(value, torch.nn.Module)]:
        given += [*layer.parameters(), *layer.buffers()]
    return [*given, torch.float64] if is_among(float, given) else given


def is_among(value: Any, others: list[Any]) -> bool:
    """A view counts as the tensor that it is a view of."""
    base = value._base if is_tensor(value) else None
    return any(other is value or (base is not None and other is base) for other in others)


def is_the_layers_user_at_fault(call: TorchCall, mended: TorchCall, entry: FrameType) -> bool:
    """Whether each value that was mended came from the program, which an input that an earlier layer made did too."""
    if call.name == "double":
        return True
    given = handed_over(entry) + [value for value in call.values[:1] if is_tensor(value) and not is_on_gpu(value)]
    return all(is_among(value, given) for value in call.values if not is_among(value, mended.values))


def reporters_line(call: TorchCall, mended: TorchCall, frame: FrameType | None) -> int | None:
    """The program's line, if the call is the reporter's own. A call that torch or a library makes up is not.

    A layer's call counts where the faulty value is one that the program passed to the layer or owns as its
    weights, and so does any library's attempt to read a tensor as an array.
    """
    import torch

    package = Path(torch.__file__).parent
    passes_on = tuple(str(package / name) for name in ("overrides.py", "_tensor.py", "utils/_device.py"))
    entry = None  # the outermost method of a layer
    while frame and not is_in_program(frame):
        file, is_the_function = frame.f_code.co_filename, frame.f_code.co_name == call.name
        if file.startswith(str(package / "nn" / "modules")) and call.name != "__array__":
            entry = frame
        elif not (file.startswith(passes_on) or is_the_function or call.name == "__array__"):
            return None
        frame = frame.f_back
    if frame is None or (entry and not is_the_layers_user_at_fault(call, mended, entry)):
        return None
    return frame.f_lineno


def mending(plan: Plan, journal: Journal) -> Watcher:
    watcher, mender = checking_values(plan, journal), Mender(journal)
    watcher.surroundings.append(lambda: in_every_thread(lambda: intercepting_functions(mender.run)))
    return watcher


class Mender:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._mended: set[tuple[str, int]] = set()

    def run(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        call, caller = TorchCall(function, args, kwargs), sys._getframe(2)  # the frame between is the hook's
        try:
            return call.function(*call.args, **call.kwargs)
        except (TypeError, RuntimeError) as error:
            for mistake, words, remedy in USAGE_RULES:
                if not re.search(words, str(error)):
                    continue
                refused = with_default_dtype(call) if mistake == "float64" else call
                mended = remedy(refused)
                line = reporters_line(refused, mended, caller) if mended else None
                if line and mended:
                    self._note_mend(mistake, call, line)
                    return mended.function(*mended.args, **mended.kwargs)
            raise

    def _note_mend(self, mistake: str, call: TorchCall, line: int) -> None:
        if (mistake, line) not in self._mended:
            self._mended.add((mistake, line))
            subject = "numpy" if call.name in TO_NUMPY else call.name
            self._journal.note("changed", kind="usage", mistake=mistake, subject=subject, line=line)
