"""A tiny torch that imports at once, for tests of many trials. Each build brings its own `torch.op`."""

import sysconfig
import textwrap
import venv
from pathlib import Path

SOURCE = """
import os, signal, sys, time, warnings
from types import SimpleNamespace as Namespace

__version__ = {version!r}
version = Namespace(git_version={commit!r})
memory = Namespace(allocated=0, driver=0, queued=0, cache={{}}, lost=[])
calls = 0


class Tensor:
    grad = grad_fn = None

    def __init__(self, size=0, device="mps"):
        self.shape, self.device = (size,), Namespace(type=device)
        self.data = b"x" * size if device == "cpu" else b""
        memory.allocated += size - len(self.data)

    def __del__(self):
        memory.allocated -= self.shape[0] - len(self.data)

    def untyped_storage(self):
        return Namespace(data_ptr=lambda: id(self), nbytes=lambda: self.shape[0])


def _synchronize():
    memory.queued = 0


_C = Namespace(
    _mps_currentAllocatedMemory=lambda: memory.allocated,
    _mps_driverAllocatedMemory=lambda: memory.driver + memory.queued + sum(memory.cache.values()),
    _mps_deviceSynchronize=_synchronize,
    _mps_emptyCache=memory.cache.clear,
)
mps = Namespace(
    synchronize=_synchronize, empty_cache=memory.cache.clear, driver_allocated_memory=_C._mps_driverAllocatedMemory
)
backends = Namespace(mps=Namespace(is_available=lambda: {has_gpu}))


def op(size=1, device="mps"):
    global calls
    calls += 1
    if device == "mps":
        memory.driver = max(memory.driver, 2**23)
        return fault(size)
    return cpu_fault(size)


def fault(size):
{fault}


def cpu_fault(size):
{cpu_fault}
"""
# Time passes only in calls of the op, so a minute's trial takes a moment, and a busy machine changes nothing.
OWN_CLOCK = """
clock, _op = Namespace(now=time.monotonic()), op


def _sleep(seconds):
    clock.now += seconds


def op(size=1, device="mps"):
    _sleep({seconds})
    return _op(size, device)


time.monotonic, time.sleep = lambda: clock.now, _sleep
"""
COMMIT = "0123456789" * 4


def write_build(folder: Path, version: str, fault="pass", has_gpu: bool = True, op_seconds: float = 0) -> Path:
    """`fault` is the body of the op on the GPU, or a pair of that and its body on the CPU.

    With `op_seconds`, the build has a clock of its own, on which each call takes that long.
    """
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    bodies = (fault, "pass") if isinstance(fault, str) else fault
    on_gpu, on_cpu = (textwrap.indent(textwrap.dedent(body), "    ") for body in bodies)
    source = SOURCE.format(version=version, commit=COMMIT, has_gpu=has_gpu, fault=on_gpu, cpu_fault=on_cpu)
    if op_seconds:
        source += OWN_CLOCK.format(seconds=op_seconds)
    (packages / "torch.py").write_text(source)
    return folder / "bin" / "python"
