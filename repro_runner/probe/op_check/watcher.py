"""Wrong results: checks each op that the program runs on the device, and notes those that are not right."""

from __future__ import annotations

import re
import sys
import threading
from collections import Counter
from types import CodeType, FrameType
from typing import Any, Callable

from repro_runner.probe.interception import in_every_thread, intercepting_ops
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.checking import op_checker_for, run_and_wait
from repro_runner.probe.op_check.comparison import describe_tensor
from repro_runner.probe.op_check.compiled import COMPILER, check_compiled_graphs
from repro_runner.probe.op_check.op_log import OpLog
from repro_runner.probe.op_check.operands import OpCall, is_tensor
from repro_runner.probe.op_check.outcomes import OpOutcome
from repro_runner.probe.op_check.references import NO_VALUES
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher

ALL_OPS = "every op"  # what is unchecked on a torch that has no dispatch mode


class ThreadState(threading.local):
    is_checking = False
    calls: tuple[str, ...] = ()
    """The torch functions that are under way. Only the main thread's are followed."""


class OpCheckWatcher(Watcher):
    skips_teardown = True

    def __init__(self, plan: Plan, journal: Journal) -> None:
        super().__init__(plan, journal)
        self.handle: Callable[[OpCall], Any] = self.check
        """Gets each op that the program calls. An experiment may replace it."""
        self.run_on_device: Callable[[OpCall], Any] = run_and_wait
        """Gives the result that is checked. An experiment may replace it too."""
        self._log = OpLog(journal, lists_checked_ops=bool(journal.folder))
        self._like_calls: Counter[object] = Counter()
        self._thread, self._one_at_a_time = ThreadState(), threading.RLock()
        self._has_compiled = False

    def watch(self, code: CodeType) -> None:
        if self.plan.untouched or not self.witness:
            return super().watch(code)
        try:
            from torch.utils._python_dispatch import TorchDispatchMode  # noqa: F401
        except ImportError:  # torch 1.12
            self._note_unchecked(ALL_OPS, "this torch has no dispatch mode")
            return super().watch(code)
        self._checker = op_checker_for(self, self.run_on_device, self.source)
        uses_compiler = bool(re.search(r"(?<!\bre\.)\bcompile\b|\b_dynamo|\b_inductor", self.source))
        if uses_compiler:
            check_compiled_graphs(self._note_graph)
        sys.setprofile(self._follow_calls)
        try:
            with in_every_thread(lambda: intercepting_ops(self._on_op, lets_compile=uses_compiler)):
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
        if frame.f_globals is intercepting_ops.__globals__:  # the hook's own calls are no part of the program
            return
        if is_tensor(getattr(function, "__self__", None)) or str(function.__module__).startswith("torch"):
            calls = self._thread.calls
            self._thread.calls = (*calls, function.__name__) if event == "c_call" else calls[:-1]

    def current_caller(self) -> str | None:
        node = getattr(sys.modules["torch"]._C, "_current_autograd_node", lambda: None)()
        if node:
            return str(node.name())
        return self._thread.calls[-1] if self._thread.calls else None

    def _on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        was_checking, self._thread.is_checking = self._thread.is_checking, True
        try:
            return self.handle(OpCall(op, args, kwargs))
        finally:
            self._thread.is_checking = was_checking

    def check(self, call: OpCall) -> Any:
        """Runs the call, and checks it if it is on the device."""
        if not call.uses_gpu:
            return call.run()
        assert self.witness
        self.witness.confirm()
        with self._one_at_a_time:
            return self._check_on_device(call)

    def _check_on_device(self, call: OpCall) -> Any:
        name = call.schema.name
        if call.name in NO_VALUES or self._log.is_known_wrong(name) or self._has_seen_enough(call):
            return call.run()
        if name in self.plan.skip_op:
            result, outcome = call.run(), OpOutcome("unchecked", "it was skipped on request")
        else:
            result, outcome = self._checker.run(call)
        inputs = [describe_tensor(tensor) for tensor in call.tensors] if outcome.mistake else []
        self._log.note(name, self.current_caller(), outcome, inputs)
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
