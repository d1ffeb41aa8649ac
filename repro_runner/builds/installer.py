"""Fills a new environment with one torch wheel and the packages that a program needs."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from repro_runner.builds.configuration import Sources
from repro_runner.builds.index import project_page
from repro_runner.builds.interpreter import inspect_interpreter
from repro_runner.builds.packages import module_of
from repro_runner.builds.uv import Uv
from repro_runner.builds.wheels import PythonVersion, Wheel
from repro_runner.errors import BuildUnavailable

FIRST_WITH_NUMPY_2 = (2, 3)
# Compiled against one torch, so they come from where it came. Far older ones accept any torch, and the resolver
# would settle for those; `.dev0` admits nightlies.
COMPANION_FLOORS = {"torchvision": "0.13", "torchaudio": "0.12"}


class Installer:
    def __init__(self, uv: Uv, sources: Callable[[], Sources], wheels: Path | None) -> None:
        self._uv = uv
        self._sources = sources
        self._wheels = wheels

    def make_environment(self, folder: Path, python_version: PythonVersion) -> Path:
        return self._uv.make_environment(folder, python_version)

    def add_without_torch(self, python: Path, packages: Sequence[str]) -> None:
        """For an environment that gets its torch in another way. A package that depends on torch brings none."""
        # uv takes a space in this path for the start of another one, and a data folder may have a space.
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as overrides:
            overrides.writelines(f"{name}; sys_platform == 'never'\n" for name in ("torch", *COMPANION_FLOORS))
            overrides.flush()
            self._add(python, [*packages, "--overrides", overrides.name])

    def install(self, folder: Path, wheel: Wheel, python_version: PythonVersion, packages: Sequence[str]) -> None:
        python = self.make_environment(folder, python_version)
        torch = f"torch @ {wheel.url}"
        self._add(python, [torch])
        present = inspect_interpreter(python, [*map(module_of, packages)]).modules
        if "torch" not in present:
            raise BuildUnavailable(f"{wheel.filename} holds no torch")
        if missing := [package for package in packages if module_of(package) not in present]:
            # Naming the wheel again keeps a package from bringing another torch.
            self._add(python, [torch, *requirements(missing, wheel.version), *_companion_links(missing, wheel)])

    def _add(self, python: Path, arguments: list[str]) -> None:
        if self._wheels:
            arguments = [*arguments, "--find-links", str(self._wheels)]
            with suppress(BuildUnavailable):  # a folder that holds everything needs no network
                return self._uv.install(python, ["--no-index", *arguments], {})
        sources = self._sources()
        links = [f"--find-links={place}" for place in sources.find_links]
        return self._uv.install(python, [*arguments, *links], sources.uv_environment())


def requirements(packages: Sequence[str], torch: Version) -> list[str]:
    nightly = ".dev0" if torch.is_devrelease else ""
    bounds = {name: f">={floor}{nightly}" for name, floor in COMPANION_FLOORS.items()}
    if torch.release < FIRST_WITH_NUMPY_2:
        bounds["numpy"] = "<2"
    return [package + bounds.get(package, "") for package in packages]


def _companion_links(packages: Sequence[str], wheel: Wheel) -> list[str]:
    if wheel.index is None:
        return []
    return [f"--find-links={project_page(wheel.index, name)}" for name in packages if name in COMPANION_FLOORS]
