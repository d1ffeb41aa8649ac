"""Wrong results: checks each op that the program runs on the device, and notes those that are not right."""

from __future__ import annotations

import re
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Callable, Iterator

from repro_runner.probe.backends import running_backend
from repro_runner.probe.op_check.checking import OpChecker
from repro_runner.probe.op_check.comparison import describe_tensor
from repro_runner.probe.op_check.compiled import COMPILER, check_compiled_graphs
from repro_runner.probe.op_check.cpu_runs import ReferenceMarker
from repro_runner.probe.op_check.draws import DrawCheck
from repro_runner.probe.op_check.op_log import OpLog
from repro_runner.probe.op_check.operands import OpCall, is_on_gpu, is_tensor, leaves
from repro_runner.probe.op_check.outcomes import OpOutcome
from repro_runner.probe.op_check.references import NO_VALUES
from repro_runner.probe.op_check.repeats import Repeats
from repro_runner.probe.watcher import Watcher

ALL_OPS = "every op"  # what is unchecked on a torch that has no dispatch mode


@contextmanager
def lazy_signs_applied() -> Iterator[None]:
    """Below a dispatch mode torch ignores lazy conjugation and negation, which complex kernels use inside."""
    import torch

    with ExitStack() as guards:
        with suppress(AttributeError, TypeError):  # an old torch
            for key in (torch._C.DispatchKey.Conjugate, torch._C.DispatchKey.Negative):
                guards.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        yield


def is_made_of_other_ops(op: Any) -> bool:
    """Such an op reaches a dispatch mode whole only in inference mode."""
    import torch

    with suppress(AttributeError, RuntimeError):
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        is_composite = has_kernel(op.name(), "CompositeImplicitAutograd") and hasattr(op, "_op_dk")
        own_keys = (
            running_backend().name.upper(),
            "CompositeExplicitAutograd",
            "CompositeExplicitAutogradNonFunctional",
        )
        return bool(is_composite and not any(has_kernel(op.name(), key) for key in own_keys))
    return False


@contextmanager
def in_each_new_thread(new_mode: Callable[[], Any]) -> Iterator[None]:
    """Runs each thread that the program starts under a mode of its own, since a dispatch mode belongs to one thread."""
    start = threading.Thread.start

    def start_under_a_mode(thread: Any) -> None:
        run = thread.run

        def run_under_a_mode() -> None:
            with new_mode():
                run()

        thread.run = run_under_a_mode
        start(thread)

    threading.Thread.start = start_under_a_mode  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        threading.Thread.start = start  # type: ignore[method-assign]


class ThreadState(threading.local):
    is_checking = False
    calls: tuple[str, ...] = ()
    """The torch functions that are under way. Only the main thread's are followed."""


class OpCheckWatcher(Watcher):
    _source = ""
    _has_compiled = False

    def compile(self, source: str, path: Path) -> CodeType:
        self._source = source
        return super().compile(source, path)

    def watch(self, code: CodeType) -> None:
        if self.plan.untouched or not self.witness:
            return super().watch(code)
        self._log = OpLog(self.journal, lists_checked_ops=bool(self.plan.journal))
        try:
            from torch.utils._python_dispatch import TorchDispatchMode
        except ImportError:  # torch 1.12
            self._note_unchecked(ALL_OPS, "this torch has no dispatch mode")
            return super().watch(code)
        draws = DrawCheck(self._run_and_wait, self._source)
        marker, repeats = ReferenceMarker(self.plan.journal), Repeats(self._run_and_wait)
        self._checker = OpChecker(self._run_and_wait, marker, draws, self.plan.ceiling, repeats)
        self._like_calls: Counter[object] = Counter()
        self._is_composite: dict[object, bool] = {}
        self._thread, self._one_at_a_time = ThreadState(), threading.RLock()
        uses_compiler = bool(re.search(r"(?<!\bre\.)\bcompile\b|\b_dynamo|\b_inductor", self._source))
        members = {
            "__torch_dispatch__": lambda _, op, types, args=(), kwargs=None: self._run(op, args, kwargs or {}),
            "_should_skip_dynamo": lambda: uses_compiler,  # skipping it takes seconds of imports
            "ignore_compile_internals": staticmethod(lambda: uses_compiler),  # without it, nothing is compiled
        }
        if uses_compiler:
            check_compiled_graphs(self._note_graph)
        self._new_mode = type("OpCheckMode", (TorchDispatchMode,), members)
        sys.setprofile(self._follow_calls)
        try:
            with self._new_mode(), in_each_new_thread(self._new_mode):
                self.execute(code)
        finally:
            if uses_compiler and not self._has_compiled:
                self._note_unchecked(COMPILER, "nothing was compiled while each op was checked")
        return self.synchronize()

    def _note_graph(self, outcome: OpOutcome, inputs: list[str]) -> None:
        self._has_compiled = True
        self._log.note(COMPILER, None, outcome, inputs)

    def _note_unchecked(self, what: str, reason: str) -> None:
        self._log.note(what, None, OpOutcome("unchecked", reason), [])

    def _follow_calls(self, frame: FrameType, event: str, function: Any) -> None:
        """An op is often part of another: the report says `linear` where the dispatcher says `addmm`."""
        if self._thread.is_checking or not event.startswith("c_"):
            return
        if is_tensor(getattr(function, "__self__", None)) or str(function.__module__).startswith("torch"):
            calls = self._thread.calls
            self._thread.calls = (*calls, function.__name__) if event == "c_call" else calls[:-1]

    def _current_caller(self) -> str | None:
        node = getattr(sys.modules["torch"]._C, "_current_autograd_node", lambda: None)()
        if node:
            return str(node.name())
        return self._thread.calls[-1] if self._thread.calls else None

    def _run_and_wait(self, call: OpCall) -> Any:
        """Waiting completes a non-blocking copy, and lets an error that the device raises late reach the program."""
        result = call.run()
        self.synchronize()
        return result

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        was_checking, self._thread.is_checking = self._thread.is_checking, True
        try:
            with lazy_signs_applied():
                if not any(map(is_on_gpu, leaves([args, kwargs]))):
                    return op(*args, **kwargs)
                assert self.witness
                self.witness.confirm()
                with self._one_at_a_time:
                    return self._run_on_device(OpCall(op, args, kwargs))
        finally:
            self._thread.is_checking = was_checking

    def _run_on_device(self, call: OpCall) -> Any:
        import torch

        name = call.schema.name
        if call.op not in self._is_composite:
            self._is_composite[call.op] = is_made_of_other_ops(call.op)
        if self._is_composite[call.op]:
            with self._new_mode():
                return call.op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *call.args, **call.kwargs)
        if call.name in NO_VALUES or self._log.is_known_wrong(name) or self._has_seen_enough(call):
            return call.run()
        if name in self.plan.skip_op:
            result, outcome = call.run(), OpOutcome("unchecked", "it was skipped on request")
        else:
            result, outcome = self._checker.run(call)
        inputs = [describe_tensor(tensor) for tensor in call.tensors] if outcome.mistake else []
        self._log.note(name, self._current_caller(), outcome, inputs)
        return result

    def _has_seen_enough(self, call: OpCall) -> bool:
        if self.plan.first_calls is None:
            return False
        try:
            likeness = call.likeness()
        except RuntimeError:  # a tensor with no strides
            return False
        self._like_calls[likeness] += 1
        return self._like_calls[likeness] > self.plan.first_calls
