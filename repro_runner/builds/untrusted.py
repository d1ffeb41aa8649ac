"""Installs a wheel that is anybody's code, so that nothing of it runs before the sandbox starts it.

An environment's interpreter runs its `.pth` files whenever it starts, and uv starts it to ask for its version and to
compile. So uv is done before the wheel is there, and after that only the base interpreter is ever started.
"""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from repro_runner.builds.installer import COMPANION_FLOORS, Installer, requirements
from repro_runner.builds.interpreter import LIBRARY_FOLDERS, Interpreter, inspect_interpreter
from repro_runner.builds.packages import module_of
from repro_runner.builds.unpacking import unpack_wheel
from repro_runner.builds.wheels import PythonVersion, Wheel
from repro_runner.errors import BuildUnavailable

WHEEL_FOLDER = "wheel"  # apart from site-packages, whose files uv shares with other builds
COMPILE_SECONDS = 600
MAX_TEXT_BYTES = 2**20
# A wheel's metadata only picks among these names. Its versions, links and other names are passed over.
TORCH_DEPENDENCIES = frozenset(
    {"filelock", "fsspec", "jinja2", "networkx", "packaging", "setuptools", "sympy", "typing-extensions"}
)


def install_untrusted(
    installer: Installer, folder: Path, wheel: Wheel, python_version: PythonVersion, packages: Sequence[str]
) -> None:
    assert wheel.path, "its catalog has fetched it"
    python = installer.make_environment(folder, python_version)
    unpacked = folder / WHEEL_FOLDER
    places = unpack_torch(wheel.path, unpacked)  # not on the interpreter's path yet
    wanted = sorted({*packages, *_dependencies(unpacked)})
    missing = [package for package in wanted if not _holds(places, module_of(package))]
    if companions := [package for package in missing if package in COMPANION_FLOORS]:
        raise BuildUnavailable(f"the program needs {companions[0]}, and there is none that was built for this torch")
    if missing:
        installer.add_without_torch(python, requirements(missing, wheel.version))
    _compile(python.resolve(), unpacked)
    site_packages = next(folder.glob("lib/python*/site-packages"))
    link = f"import os, site, sys; site.addsitedir(os.path.join(sys.prefix, {WHEEL_FOLDER!r}))\n"
    (site_packages / "torch-wheel.pth").write_text(link)


def unpack_torch(wheel: Path, folder: Path) -> list[Path]:
    """Unpacks a wheel that has to provide torch. Returns the folders from which its modules will be imported."""
    unpack_wheel(wheel, folder)
    places = [folder, *_extended_torches(folder)]
    if not _holds(places, "torch"):
        raise BuildUnavailable(f"{wheel.name} holds no torch")
    return places


def describe_untrusted(python: Path) -> Interpreter:
    """As `inspect_interpreter`, from the environment's files alone."""
    folder = python.parent.parent
    unpacked = folder / WHEEL_FOLDER
    base = inspect_interpreter(python.resolve())
    versions = [metadata.stem.removeprefix("torch-") for metadata in sorted(unpacked.glob("torch-*.dist-info"))]
    read_paths = (python, folder, *base.read_paths, *_extended_torches(unpacked))
    return Interpreter(python, versions[0] if versions else None, frozenset({"torch"}), read_paths)


def _extended_torches(unpacked: Path) -> Iterator[Path]:
    """A wheel may extend an installed torch, by naming its site-packages in a `.pth` file.

    The sandbox shows no other folder that it names, or it could name the user's home.
    """
    for file in sorted(unpacked.glob("*.pth")):
        for line in _start_of(file).splitlines():
            with suppress(OSError, ValueError, RuntimeError):
                place = Path(line).resolve()
                if Path(line).is_absolute() and place.name in LIBRARY_FOLDERS and _holds([place], "torch"):
                    yield Path(line)


def _holds(places: Sequence[Path], module: str) -> bool:
    return any((place / module / "__init__.py").is_file() or (place / f"{module}.py").is_file() for place in places)


def _dependencies(unpacked: Path) -> set[str]:
    names = set()
    for file in unpacked.glob("torch-*.dist-info/METADATA"):
        for line in HeaderParser().parsestr(_start_of(file)).get_all("Requires-Dist", []):
            with suppress(InvalidRequirement, RecursionError):
                names.add(str(canonicalize_name(Requirement(line).name)))
    return names & TORCH_DEPENDENCIES


def _start_of(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as content:
        return content.read(MAX_TEXT_BYTES).decode(errors="replace")


def _compile(base_python: Path, unpacked: Path) -> None:
    """A read-only build cannot compile later. This only parses the files, and one that fails is left as it is."""
    argv = [str(base_python), "-I", "-S", "-m", "compileall", "-qq", "-f", str(unpacked)]
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(
            argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=COMPILE_SECONDS, check=False
        )
