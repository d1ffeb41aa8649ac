"""Proving that a program used the GPU, and moving an MPS program to the CPU."""

from __future__ import annotations

import ast
import re
import sys
from types import FrameType
from typing import Any

from repro_runner.probe.counters import mps_call, process_reader
from repro_runner.probe.failures import placed
from repro_runner.probe.journal import Journal

MPS_HOOK = "__mps__"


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

    def observe(self, *values: object) -> None:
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
                self.observe(getattr(function, "__self__", None))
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
    """Rewrites the program and leaves torch alone: torch asks the same questions, and has to hear the truth."""

    def __init__(self) -> None:
        sizes = ["current_allocated_memory", "driver_allocated_memory", "recommended_max_memory"]
        actions = ["synchronize", "empty_cache", "set_per_process_memory_fraction", "manual_seed"]
        self.stand_ins: dict[str, Any] = {
            **dict.fromkeys(["is_available", "is_built"], lambda: True),
            **dict.fromkeys(sizes, process_reader()),
            **dict.fromkeys(actions, lambda *_: None),
        }

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            node.value = text_for_cpu(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        names_an_attribute = isinstance(node.func, ast.Name) and node.func.id in ("getattr", "hasattr")
        return node if names_an_attribute else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = getattr(node.value, "attr", None) or getattr(node.value, "id", None)
        if owner != "mps" or node.attr not in self.stand_ins:
            return self.generic_visit(node)
        node.value = ast.copy_location(ast.Name(MPS_HOOK, ast.Load()), node)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.AST]:
        replaced = [name for name in node.names if (node.module or "").endswith(".mps") and name.name in self.stand_ins]
        return [node, *(placed(f"{name.asname or name.name} = {MPS_HOOK}.{name.name}", node) for name in replaced)]
