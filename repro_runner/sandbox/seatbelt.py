"""The macOS sandbox: a deny-by-default Seatbelt profile that leaves the GPU open."""

import mimetypes
import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from repro_runner.errors import SandboxUnavailable
from repro_runner.sandbox.base import Sandbox
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.folders import view_of

SANDBOX_EXEC = Path("/usr/bin/sandbox-exec")
FIXED_RULES = Path(__file__).with_name("seatbelt.sb")
CS_DARWIN_USER_TEMP_DIR = 65537  # <unistd.h>; Python has no names for these two
CS_DARWIN_USER_CACHE_DIR = 65538
METAL_CACHES = ("com.apple.metal", "com.apple.metalfe", "com.apple.gpuarchiver")
FRAMEWORK_PYTHON = "org.python.python"  # a bundled program has its caches below its bundle id
GRAPH_SCRATCH = "com.apple.MetalPerformanceShadersGraph"
COMMAND_LINE_TOOLS = Path("/Library/Developer/CommandLineTools")


@dataclass(frozen=True)
class UserFolders:
    home: Path
    cache: Path
    temp: Path

    @classmethod
    def current(cls) -> "UserFolders":
        cache, temp = os.confstr(CS_DARWIN_USER_CACHE_DIR), os.confstr(CS_DARWIN_USER_TEMP_DIR)
        if not (cache and temp):
            raise SandboxUnavailable("macOS gave this user no cache folder: log in as the user once")
        return cls(Path.home().resolve(), Path(cache).resolve(), Path(temp).resolve())

    @property
    def metal(self) -> list[Path]:
        """Where Metal writes, whatever HOME and TMPDIR say."""
        caches = [base / name for base in (self.cache, self.cache / FRAMEWORK_PYTHON) for name in METAL_CACHES]
        return [*caches, self.temp / GRAPH_SCRATCH]


@dataclass(frozen=True)
class Toolchain:
    """Apple's C++ compiler, which torch.compile needs for the CPU.

    /usr/bin/clang++ only looks the real compiler up, through a cache that the user's other programs trust too. The
    sandbox must not write to that cache, so a program is told where the real compiler is.
    """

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


class Seatbelt(Sandbox):
    name = "seatbelt"

    def __init__(self) -> None:
        if not SANDBOX_EXEC.exists():
            raise SandboxUnavailable(f"{SANDBOX_EXEC} is missing: use a macOS that has it")
        self._user = UserFolders.current()
        self._toolchain = find_toolchain()
        if self._toolchain:
            self.environment = self._toolchain.environment
        for folder in self._user.metal:
            folder.mkdir(parents=True, exist_ok=True)  # Metal aborts if it cannot create them

    def program_argv(self, command: Command) -> list[str]:
        rules = profile(command, self._user, self._toolchain)
        return [str(SANDBOX_EXEC), "-p", rules, *super().program_argv(command)]


def profile(command: Command, user: UserFolders, toolchain: Toolchain | None = None) -> str:
    folder = command.folder.resolve()
    compiler = [toolchain.installation] if toolchain else []
    view = view_of([*command.read_paths, *compiler, command.folder])
    # Python opens each of these that it can see, and fails if it may not.
    mime_tables = sorted({Path(name).resolve() for name in mimetypes.knownfiles})
    writable = [folder, *user.metal]
    on_the_way = {*view.links, *(parent for path in [*view.targets, *view.links] for parent in path.parents)}
    rules = [
        f"(allow file-read-metadata (require-not {_each('subpath', [user.home])}))",
        f"(allow file-read-metadata {_each('literal', sorted(on_the_way))})",
        f"(allow file-read* file-map-executable {_each('subpath', view.targets)})",
        f"(allow file-read* {_each('literal', mime_tables)})",
        f"(allow file-read* file-write* {_each('subpath', writable)})",
        _extension("com.apple.app-sandbox.read", [*view.targets, *user.metal, Path("/System/Library")]),
        _extension("com.apple.app-sandbox.read-write", writable),
        # DataLoader workers pass tensors over Unix sockets in TMPDIR.
        "(allow system-socket (socket-domain AF_UNIX))",
        f"(allow network-bind network-inbound (local unix-socket {_each('subpath', [folder])}))",
        f"(allow network-outbound (remote unix-socket {_each('subpath', [folder])}))",
    ]
    return "\n".join([FIXED_RULES.read_text(), *rules])


def _extension(kind: str, paths: list[Path]) -> str:
    """Lets the program lend these paths to the shader compiler, which is another process."""
    places = f"(require-any {_each('subpath', paths)})"
    return f'(allow file-issue-extension (require-all (extension-class "{kind}") {places}))'


def _each(kind: str, paths: Iterable[Path]) -> str:
    escaped = (str(path).replace("\\", "\\\\").replace('"', '\\"') for path in paths)
    return " ".join(f'({kind} "{path}")' for path in escaped)
