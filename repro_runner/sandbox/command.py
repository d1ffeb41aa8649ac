"""What goes into a sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Deadline:
    """A time on the monotonic clock, which another thread may move while the program runs."""

    at: float


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: Path
    """The working directory, HOME, the parent of TMPDIR and the one place where writes last."""
    read_paths: Sequence[Path]
    environment: Mapping[str, str]
    """Added to a few harmless defaults. Nothing of the runner's own environment is passed on."""
    seconds: float
    memory_bytes: int
    processes: int = 64
    """Room for a DataLoader or torch.compile with a worker on each core of the largest Mac."""
    disk_bytes: int = 2 * 2**30
    """Room for a checkpoint of a mid-sized model."""
    output_bytes: int = 2**20
    """How much of each stream is kept: half from its start, half from its end."""
    deadline: Deadline | None = None
    """Takes the place of `seconds`."""
