"""Wrong results: runs each MPS op again on the CPU, on the same inputs, and notes the first that disagrees."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from repro_runner.probe.comparison import copy_to_cpu, describe_tensor, disagreement
from repro_runner.probe.references import (
    CPU_REFERENCES,
    INDEX_OPS,
    NO_VALUES,
    UNIQUE_OUTPUTS,
    VECTOR_OPS,
    draws_random_numbers,
)
from repro_runner.probe.watcher import Watcher


def leaves(value: Any) -> list[Any]:
    parts = value.values() if isinstance(value, dict) else value
    return [leaf for part in parts for leaf in leaves(part)] if isinstance(value, (list, tuple, dict)) else [value]


def is_tensor(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor)


def is_on_gpu(value: Any) -> bool:
    return getattr(value.device if is_tensor(value) else value, "type", None) == "mps"


def on_cpu(value: Any, copies: dict[int, Any]) -> Any:
    """A tensor that is passed twice is copied once, so that `x.add_(x)` means the same."""
    if isinstance(value, dict):
        return {name: on_cpu(part, copies) for name, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [on_cpu(part, copies) for part in value]
    if is_tensor(value):
        if id(value) not in copies:
            copies[id(value)] = copy_to_cpu(value) if is_on_gpu(value) else value.detach().clone()
        return copies[id(value)]
    return sys.modules["torch"].device("cpu") if is_on_gpu(value) else value


def first_disagreement(actual: list[Any], expected: list[Any]) -> str | None:
    import torch

    for ours, theirs in zip(actual, expected):
        if is_tensor(ours) and is_tensor(theirs):
            difference = disagreement(copy_to_cpu(ours), theirs)
        elif isinstance(ours, (bool, int, float)) and theirs is not None:
            difference = disagreement(torch.tensor(ours, device="cpu"), torch.tensor(theirs, device="cpu"))
        else:
            continue
        if difference:
            return difference
    return None


class Undecidable(Exception):
    """The results differ, but both may be right."""


def ambiguous_disagreement(name: str, ours: list[Any], theirs: list[Any], source: Any, is_stable: bool) -> str | None:
    """Indices may differ among ties, and vectors in their signs or within a repeated value."""
    if name in VECTOR_OPS:
        if first_disagreement([part.cpu().abs() for part in ours], [part.abs() for part in theirs]):
            raise Undecidable
    elif name in INDEX_OPS and (difference := first_disagreement(ours[1:], theirs[1:])):
        if is_stable or source.unique().numel() == source.numel():
            return f"indices: {difference}"
        raise Undecidable
    return None


class ShadowWatcher(Watcher):
    _is_checking = _has_diverged = _uses_compiler = False

    def compile(self, source: str, path: Path) -> CodeType:
        self._uses_compiler = bool(re.search(r"(?<!\bre)\.compile\b|_dynamo", source))
        return super().compile(source, path)

    def watch(self, code: CodeType) -> None:
        if self.plan.untouched or not self.witness:
            return super().watch(code)
        try:
            from torch.utils._python_dispatch import TorchDispatchMode
        except ImportError:  # torch 1.12
            return super().watch(code)
        self._filename = code.co_filename
        self._noted: set[tuple[str, str]] = set()
        self._calls: list[str] = []
        members = {
            "__torch_dispatch__": lambda _, op, types, args=(), kwargs=None: self._run(op, args, kwargs or {}),
            "_should_skip_dynamo": lambda: self._uses_compiler,  # skipping it takes seconds of imports
        }
        sys.setprofile(self._follow_calls)
        with type("Shadow", (TorchDispatchMode,), members)():
            self.execute(code)
        if self._uses_compiler:  # nothing is compiled under a dispatch mode
            self.journal.note("op", status="unchecked", op="torch.compile", caller=None)
        return self.synchronize()

    def _follow_calls(self, frame: FrameType, event: str, function: Any) -> None:
        """An op is often part of another: the report says `linear` where the dispatcher says `addmm`."""
        if self._is_checking or not event.startswith("c_"):
            return
        if is_tensor(getattr(function, "__self__", None)) or str(function.__module__).startswith("torch"):
            self._calls[:] = [*self._calls, function.__name__] if event == "c_call" else self._calls[:-1]

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._has_diverged or not any(map(is_on_gpu, leaves([args, kwargs]))):
            return op(*args, **kwargs)
        assert self.witness
        self.witness.confirm()
        self._is_checking = True
        try:
            return self._run_checked(op, args, kwargs)
        finally:
            self._is_checking = False

    def _run_checked(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = op._schema.name.split("::")[-1]
        if name in NO_VALUES:
            return op(*args, **kwargs)
        if draws_random_numbers(op, args, kwargs) or UNIQUE_OUTPUTS.get(name) == ():
            self._note_op("random" if name not in UNIQUE_OUTPUTS else "unchecked", op)
            return op(*args, **kwargs)
        try:
            cpu_args, cpu_kwargs = on_cpu([args, kwargs], {})
            expected = CPU_REFERENCES.get(name, op)(*cpu_args, **cpu_kwargs)
        except Exception:
            self._note_op("unchecked", op)
            return op(*args, **kwargs)
        result = op(*args, **kwargs)
        # Inputs are compared too: ops write to them, and not all declare it.
        ours, theirs = leaves([result]), leaves([expected])
        positions = [i for i in UNIQUE_OUTPUTS.get(name, range(len(theirs))) if i < len(ours)]
        inputs = leaves([args, kwargs])
        try:
            difference = first_disagreement([ours[i] for i in positions], [theirs[i] for i in positions])
            difference = difference or first_disagreement(inputs, leaves([cpu_args, cpu_kwargs]))
            source, is_stable = next(iter(cpu_args), None), bool(kwargs.get("stable"))
            difference = difference or ambiguous_disagreement(name, ours, theirs, source, is_stable)
        except Exception:
            self._note_op("unchecked", op)
            return result
        self._note_op("checked", op)
        if difference:
            self._note_divergence(op, inputs, difference)
        return result

    def _note_op(self, status: str, op: Any) -> None:
        if (status, op._schema.name) not in self._noted:
            self._noted.add((status, op._schema.name))
            if status != "checked" or self.plan.journal:
                self.journal.note("op", status=status, op=op._schema.name, caller=self._current_caller())

    def _current_caller(self) -> str | None:
        node = getattr(sys.modules["torch"]._C, "_current_autograd_node", lambda: None)()
        return str(node.name()) if node else self._calls[-1] if self._calls else None

    def _note_divergence(self, op: Any, inputs: list[Any], difference: str) -> None:
        self._has_diverged = True
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename != self._filename:
            frame = frame.f_back
        self.journal.note(
            "divergence",
            op=op._schema.name,
            caller=self._current_caller(),
            line=frame.f_lineno if frame else None,
            inputs=[describe_tensor(value) for value in inputs if is_tensor(value)][:16],
            error=difference,
        )
