"""Proving that a program used the GPU, and moving an MPS program to the CPU."""

from __future__ import annotations

import ast
import re
import sys
from types import FrameType
from typing import Any

from repro_runner.probe.counters import mps_call, process_reader
from repro_runner.probe.journal import Journal


def gpu_is_available() -> bool:
    import torch

    return hasattr(torch.backends, "mps") and bool(torch.backends.mps.is_available())


class GpuWitness:
    """Notes the first tensor on the GPU. A torch mode could see it too, but would switch fast paths off."""

    def __init__(self, journal: Journal) -> None:
        import torch

        self._journal, self._tensor, self.seen = journal, torch.Tensor, False
        self._allocated, self._driver = mps_call("currentAllocatedMemory"), mps_call("driverAllocatedMemory")
        self._idle_driver = self._driver()

    def confirm(self) -> None:
        if not self.seen:
            self.seen = True
            self._journal.note("gpu_used")

    def look(self, *values: object) -> None:
        if self.seen:
            return
        # Empty tensors take no memory, and old releases have no counters.
        on_gpu = any(issubclass(type(value), self._tensor) and self._is_on_gpu(value) for value in values)
        if on_gpu or self._allocated() > 0 or self._driver() > self._idle_driver:
            self.confirm()

    def look_after_each_call(self) -> None:
        """A temporary tensor may be gone by the next sample. The hook takes itself out at the first one."""

        def hook(frame: FrameType, event: str, function: Any) -> None:
            if event == "c_return":
                self.look(getattr(function, "__self__", None))
                if self.seen:
                    sys.setprofile(None)

        sys.setprofile(hook)

    @staticmethod
    def _is_on_gpu(tensor: Any) -> bool:
        try:
            return bool(tensor.device.type == "mps")
        except Exception:  # a tensor subclass that is still being built
            return False


def text_for_cpu(text: str) -> str:
    return re.sub(r"(^|=)mps(:\d*)?$", r"\1cpu\2", text)


class ToCpu(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            node.value = text_for_cpu(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        names_an_attribute = isinstance(node.func, ast.Name) and node.func.id in ("getattr", "hasattr")
        return node if names_an_attribute else self.generic_visit(node)


def stub_mps_functions() -> None:
    """Let a program that was moved to the CPU take its MPS branches."""
    import torch

    process = process_reader()
    stubs: dict[str, Any] = {
        **dict.fromkeys(["is_available", "is_built"], lambda: True),
        **dict.fromkeys(["current_allocated_memory", "driver_allocated_memory", "recommended_max_memory"], process),
        **dict.fromkeys(["synchronize", "empty_cache", "set_per_process_memory_fraction"], lambda *_: None),
    }

    def for_the_program(stub: Any, original: Any) -> Any:
        # torch asks the same questions, and has to hear the truth.
        return lambda *args: (stub if sys._getframe(1).f_globals.get("__name__") == "__main__" else original)(*args)

    for module in (getattr(torch, "mps", None), getattr(torch.backends, "mps", None)):
        for name, stub in stubs.items():
            if hasattr(module, name):
                setattr(module, name, for_the_program(stub, getattr(module, name)))
