"""Drives uv to fill a new environment with one torch wheel and the packages that a program needs."""

import functools
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from repro_runner.builds.configuration import Sources
from repro_runner.builds.index import certificate_files, project_page, without_credentials
from repro_runner.builds.interpreter import inspect_interpreter
from repro_runner.builds.packages import module_of
from repro_runner.builds.wheels import COMMON_PYTHON, HOST_PYTHON, PythonVersion, Wheel
from repro_runner.errors import BuildUnavailable

INSTALL_SECONDS = 3600  # a CUDA build on a slow line
REASON_LENGTH = 400
FIRST_WITH_NUMPY_2 = (2, 3)
FIRST_WITHOUT_PKG_RESOURCES = (2, 2)  # older ones import `pkg_resources.packaging`, which setuptools 70 dropped
FIRST_WITH_FREE_TORCHAUDIO = (2, 11)  # from then on torchaudio names no torch, yet does not load beside an older one
# Compiled against one torch, so they come from where it came. Far older ones accept any torch, and the resolver
# would settle for those; `.dev0` admits nightlies.
COMPANION_FLOORS = {"torchvision": "0.13", "torchaudio": "0.12"}


class Uv:
    def __init__(self, cache: Path) -> None:
        self._cache = cache

    @functools.cached_property
    def installed_pythons(self) -> list[PythonVersion]:
        """The common one first, so that builds differ only in their torch."""
        if HOST_PYTHON != COMMON_PYTHON:
            with suppress(BuildUnavailable):
                self._run(["python", "find", "--no-project", _request(COMMON_PYTHON)])
                return [COMMON_PYTHON, HOST_PYTHON]
        return [HOST_PYTHON]

    def make_environment(self, folder: Path, python: PythonVersion) -> Path:
        self._run(["venv", "--no-project", "--relocatable", "--python", _request(python), str(folder)])
        return folder / "bin" / "python"

    def install(self, python: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        # A source distribution would run its code outside the sandbox. A read-only build cannot compile later.
        options = ["--only-binary", ":all:", "--compile-bytecode", "--python", str(python)]
        self._run(["pip", "install", *options, *arguments], variables)

    def install_into(
        self, folder: Path, python: str, arguments: Sequence[str], variables: Mapping[str, str], seconds: float
    ) -> None:
        """Fills a plain folder with wheels for a version of Python, which need not be installed."""
        options = ["--only-binary", ":all:", "--python", sys.executable, "--python-version", python]
        self._run(["pip", "install", *options, "--target", str(folder), *arguments], variables, seconds)

    def clear_cache(self) -> None:
        """Environments keep their files, which are links or clones. A cache that the user named is theirs."""
        if "UV_CACHE_DIR" not in os.environ:
            with suppress(BuildUnavailable):
                self._run(["cache", "clean"], {"UV_LOCK_TIMEOUT": "5"})

    def _run(
        self, arguments: Sequence[str], variables: Mapping[str, str] = {}, seconds: float = INSTALL_SECONDS
    ) -> None:
        try:
            ended = subprocess.run(
                [find_uv_bin(), "--quiet", "--color", "never", *arguments],
                cwd="/",  # away from the settings of whatever project the user is in
                env={"UV_CACHE_DIR": str(self._cache), **uv_defaults(platform.mac_ver()[0]), **variables, **os.environ},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise BuildUnavailable(f"uv did not finish within {seconds} s") from None
        if ended.returncode != 0:
            raise BuildUnavailable(_one_line(ended.stderr.decode(errors="replace")) or "uv was killed")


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
    """Adds to each package the bounds that this torch needs, and that no wheel's metadata states."""
    nightly = ".dev0" if torch.is_devrelease else ""
    bounds = {name: f">={floor}{nightly}" for name, floor in COMPANION_FLOORS.items()}
    if torch.release < FIRST_WITH_NUMPY_2:
        bounds["numpy"] = "<2"
    if torch.release < FIRST_WITHOUT_PKG_RESOURCES:
        bounds["setuptools"] = "<70"
    if torch.release < FIRST_WITH_FREE_TORCHAUDIO:
        bounds["torchaudio"] += ",<2.11"
    return [package + bounds.get(package, "") for package in packages]


def _companion_links(packages: Sequence[str], wheel: Wheel) -> list[str]:
    if wheel.index is None:
        return []
    return [f"--find-links={project_page(wheel.index, name)}" for name in packages if name in COMPANION_FLOORS]


def uv_defaults(macos: str) -> dict[str, str]:
    """Unless told the real macOS, uv may assume 13 and pass over every newer wheel."""
    target = {"MACOSX_DEPLOYMENT_TARGET": f"{macos.partition('.')[0]}.0"} if macos else {}
    bundle = {"SSL_CERT_FILE": files[0]} if (files := certificate_files()) else {}
    return {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1", **bundle, **target}  # one setting's new and old name


def _request(python: PythonVersion) -> str:
    if python == HOST_PYTHON:
        return sys.executable
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return f"cpython-{python[0]}.{python[1]}-macos-aarch64-none"  # not an Intel one that Rosetta could run
    return f"cpython@{python[0]}.{python[1]}"


def _one_line(complaint: str) -> str:
    """uv starts with what failed and ends with why."""
    lines = [line.strip(" ×╰├│─▶") for line in complaint.partition("hint:")[0].splitlines()]  # noqa: RUF001
    text = without_credentials(" ".join(line for line in lines if line and not line.startswith("warning:")))
    text = text.removeprefix("error: ")
    half = REASON_LENGTH // 2
    return text if len(text) <= REASON_LENGTH else f"{text[:half]} … {text[-half:]}"
