"""Finds out what an interpreter holds and which folders it needs."""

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

from repro_runner.builds.exposure import import_paths, installation_paths, package_paths
from repro_runner.errors import BuildUnavailable

INTROSPECTION = Path(__file__).with_name("introspection.py")
ANSWER_SECONDS = 60  # it takes some 30 ms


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
        paths += [] if _is_within(entry, paths) else import_paths(entry)
    for package in (place for places in packages for place in places):
        paths += [] if _is_within(package, paths) else package_paths(package)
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
