"""Finds out what an interpreter holds, and which of its folders a stranger's program may see.

That is enough to import, and nothing personal.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro_runner.errors import BuildUnavailable

INTROSPECTION = Path(__file__).with_name("introspection.py")
ANSWER_SECONDS = 60  # it takes some 30 ms
LIBRARY_FOLDERS = ("site-packages", "dist-packages", "lib-dynload")
INSTALLATION_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
TORCH_PARTS = ("torch", "torchgen", "functorch", "torch.egg-info", "build/lib")
IMPORTABLE_SUFFIXES = (".py", ".so", ".dist-info", ".egg-info", ".libs")


@dataclass(frozen=True)
class Interpreter:
    python: Path
    torch_version: str | None
    modules: frozenset[str]
    """Which of torch and the modules asked about it can import."""
    read_paths: tuple[Path, ...]


def inspect_interpreter(python: Path, modules: Sequence[str] = ()) -> Interpreter:
    """Raises BuildUnavailable for a missing or broken interpreter. It need not have torch."""
    python = _located(python)
    answer = _ask(python, modules)
    # A shim such as pyenv's would not work in the sandbox; a venv's python names itself.
    python = Path(answer["executable"] or python)
    entries = [Path(entry) for entry in answer["path"] if entry]
    found = {name: [*map(Path, places)] for name, places in answer["modules"].items() if places}
    return Interpreter(
        python=python,
        torch_version=_torch_version(entries, found["torch"]) if "torch" in found else None,
        modules=frozenset(found),
        read_paths=(python, *_read_paths([*map(Path, answer["prefixes"])], entries, found.values())),
    )


def _located(python: Path) -> Path:
    """A venv's python is a link to its base, which has other packages; so the path is never resolved."""
    python = Path(os.path.expanduser(python))  # noqa: PTH111 - pathlib's raises on an unknown user
    if len(python.parts) == 1 and not os.path.lexists(python):
        python = Path(shutil.which(python) or python)
    return python.absolute()


def _ask(python: Path, modules: Sequence[str]) -> dict[str, Any]:
    argv = [str(python), "-I", str(INTROSPECTION), *modules]
    try:
        ended = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS, check=False)
    except FileNotFoundError:
        raise BuildUnavailable(f"there is no interpreter at {python}") from None
    except (OSError, ValueError) as error:
        raise BuildUnavailable(f"{python} cannot be run: {getattr(error, 'strerror', error)}") from None
    except subprocess.TimeoutExpired:
        raise BuildUnavailable(f"{python} did not answer within {ANSWER_SECONDS} s") from None
    for line in ended.stdout.splitlines():
        if ended.returncode == 0 and line.startswith(b'{"executable"'):
            return dict(json.loads(line))
    complaint = ended.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {ended.returncode}"]
    raise BuildUnavailable(f"{python} is not a working Python: {complaint[-1][:200]}")


def _read_paths(prefixes: list[Path], entries: list[Path], packages: Iterable[list[Path]]) -> list[Path]:
    paths = [path for prefix in dict.fromkeys(prefixes) for path in installation_paths(prefix)]
    for entry in entries:
        paths += [] if _is_within(entry, paths) else _import_paths(entry)
    for package in (place for places in packages for place in places):
        paths += [] if _is_within(package, paths) else _package_paths(package)
    return [path for path in dict.fromkeys(paths) if path.exists()]


def _is_within(path: Path, folders: list[Path]) -> bool:
    real = path.resolve()
    return any(path.is_relative_to(folder) and real.is_relative_to(folder.resolve()) for folder in folders)


def _torch_version(entries: list[Path], torch_folders: list[Path]) -> str | None:
    """The first distribution on the path, as pip sees it; a bare source tree has only its version.py."""
    for entry in entries:
        for metadata in entry.glob("torch-*.dist-info"):
            return metadata.stem.removeprefix("torch-")
    for folder in torch_folders:
        with suppress(OSError):
            if stated := re.search(r"^__version__ = ['\"](.+)['\"]", (folder / "version.py").read_text(), re.M):
                return stated[1]
    return None


def installation_paths(prefix: Path) -> list[Path]:
    """A Python installation or environment. One made in the home or working folder is shown only in part."""
    if _is_personal(prefix):
        return [prefix / part for part in INSTALLATION_PARTS]
    return [prefix]


def _import_paths(entry: Path) -> list[Path]:
    """An entry of sys.path. A source checkout also holds .git, .env and the like, so only its code is shown."""
    if entry.name in LIBRARY_FOLDERS or not entry.is_dir():
        return [entry]
    if _is_personal(entry):
        return [entry / part for part in TORCH_PARTS] if (entry / "torch").is_dir() else []
    code = [path for path in entry.iterdir() if path.suffix in IMPORTABLE_SUFFIXES or _is_package(path)]
    return [*code, entry / "build/lib"]


def _package_paths(package: Path) -> list[Path]:
    """A package that an import hook finds outside sys.path, as in an editable install."""
    if _is_personal(package):
        return []
    return [package.parent / part for part in TORCH_PARTS] if package.name == "torch" else [package]


def _is_package(path: Path) -> bool:
    try:
        return (path / "__init__.py").exists()
    except OSError:
        return False


def _is_personal(folder: Path) -> bool:
    personal = [Path.home(), Path.home() / ".local"]
    with suppress(FileNotFoundError):
        personal.append(Path.cwd())
    return any(path.resolve().is_relative_to(folder.resolve()) for path in personal)
