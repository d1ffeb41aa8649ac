"""Records the program's calls, both of torch functions and of the ops below them, and which of them fail."""

from __future__ import annotations

import os
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Callable, Iterator

from repro_runner.probe.calls.capture import CallCapture, intercepting_unseen_functions
from repro_runner.probe.calls.data import MOST_SAVED_BYTES, RecordedCall
from repro_runner.probe.interception import in_every_thread, intercepting_functions, intercepting_ops
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.checking import op_checker_for
from repro_runner.probe.op_check.operands import OpCall
from repro_runner.probe.plan import Plan
from repro_runner.probe.timing.stalls import StallWatcher
from repro_runner.probe.watcher import Watcher

MOST_DISTINCT_CALLS = 1000
MOST_FORMS_OF_A_FUNCTION = 64  # so that one function with ever new arguments leaves room for the others
MOST_RAISING_CALLS = 40
MOST_JOURNALED_VALUES = 2 * MOST_SAVED_BYTES
EVERY_OP = "*"


@dataclass(eq=False)
class NotedCall:
    """`within` is the torch function that made this call of an op."""

    call: RecordedCall
    likeness: str
    within: NotedCall | None = None
    has_returned: bool = False
    has_raised: bool = False

    @cached_property
    def facts(self) -> dict[str, Any]:
        return {"call": self.call.as_fields(), "within": self.within and self.within.call.as_fields()}


class ThreadState(threading.local):
    is_own_work = False
    function: NotedCall | None = None
    """The torch function that is under way."""


class CallRecorder:
    """In its task, `wrong_ops` lists the ops to check, and `save_values_of` those whose inputs to keep."""

    def __init__(self, watcher: Watcher, on_call: Callable[[NotedCall], None] | None = None) -> None:
        self._watcher, self._on_call = watcher, on_call
        self._journal = watcher.journal
        self._wrong_ops = set(watcher.plan.task.get("wrong_ops", []))
        self._saved_ops = watcher.plan.task.get("save_values_of", [])
        self._checker = op_checker_for(watcher)
        self._distinct: dict[str, NotedCall] = {}
        self._forms: Counter[str] = Counter()
        self._thread, self._one_check_at_a_time = ThreadState(), threading.RLock()
        self._raising_calls = self._journaled_values = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        with intercepting_unseen_functions(self._run_function), in_every_thread(self._recording_a_thread):
            yield

    @contextmanager
    def _recording_a_thread(self) -> Iterator[None]:
        with intercepting_ops(self._run_op), intercepting_functions(self._run_function):
            yield

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        was_own_work, self._thread.is_own_work = self._thread.is_own_work, True
        try:
            yield
        finally:
            self._thread.is_own_work = was_own_work

    def _run_function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._thread.is_own_work or hasattr(function, "_schema"):
            return function(*args, **kwargs)
        with self._own_work():
            noted = self._noted(function, args, kwargs)
        outer, self._thread.function = self._thread.function, noted
        try:
            return self._run(noted, lambda: function(*args, **kwargs))
        finally:
            self._thread.function = outer

    def _run_op(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._thread.is_own_work:
            return op(*args, **kwargs)
        with self._own_work():
            noted = self._noted(op, args, kwargs)
            if noted and noted.call.op in self._wrong_ops:
                return self._run(noted, lambda: self._run_checked(noted, OpCall(op, args, kwargs)))
            return self._run(noted, lambda: op(*args, **kwargs))

    def _run_checked(self, noted: NotedCall, call: OpCall) -> Any:
        with self._one_check_at_a_time:
            result, outcome = self._checker.run(call)
        if outcome.mistake:
            self._journal.note_call(kind="wrong", **noted.facts)
            self._wrong_ops.discard(noted.call.op)
            if not self._wrong_ops:
                os._exit(0)  # the rest of the program has nothing to add
        return result

    def _noted(self, function: Any, args: Any, kwargs: dict[str, Any]) -> NotedCall | None:
        """None for a call that is not on the device, or has no plain form. Like calls share the first one's values."""
        try:
            capture = CallCapture(function, args, kwargs)
            if not capture.uses_device:
                return None
            likeness = capture.call.likeness() + (self._thread.function.likeness if self._thread.function else "")
            known = self._distinct.get(likeness)
            if known and capture.call.op not in self._saved_ops:
                return known
            has_room = self._journaled_values < MOST_JOURNALED_VALUES
            saves_all = capture.call.op in self._saved_ops or (EVERY_OP in self._saved_ops and has_room)
            call = capture.in_full(saves_all)
        except Exception:  # recording must never be what fails
            return None
        noted = NotedCall(call, likeness, self._thread.function)
        is_full = len(self._distinct) >= MOST_DISTINCT_CALLS or self._forms[call.function] >= MOST_FORMS_OF_A_FUNCTION
        if known or is_full:
            noted.has_returned = True  # so it is journaled only if it fails
            return noted
        self._distinct[likeness] = noted
        self._forms[call.function] += 1
        return noted

    def _run(self, noted: NotedCall | None, run: Callable[[], Any]) -> Any:
        if noted is None:
            return run()
        if self._on_call and self._distinct.get(noted.likeness) is noted:
            self._on_call(noted)
        with self._journal.under_way(kind="under_way", **noted.facts):
            try:
                result = run()
                self._synchronize()  # or else a GPU would fail during some later call
            except Exception as error:
                self._note_raised(noted, error)
                raise
        if not noted.has_returned:
            self._note_returned(noted, result)
        return result

    def _synchronize(self) -> None:
        with self._own_work():
            self._watcher.synchronize()

    def _note_raised(self, noted: NotedCall, error: Exception) -> None:
        if not noted.has_raised and self._raising_calls < MOST_RAISING_CALLS:
            self._raising_calls += 1
            self._journal.note_call(kind="raised", message=str(error)[:2000], **noted.facts)
        noted.has_raised = True

    def _note_returned(self, noted: NotedCall, result: Any) -> None:
        noted.has_returned = True
        noted.call = replace(noted.call, returns_several=isinstance(result, (tuple, list)))
        calls = [noted.call, noted.within.call] if noted.within else [noted.call]
        values = sum(len(tensor.data or b"") for call in calls for tensor in call.tensors)
        if self._journaled_values < MOST_JOURNALED_VALUES or values < MOST_SAVED_BYTES / MOST_DISTINCT_CALLS:
            self._journaled_values += values
            self._journal.note_call(kind="returned", call=noted.call.as_fields(), within=noted.facts["within"])


def recording_calls(plan: Plan, journal: Journal) -> Watcher:
    watcher = Watcher(plan, journal)
    watcher.surroundings.append(CallRecorder(watcher).recording)
    return watcher


def recording_until_a_stall(plan: Plan, journal: Journal) -> Watcher:
    """Ends a program that hangs, which leaves its call under way."""
    watcher = StallWatcher(plan, journal)
    watcher.surroundings.append(CallRecorder(watcher).recording)
    return watcher
