"""Functions of the first release that only other programs still call. `former_names.py` leads here."""

import re
from collections.abc import Callable
from typing import Any

from repro_runner.probe.backends import MPS, torch_function
from repro_runner.probe.comparison import copy_to_cpu, disagreement
from repro_runner.probe.journal import NOT_MEASURED
from repro_runner.probe.operands import is_tensor


def mps_call(name: str) -> Callable[[], int]:
    return torch_function(f"_C._mps_{name}") or (lambda: NOT_MEASURED)


def gpu_is_available() -> bool:
    return MPS.is_available()


def text_for_cpu(text: str) -> str:
    return re.sub(r"(^|=)mps(:\d*)?$", r"\1cpu\2", text)


def first_disagreement(actual: list[Any], expected: list[Any]) -> str | None:
    import torch

    for ours, theirs in zip(actual, expected, strict=False):
        if isinstance(ours, bool | int | float) and theirs is not None:
            ours, theirs = torch.tensor(ours, device="cpu"), torch.tensor(theirs, device="cpu")
        if is_tensor(ours) and is_tensor(theirs) and (difference := disagreement(copy_to_cpu(ours), theirs)):
            return difference
    return None
