"""The memory that checking a large call takes, over that of the call's own tensors. Needs Linux and the test extra.

The device is the CPU with a small error planted in place, so the check goes all the way, and the device itself takes
nothing beyond the call's tensors. Each call runs in a fresh process.
"""

import re
import sys
from multiprocessing import get_context
from pathlib import Path

import torch

from repro_runner.probe.op_check.operands import OpCall, is_tensor, leaves
from tests.op_check.devices import aten, checker_of

BAR = 4
ELEMENTS = 2**25


def values(*shape, dtype=torch.float32):
    return torch.empty(shape or ELEMENTS, dtype=dtype).uniform_()


CALLS = {
    "exp, float32": lambda: (aten.exp.default, values()),
    "mul_, float16": lambda: (aten.mul_.Scalar, values(dtype=torch.float16), 3),
    "sum, float32": lambda: (aten.sum.default, values()),
    "mm with a large result, float32": lambda: (aten.mm.default, values(2**12, 4), values(4, ELEMENTS // 2**12)),
    "clone, float16": lambda: (aten.clone.default, values(dtype=torch.float16)),
    "sort, float32": lambda: (aten.sort.default, values(2**18, 32)),
    "normal_, float16": lambda: (aten.normal_.default, values(dtype=torch.float16)),
}


def memory(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def slightly_wrong(call):
    result = call.run()
    call.outputs(result)[0].mul_(1.2)
    return result


def measure(name: str) -> tuple[int, int, bool]:
    torch.set_num_threads(1)
    op, *args = CALLS[name]()
    inputs = {id(value): value.nbytes for value in args if is_tensor(value)}
    before = memory("VmRSS")
    result, outcome = checker_of(slightly_wrong).run(OpCall(op, args, {}))
    results = sum(value.nbytes for value in leaves(result) if id(value) not in inputs)
    return sum(inputs.values()) + results, memory("VmHWM") - before - results, bool(outcome.mistake)


def main() -> bool:
    holds = True
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in CALLS:
            own, extra, is_caught = pool.apply(measure, [name])
            print(f"{name}: {extra / own:.2f} times its own {own >> 20} MiB (bar: {BAR}); error caught: {is_caught}")
            holds = holds and extra < BAR * own and is_caught
    return holds


if __name__ == "__main__":
    sys.exit(not main())
