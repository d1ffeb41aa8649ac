"""One record for each device: all that the rest of the code may know about it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, Callable

from repro_runner.probe.journal import NOT_MEASURED


def torch_function(*paths: str) -> Callable[[], Any] | None:
    """The first of these dotted paths below `torch` that this release has."""
    import torch

    for path in paths:
        found: Any = functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch)
        if callable(found):
            return found  # type: ignore[no-any-return]
    return None


@dataclass(frozen=True)
class Backend:
    """Functions are named by their paths below `torch`, with a second path where an old release differs."""

    name: str
    """torch's device type, which is also its module below `torch` and, in capitals, its dispatch key."""
    title: str
    """What a sentence calls it."""
    is_gpu: bool = True
    uses_the_hosts_memory: bool = True
    """Its tensors may count in the memory of the process too."""
    availability: tuple[str, ...] = ()
    synchronizing: tuple[str, ...] = ()
    emptying_cache: tuple[str, ...] = ()
    counters: dict[str, str] = field(default_factory=dict)
    """What the probe reads for `allocated` and `driver`. A private binding is best: no program has replaced it."""
    public_counters: dict[str, str] = field(default_factory=dict)
    """The same counters, as a reporter's program or a drafted test reads them."""
    generator: Callable[[Any], Any] = lambda torch: torch.default_generator
    environment: dict[str, str] = field(default_factory=dict)
    """Set before torch is imported, unless the report sets them."""
    device_files: tuple[str, ...] = ()
    """Patterns for what the Linux sandbox has to admit."""
    out_of_memory: str = "(?!)"
    """A pattern for its allocator's error, without the sizes that differ from run to run."""
    gpu_fault: str = "(?!)"
    """A pattern for what it prints or raises when queued work has failed."""

    def is_available(self) -> bool:
        ask = torch_function(*self.availability)
        return not self.is_gpu or (ask is not None and bool(ask()))

    def synchronize(self) -> None:
        self._call(self.synchronizing)

    def empty_cache(self) -> None:
        self._call(self.emptying_cache)

    def counter(self, name: str) -> Callable[[], int]:
        """Reading it neither synchronizes nor frees anything. MPS has no counters before torch 2.0."""
        read = torch_function(self.counters[name], self.public_counters[name]) if name in self.counters else None
        return read or (lambda: NOT_MEASURED)

    def default_generator(self) -> Any:
        import torch

        return self.generator(torch)

    @staticmethod
    def _call(paths: tuple[str, ...]) -> None:
        function = torch_function(*paths)
        if function:
            function()


def cuda_generator(torch: Any) -> Any:
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device()]


CPU = Backend("cpu", "CPU", is_gpu=False)
MPS = Backend(
    "mps",
    "MPS",
    availability=("backends.mps.is_available",),
    synchronizing=("_C._mps_deviceSynchronize", "_C._mps_synchronize"),
    emptying_cache=("_C._mps_emptyCache",),
    counters={"allocated": "_C._mps_currentAllocatedMemory", "driver": "_C._mps_driverAllocatedMemory"},
    public_counters={"allocated": "mps.current_allocated_memory", "driver": "mps.driver_allocated_memory"},
    generator=lambda torch: torch._C._mps_get_default_generator(),
    out_of_memory="MPS backend out of memory",
    # Metal prints the first and goes on. From torch 2.15, the next wait for the GPU raises the second.
    gpu_fault="command buffer exited with error status|MPS command buffer execution failed",
)
CUDA = Backend(
    "cuda",
    "CUDA",
    uses_the_hosts_memory=False,
    availability=("cuda.is_available",),
    synchronizing=("cuda.synchronize",),
    emptying_cache=("cuda.empty_cache",),
    counters={"allocated": "cuda.memory_allocated", "driver": "cuda.memory_reserved"},
    public_counters={"allocated": "cuda.memory_allocated", "driver": "cuda.memory_reserved"},
    generator=cuda_generator,
    # By default cuDNN rounds float32 inputs to ten bits, which the op check would rightly call wrong.
    environment={"NVIDIA_TF32_OVERRIDE": "0"},
    device_files=("/dev/nvidia*", "/sys/module/nvidia*"),
    out_of_memory="CUDA out of memory",
)
BACKENDS = {backend.name: backend for backend in (MPS, CUDA, CPU)}
REPORTED_BACKEND = MPS
"""The one that reports are about. A run on any other moves their code there."""

_running = [REPORTED_BACKEND]


def running_backend() -> Backend:
    """The one that this process runs its program on."""
    return _running[0]


def select_backend(name: str) -> Backend:
    _running[0] = BACKENDS[name]
    return _running[0]
