"""Apple's C++ compiler, which torch.compile needs for the CPU.

/usr/bin/clang++ only looks the real compiler up, through a cache that the user's other programs trust too. The sandbox
must not write to that cache, so a program is told where the real compiler is.
"""

import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

COMMAND_LINE_TOOLS = Path("/Library/Developer/CommandLineTools")


@dataclass(frozen=True)
class Toolchain:
    developer: Path
    programs: Path
    sdk: Path
    installation: Path
    """All that the compiler reads."""

    @property
    def environment(self) -> dict[str, str]:
        return {
            "DEVELOPER_DIR": str(self.developer),
            "SDKROOT": str(self.sdk),
            "CC": str(self.programs / "clang"),
            "CXX": str(self.programs / "clang++"),
        }


def find_toolchain() -> Toolchain | None:
    """The Command Line Tools if they are installed, and otherwise the selected Xcode."""
    return toolchain_in(COMMAND_LINE_TOOLS) or _selected_toolchain()


def toolchain_in(developer: Path) -> Toolchain | None:
    developer = developer.resolve()
    if developer.parent.name == "Contents":  # Xcode.app/Contents/Developer
        programs = developer / "Toolchains/XcodeDefault.xctoolchain/usr/bin"
        sdk = developer / "Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk"
        toolchain = Toolchain(developer, programs, sdk, installation=developer.parents[1])
    else:
        toolchain = Toolchain(developer, developer / "usr/bin", developer / "SDKs/MacOSX.sdk", installation=developer)
    return toolchain if (toolchain.programs / "clang++").exists() else None


def _selected_toolchain() -> Toolchain | None:
    with suppress(OSError, subprocess.CalledProcessError):
        selected = subprocess.check_output(["/usr/bin/xcode-select", "-p"], text=True, stderr=subprocess.DEVNULL)
        return toolchain_in(Path(selected.strip()))
    return None
