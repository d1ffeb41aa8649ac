"""The sandbox for this machine."""

import platform

from repro_runner.errors import SandboxUnavailable
from repro_runner.probe.backends import BACKENDS
from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.sandbox.base import Sandbox, Unconfined
from repro_runner.sandbox.bubblewrap import Bubblewrap
from repro_runner.sandbox.seatbelt import Seatbelt


def choose_sandbox(enabled: bool = True, device: Device = DEFAULT_DEVICE) -> Sandbox:
    """Never falls back: a sandbox that cannot be had raises SandboxUnavailable. It admits no GPU but this one."""
    if not enabled:
        return Unconfined()
    if platform.system() == "Linux":
        return Bubblewrap(BACKENDS[device].device_files)
    if platform.system() == "Darwin":
        return Seatbelt()
    raise SandboxUnavailable(f"there is no sandbox for {platform.system()}: use macOS or Linux")
