"""Proving that a program used the GPU, and moving a program to another device."""

from __future__ import annotations

import ast
import re
import sys
from types import FrameType
from typing import Any, Callable

from repro_runner.probe.backends import BACKENDS, CPU, REPORTED_BACKEND, Backend, running_backend, torch_function
from repro_runner.probe.counters import process_reader
from repro_runner.probe.failures import placed
from repro_runner.probe.journal import Journal

MOVED_HOOK = "__moved__"


class GpuWitness:
    """Notes the first tensor on the GPU. A torch mode could see it too, but would switch fast paths off."""

    def __init__(self, journal: Journal) -> None:
        import torch

        self._journal, self._tensor, self.seen = journal, torch.Tensor, False
        self._backend = running_backend()
        self._allocated, self._driver = self._backend.counter("allocated"), self._backend.counter("driver")
        self._idle_driver = self._driver()

    def confirm(self) -> None:
        if not self.seen:
            self.seen = True
            self._journal.note("gpu_used")

    def observe(self, *values: object) -> None:
        if self.seen:
            return
        # Empty tensors take no memory, and old releases have no counters.
        on_gpu = any(issubclass(type(value), self._tensor) and self._is_on_gpu(value) for value in values)
        if on_gpu or self._allocated() > 0 or self._driver() > self._idle_driver:
            self.confirm()

    def observe_each_call(self) -> None:
        """A temporary tensor may be gone by the next sample. The hook takes itself out at the first one."""

        def hook(frame: FrameType, event: str, function: Any) -> None:
            if event == "c_return":
                self.observe(getattr(function, "__self__", None))
                if self.seen:
                    sys.setprofile(None)

        sys.setprofile(hook)

    def _is_on_gpu(self, tensor: Any) -> bool:
        try:
            return bool(tensor.device.type == self._backend.name)
        except Exception:  # a tensor subclass that is still being built
            return False


def gpus_to_leave(target: Backend) -> list[Backend]:
    """The GPUs whose code is moved to the target: the one that reports are about, and any other that works here.

    Code for a GPU that this machine lacks stays as it is, since the program's own checks keep it from running.
    """
    others = [backend for backend in BACKENDS.values() if backend.is_gpu and backend is not target]
    return [backend for backend in others if backend is REPORTED_BACKEND or backend.is_available()]


def stand_ins_on(target: Backend) -> dict[str, Any]:
    """What the functions of `torch.mps` and the like do in a program that was moved to the target."""
    stand_ins: dict[str, Any] = {
        "is_available": lambda: True,
        "is_built": lambda: True,
        "synchronize": lambda *_: target.synchronize(),
        "empty_cache": target.empty_cache,
        "manual_seed": torch_function(f"{target.name}.manual_seed") or (lambda *_: None),
        "set_per_process_memory_fraction": lambda *_: None,
        "recommended_max_memory": process_reader(),
    }
    for backend in BACKENDS.values():
        for counter, path in backend.public_counters.items():
            read = target.counter(counter) if target.is_gpu else process_reader()
            stand_ins[path.rpartition(".")[2]] = ignoring_arguments(read)
    return stand_ins


def ignoring_arguments(read: Callable[[], int]) -> Callable[..., int]:
    return lambda *_: read()


class ToDevice(ast.NodeTransformer):
    """Rewrites the program and leaves torch alone: torch asks the same questions, and has to hear the truth."""

    def __init__(self, target: Backend = CPU) -> None:
        self._target = target
        self.leaving = [backend.name for backend in gpus_to_leave(target)]
        self.stand_ins = stand_ins_on(target)

    def moved_text(self, text: str) -> str:
        for name in self.leaving:
            text = re.sub(rf"(^|=){name}(:\d*)?$", rf"\1{self._target.name}\2", text)
        return text

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            node.value = self.moved_text(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        names_an_attribute = isinstance(node.func, ast.Name) and node.func.id in ("getattr", "hasattr")
        return node if names_an_attribute else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = getattr(node.value, "attr", None) or getattr(node.value, "id", None)
        if owner not in self.leaving or node.attr not in self.stand_ins:
            return self.generic_visit(node)
        node.value = ast.copy_location(ast.Name(MOVED_HOOK, ast.Load()), node)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.AST]:
        if (node.module or "").rpartition(".")[2] not in self.leaving:
            return [node]
        replaced = [name for name in node.names if name.name in self.stand_ins]
        return [node, *(placed(f"{name.asname or name.name} = {MOVED_HOOK}.{name.name}", node) for name in replaced)]
