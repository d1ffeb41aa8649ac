"""The sandbox for this machine."""

import platform

from repro_runner.errors import SandboxUnavailable
from repro_runner.sandbox.base import Sandbox, Unconfined
from repro_runner.sandbox.bubblewrap import Bubblewrap
from repro_runner.sandbox.seatbelt import Seatbelt

SANDBOXES: dict[str, type[Sandbox]] = {"Linux": Bubblewrap, "Darwin": Seatbelt}


def choose_sandbox(enabled: bool = True) -> Sandbox:
    """Never falls back: a sandbox that cannot be had raises SandboxUnavailable."""
    if not enabled:
        return Unconfined()
    if platform.system() not in SANDBOXES:
        raise SandboxUnavailable(f"there is no sandbox for {platform.system()}: use macOS or Linux")
    return SANDBOXES[platform.system()]()
