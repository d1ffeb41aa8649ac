"""Which of an interpreter's folders a stranger's program may see: enough to import, and nothing personal."""

from contextlib import suppress
from pathlib import Path

LIBRARY_FOLDERS = ("site-packages", "dist-packages", "lib-dynload")
INSTALLATION_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
TORCH_PARTS = ("torch", "torchgen", "functorch", "torch.egg-info", "build/lib")
IMPORTABLE_SUFFIXES = (".py", ".so", ".dist-info", ".egg-info", ".libs")


def installation_paths(prefix: Path) -> list[Path]:
    """A Python installation or environment. One made in the home or working folder is shown only in part."""
    if _is_personal(prefix):
        return [prefix / part for part in INSTALLATION_PARTS]
    return [prefix]


def import_paths(entry: Path) -> list[Path]:
    """An entry of sys.path. A source checkout also holds .git, .env and the like, so only its code is shown."""
    if entry.name in LIBRARY_FOLDERS or not entry.is_dir():
        return [entry]
    if _is_personal(entry):
        return [entry / part for part in TORCH_PARTS] if (entry / "torch").is_dir() else []
    code = [path for path in entry.iterdir() if path.suffix in IMPORTABLE_SUFFIXES or _is_package(path)]
    return [*code, entry / "build/lib"]


def package_paths(package: Path) -> list[Path]:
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
