"""Where and how a report is run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.records.repro import Limits
from triagebot.report.spec import ReproSpec


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    builds: Sequence[str] = ()
    """Each is `reported`, `stable`, `nightly`, a version, NAME=PYTHON or NAME=FILE.whl. Default: the first three."""
    device: Device | None = None
    """Naming one runs a report even if it is out of scope."""
    limits: Limits = field(default_factory=Limits)
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables for the script."""
    wheels: Path | None = None
    """Take torch builds from this folder alone."""
    sandbox: bool = True
    out: Path | None = None
    """A folder for the logs of the trials, and for what is saved afterwards."""
    progress: Callable[[str], None] = lambda message: None
    """Called with a line for each step."""

    @property
    def chosen_device(self) -> Device:
        return self.device or DEFAULT_DEVICE

    def forces(self, spec: ReproSpec) -> bool:
        """Whether a person has asked for a run that the App would not start by itself, as of one of torch's tests."""
        return self.device is not None or (spec.in_scope and spec.test is not None)
