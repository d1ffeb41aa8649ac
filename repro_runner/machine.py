"""Describes the machine that a Result was measured on."""

import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from repro_runner.records.result import Machine

ROSETTA_FAULT = (
    "this Python runs under Rosetta, where the newest torch is 2.2: install repro-runner with an arm64 Python"
)


def describe_machine(sandbox_name: str) -> Machine:
    ram_bytes = psutil.virtual_memory().total
    if platform.system() == "Darwin":
        # platform.mac_ver() says 10.16 or 16.0 in a Python that was built with an older SDK.
        macos = _sysctl("kern.osproductversion") or platform.mac_ver()[0]
        chip = _sysctl("machdep.cpu.brand_string") or platform.machine()
        return Machine(system=f"macOS {macos}", chip=chip, ram_bytes=ram_bytes, macos=macos, sandbox=sandbox_name)
    kernel = ".".join(re.findall(r"\d+", platform.release())[:2])
    return Machine(system=f"{platform.system()} {kernel}", chip=_cpu_name(), ram_bytes=ram_bytes, sandbox=sandbox_name)


def is_virtual_mac() -> bool:
    return platform.system() == "Darwin" and _sysctl("kern.hv_vmm_present") == "1"


def is_under_rosetta() -> bool:
    """Whether this is an Intel Python on Apple Silicon."""
    return platform.system() == "Darwin" and platform.machine() == "x86_64" and _is_apple_silicon()


def _is_apple_silicon() -> bool:
    """/usr/sbin/sysctl tells the first if it is translated too, and the second if it runs natively."""
    return "1" in (_sysctl("sysctl.proc_translated"), _sysctl("hw.optional.arm64"))


def _sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True, check=False).stdout.strip()


def _cpu_name() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M):
            return " ".join(named[1].split())
    return platform.machine()
