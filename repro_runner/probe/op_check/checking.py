"""Runs one call on the device and checks it by the rule for its kind."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from repro_runner.probe.backends import running_backend
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.allowance import compare_exactly
from repro_runner.probe.op_check.comparison import copy_to_cpu, describe_tensor, is_identical
from repro_runner.probe.op_check.draws import DrawCheck
from repro_runner.probe.op_check.operands import OpCall, is_tensor, leaves, storage_address
from repro_runner.probe.op_check.outcomes import CannotCheck, OpMistake, OpOutcome, unchecked_by
from repro_runner.probe.op_check.references import draws_random_numbers
from repro_runner.probe.op_check.repeats import Repeats
from repro_runner.probe.op_check.value_check import check_values, fits_in_float64
from repro_runner.probe.watcher import Watcher

COPIES_OF_A_CALL = 4  # what checking a large call may take, in multiples of its own tensors
LARGEST_GUARDED_STORAGE = 2**20  # elements
Judge = Callable[[Any], OpOutcome]


def storage_elements(tensor: Any) -> int:
    storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
    return int(storage.nbytes() // tensor.element_size())


def whole_storage(tensor: Any) -> Any:
    return tensor.detach().as_strided((storage_elements(tensor),), (1,), 0)


def with_layout_of(tensor: Any, storage: Any) -> Any:
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def view_layout(tensor: Any) -> tuple[object, ...]:
    """Which elements a view shows. The stride of a dimension of one element means nothing."""
    if not tensor.numel():
        return (tensor.shape,)
    steps = [step for size, step in zip(tensor.shape, tensor.stride()) if size > 1]
    return (tensor.shape, tensor.dtype, tensor.storage_offset(), *steps)


def check_view(call: OpCall, result: Any) -> OpOutcome:
    """A view computes nothing, so only its layout is compared, on memory that is never touched."""
    import torch

    def stand_in(leaf: Any) -> Any:
        if not is_tensor(leaf):
            return leaf
        return with_layout_of(leaf, torch.empty(storage_elements(leaf), dtype=leaf.dtype, device="cpu"))

    for actual, expected in zip(leaves(result), leaves(call.changed(stand_in).run())):
        if view_layout(actual) != view_layout(expected):
            error = f"it gave {describe_tensor(actual)}, against {describe_tensor(expected)} on the CPU"
            return OpOutcome(mistake=OpMistake(error))
    return OpOutcome()


class Bystanders:
    """The memory that a call has no business changing: its other inputs, and what lies around a view that it writes."""

    def __init__(self, call: OpCall, before: OpCall) -> None:
        written = {storage_address(tensor) for tensor in call.written}
        pairs = zip(call.tensors, before.tensors)
        self._inputs = [(tensor, copy) for tensor, copy in pairs if storage_address(tensor) not in written]
        self._view = self._surroundings = None
        if len(call.written) == 1 and not call.has_tag("inplace_view"):
            view = call.written[0]
            if 0 < view.numel() < storage_elements(view) <= LARGEST_GUARDED_STORAGE:
                self._view, self._layout = view, view_layout(view)
                self._surroundings = copy_to_cpu(whole_storage(view))

    def mistake(self) -> OpMistake | None:
        for tensor, copy in self._inputs:
            now = copy_to_cpu(tensor)
            if not is_identical(now, copy):
                change = compare_exactly(now, [copy], reference="before").mistake
                detail = change.error.partition("; it is off")[0] if change else "some values differ"
                return OpMistake(f"it changed its input {describe_tensor(tensor)}: {detail}")
        if self._view is not None and view_layout(self._view) == self._layout:
            now = copy_to_cpu(whole_storage(self._view))
            for storage in (now, self._surroundings):
                with_layout_of(self._view, storage).fill_(0)
            if not is_identical(now, self._surroundings):
                return OpMistake(f"it wrote outside the view that it was given, {describe_tensor(self._view)}")
        return None


class OpChecker:
    """`run_on_device` runs a call and waits for it. `ceiling` is the memory that a check may take, in bytes.

    The journal names the op while its reference runs, so that a crash there is known to be ours.
    """

    def __init__(
        self,
        run_on_device: Callable[[OpCall], Any],
        journal: Journal,
        draws: DrawCheck,
        ceiling: int,
        repeats: Repeats | None = None,
    ) -> None:
        self._run_on_device, self._journal, self._draws, self._ceiling = run_on_device, journal, draws, ceiling
        self._repeats = repeats

    def run(self, call: OpCall) -> tuple[Any, OpOutcome]:
        """The device's own result, or its own exception. Any failure of the check makes the call unchecked."""
        judge: Judge | None = None
        before: OpCall | None = None
        with self._journal.under_way(reference_of=call.schema.name):
            try:
                judge, before = self._prepare(call)
            except Exception as error:
                outcome = unchecked_by(error)
        result = self._run_on_device(call)
        if judge is None:
            return result, outcome
        outcome = self._judged(call, judge, result)
        is_right = outcome.status == "checked" and not outcome.mistake
        if self._repeats and before and is_right and self._is_worth_repeating(call, result):
            judge_outputs = partial(self._judged, call, partial(check_values, before))
            outcome.mistake = self._repeats.mistake(call, before, result, judge_outputs)
        return result, outcome

    def _judged(self, call: OpCall, judge: Judge, result: Any) -> OpOutcome:
        with self._journal.under_way(reference_of=call.schema.name):
            try:
                return judge(result)
            except Exception as error:
                return unchecked_by(error)

    @staticmethod
    def _is_worth_repeating(call: OpCall, result: Any) -> bool:
        """A random op has repeats of its own, and a large call has no room for more copies."""
        is_random = draws_random_numbers(call.op, call.args, call.kwargs)
        return not is_random and fits_in_float64(call.tensors, leaves(result))

    def _prepare(self, call: OpCall) -> tuple[Judge, OpCall | None]:
        """Returns what judges the call's result, and a copy of the call as it is before it runs. A view needs none."""
        self._require_plain_tensors(call)
        if call.is_view:
            return partial(check_view, call), None
        self._require_room(call.tensors)
        before = self._copied(call)
        if draws_random_numbers(call.op, call.args, call.kwargs):
            return self._draws.prepare(call, before), before
        bystanders = Bystanders(call, before)

        def judge(result: Any) -> OpOutcome:
            outputs = call.outputs(result)
            self._require_room([*call.tensors, *leaves(result)])
            outcome = check_values(before, outputs)
            if outcome.status == "checked" and not outcome.mistake:
                outcome.mistake = bystanders.mistake()
            return outcome

        return judge, before

    @staticmethod
    def _copied(call: OpCall) -> OpCall:
        if not call.name.startswith("as_strided"):
            return call.copied_to_cpu()
        # These ops reach into the storage beyond their argument.
        return call.changed(
            lambda leaf: with_layout_of(leaf, copy_to_cpu(whole_storage(leaf))) if is_tensor(leaf) else leaf
        )

    @staticmethod
    def _require_plain_tensors(call: OpCall) -> None:
        import torch

        for tensor in call.tensors:
            if tensor.layout != torch.strided or tensor.is_quantized or getattr(tensor, "is_nested", False):
                raise CannotCheck("sparse, nested and quantized tensors are not checked")
            if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
                raise CannotCheck(f"{type(tensor).__name__} runs its own ops")

    def _require_room(self, values: list[Any]) -> None:
        sizes = {id(value): value.numel() * value.element_size() for value in values if is_tensor(value)}
        if COPIES_OF_A_CALL * sum(sizes.values()) > self._ceiling:
            raise CannotCheck("its tensors are too large to copy")


def run_and_wait(call: OpCall) -> Any:
    """Waiting completes a non-blocking copy, and lets an error that the device raises late reach the program."""
    result = call.run()
    running_backend().synchronize()
    return result


def op_checker_for(
    watcher: Watcher, run_on_device: Callable[[OpCall], Any] = run_and_wait, source: str = ""
) -> OpChecker:
    draws = DrawCheck(run_on_device, source)
    return OpChecker(run_on_device, watcher.journal, draws, watcher.plan.ceiling, Repeats(run_on_device))
