"""One pass over a program's calls, which reads the counters around each and notes its new shapes and scalars.

It needs to know nothing of the program's loops. It only suggests: a GPU's counters lag, and malloc reuses its blocks.
"""

from __future__ import annotations

import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any, Callable, Iterator

from repro_runner.probe.backends import BACKENDS, torch_function
from repro_runner.probe.calls.capture import CallCapture, intercepting_unseen_functions, names_of_callable
from repro_runner.probe.counters import counters_reader
from repro_runner.probe.interception import intercepting_functions, intercepting_ops, intercepting_path
from repro_runner.probe.leaks.tally import WAITS, Example, Family, Signature, Tally
from repro_runner.probe.op_check.operands import is_on_gpu, is_tensor, leaves

MADE_BY = "repro_runner.made_by"  # a key in an autograd node's metadata
MOST_NODES = 64  # that one function adds to the graph
# Functions that hand a tensor's values to Python, and so wait for the GPU.
READ_BACKS = {
    *("item", "tolist", "numpy", "cpu", "equal", "allclose", "is_nonzero"),
    *("__bool__", "__int__", "__float__", "__index__", "__repr__", "__format__"),
}


class ThreadState(threading.local):
    is_own_work = False
    ops: list[Example] | None = None
    """Those that the torch function under way has called."""


class OpPass:
    """Adds each call to the tally that `current` returns, or to none. A line is that of the nearest own file."""

    def __init__(self, device: str, current: Callable[[], Tally | None], is_own_file: Callable[[str], bool]) -> None:
        self._backend, self._read = BACKENDS[device], counters_reader(device)
        self._current, self._is_own_file = current, is_own_file
        self._thread = ThreadState()
        self._running_node = torch_function("_C._current_autograd_node") or (lambda: None)
        self._tracing_state = torch_function("_C._get_tracing_state") or (lambda: None)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watches the functions that no hook sees. Each working thread needs `watching_thread` as well."""
        with intercepting_unseen_functions(self._run_function), ExitStack() as wrappers:
            for path in (f"{module}.{wait}" for module in (self._backend.name, "accelerator") for wait in WAITS):
                if self._backend.is_gpu and torch_function(path):
                    wrappers.enter_context(intercepting_path(f"torch.{path}", self._run_wait))
            yield

    @contextmanager
    def watching_thread(self) -> Iterator[None]:
        with intercepting_ops(self._run_op), intercepting_functions(self._run_function):
            yield

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        """Keeps our own calls out of the tally, and our own errors out of the program."""
        was_own_work, self._thread.is_own_work = self._thread.is_own_work, True
        try:
            with suppress(Exception):
                yield
        finally:
            self._thread.is_own_work = was_own_work

    def _tally(self) -> Tally | None:
        return None if self._thread.is_own_work or self._tracing_state() else self._current()

    def _run_wait(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tally = self._tally()
        if tally:
            tally.waits["empty_cache" if function.__name__ == "empty_cache" else "synchronize"] += 1
        return function(*args, **kwargs)

    def _run_op(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tally = self._tally()
        if tally is None:
            return op(*args, **kwargs)

        def link(example: Example, result: Any) -> None:
            node = self._running_node()
            if self._thread.ops is not None:
                self._thread.ops.append(example)
            elif node is not None and example.forward is None and node.metadata.get(MADE_BY):
                example.forward = node.metadata[MADE_BY]
                example.line = node.metadata[MADE_BY].line

        return self._measured(tally, op, args, kwargs, link)

    def _run_function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tally = None if hasattr(function, "_schema") else self._tally()
        if tally is None:
            return function(*args, **kwargs)
        if names_of_callable(function) is None:
            result = function(*args, **kwargs)
        else:
            result = self._run_with_its_ops(tally, function, args, kwargs)
        with self._own_work():
            tally.waits["synchronize"] += reads_back(function, args, result)
        return result

    def _run_with_its_ops(self, tally: Tally, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        ops: list[Example] = []

        def link(example: Example, result: Any) -> None:
            example.returns_several = isinstance(result, (tuple, list))
            for op in ops:
                op.within = op.within or example
            mark_new_nodes(result, example)

        outer, self._thread.ops = self._thread.ops, ops
        try:
            return self._measured(tally, function, args, kwargs, link)
        finally:
            self._thread.ops = outer

    def _measured(
        self, tally: Tally, function: Any, args: Any, kwargs: dict[str, Any], link: Callable[[Example, Any], None]
    ) -> Any:
        """Runs the call between two readings. `link` is then given the example that stands for it, and its result."""
        signature = None
        with self._own_work():
            signature = signature_of(function, args, kwargs)
        family = tally.family_of(signature) if signature else None
        if signature is None or family is None:
            return function(*args, **kwargs)
        result, has_raised, before = None, True, self._read()
        try:
            result = function(*args, **kwargs)
            has_raised = False
            return result
        finally:
            after = self._read()
            with self._own_work():
                growth = beyond_the_result([now - then for now, then in zip(after, before)], result, args)
                novelties = family.novelties_of(signature, tally.is_warm)
                if family.wants_an_example(signature, novelties):
                    self._record(family, signature, novelties, function, args, kwargs)
                example = family.count(signature, novelties, growth)
                example.has_raised |= has_raised
                link(example, result)

    def _record(self, family: Family, signature: Signature, novelties: list[str], *call: Any) -> None:
        """It follows the call, since reading a tensor's values waits for the GPU."""
        family.is_recordable = bool(family.examples)  # unless what follows succeeds
        capture = CallCapture(*call)
        if capture.uses_device:
            family.add(signature, novelties, Example(capture.in_full(saves_all=False), family, self._own_line()))
            family.is_recordable = True

    def _own_line(self) -> str:
        frame: FrameType | None = sys._getframe()
        while frame and not self._is_own_file(frame.f_code.co_filename):
            frame = frame.f_back
        return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def signature_of(function: Any, args: Any, kwargs: dict[str, Any]) -> Signature:
    import torch

    kind: list[object] = [function, *kwargs]
    shapes: list[object] = []
    scalars: list[object] = []
    for argument in (*args, *kwargs.values()):
        for leaf in leaves(argument):
            if is_tensor(leaf):
                layout = (leaf.is_contiguous(), leaf.storage_offset() > 0) if leaf.layout == torch.strided else None
                kind.append((leaf.dtype, leaf.dim(), leaf.device, leaf.requires_grad, layout))
                shapes.append(tuple(leaf.shape))
            elif leaf is None or isinstance(leaf, (bool, str, torch.dtype, torch.device)):
                kind.append(leaf)
            elif isinstance(leaf, (int, float)):
                kind.append("number")
                is_a_size = isinstance(leaf, int) and leaf is not argument
                (shapes if is_a_size else scalars).append(leaf)
            else:
                kind.append((type(leaf), str(getattr(leaf, "dtype", ""))))
    return Signature(tuple(kind), tuple(shapes), tuple(scalars))


def beyond_the_result(growth: list[int], result: Any, args: Any) -> list[int]:
    """Takes off what a call's new tensors account for. The driver's counter follows them only in rare steps."""
    on_device = in_all = 0
    for tensor in filter(is_tensor, leaves(result)):
        if not tensor._is_view() and not any(tensor is argument for argument in args):
            size = tensor.numel() * tensor.element_size()
            in_all += size
            on_device += -(-size // 512) * 512 * is_on_gpu(tensor)
    allocated, driver, process = growth
    return [max(allocated - on_device, 0), max(driver, 0), max(process - in_all, 0)]


def mark_new_nodes(result: Any, example: Example) -> None:
    """Notes on each autograd node that a function has added which call made it."""
    nodes = [tensor.grad_fn for tensor in leaves(result) if is_tensor(tensor)]
    for node in nodes:  # which grows
        if node is not None and MADE_BY not in node.metadata and len(nodes) < MOST_NODES:
            node.metadata[MADE_BY] = example
            nodes += [earlier for earlier, _ in node.next_functions]


def reads_back(function: Any, args: Any, result: Any) -> bool:
    name = getattr(function, "__name__", "")
    is_copied = name in ("to", "copy_") and is_tensor(result) and not is_on_gpu(result)
    return (name in READ_BACKS or is_copied) and any(is_tensor(each) and is_on_gpu(each) for each in args)
