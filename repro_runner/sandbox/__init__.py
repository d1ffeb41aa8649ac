"""Runs a stranger's program where it can do no harm, within limits on time, memory, processes and disk."""

import platform

from repro_runner.errors import SandboxUnavailable
from repro_runner.probe.backends import BACKENDS
from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.records.repro import Exit
from repro_runner.sandbox.base import Sandbox, Unconfined
from repro_runner.sandbox.bubblewrap import Bubblewrap
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.folders import read_untrusted, scratch_folder
from repro_runner.sandbox.seatbelt import Seatbelt
from repro_runner.sandbox.selftest import self_test

__all__ = ["Command", "Exit", "Sandbox", "choose_sandbox", "read_untrusted", "scratch_folder", "self_test"]


def choose_sandbox(enabled: bool = True, device: Device = DEFAULT_DEVICE) -> Sandbox:
    """Never falls back: a sandbox that cannot be had raises SandboxUnavailable. It admits no GPU but this one."""
    if not enabled:
        return Unconfined()
    if platform.system() == "Linux":
        return Bubblewrap(BACKENDS[device].device_files)
    if platform.system() == "Darwin":
        return Seatbelt()
    raise SandboxUnavailable(f"there is no sandbox for {platform.system()}: use macOS or Linux")
