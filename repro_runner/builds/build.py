"""A torch that is ready to run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Build:
    name: str
    python: Path
    version: str | None
    """What the installed distribution calls itself; None if it does not say."""
    read_paths: tuple[Path, ...]
    """What a sandbox must show for this interpreter to work."""
    note: str = ""
    """How this build differs from the one asked for."""
    position: int | None = None
    """Its place among the job's CI wheels, oldest first."""
    is_trusted: bool = True
    """False for a wheel that is anybody's code. Its interpreter may start only inside the sandbox."""
    variables: tuple[tuple[str, str], ...] = ()
    """What its programs are told, such as where their models are."""
