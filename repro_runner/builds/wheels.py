"""Torch wheels, and which of them this machine can use."""

import functools
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version

PythonVersion = tuple[int, int]

HOST_PYTHON: PythonVersion = sys.version_info[:2]
COMMON_PYTHON: PythonVersion = (3, 11)  # the only one that torch 2.0 to 2.16 all support
OTHER_PYTHONS = [(3, minor) for minor in (12, 13, 14, 15, 10, 9, 8)]


@dataclass(frozen=True)
class Wheel:
    url: str
    version: Version
    pythons: frozenset[PythonVersion]
    """Those that can install it on this platform."""
    index: str | None = None
    """Where matching builds of torchvision and torchaudio are."""

    @property
    def filename(self) -> str:
        return _filename(self.url)

    @property
    def build_number(self) -> BuildTag:
        """A release that was packed again has a higher one."""
        return parse_wheel_filename(self.filename)[2]

    @property
    def path(self) -> Path | None:
        return local_path(self.url)

    @property
    def public_version(self) -> Version:
        return Version(self.version.public)


def usable_wheels(urls: Iterable[str], index: str | None = None, platforms: Sequence[str] = ()) -> list[Wheel]:
    """The torch wheels among the files that suit the platform tags, which default to this machine's."""
    supported = _supported_tags(tuple(platforms))
    wheels = []
    for url in urls:
        try:
            name, version, _, wheel_tags = parse_wheel_filename(_filename(url))
        except ValueError:
            continue
        pythons = frozenset(python for python, accepted in supported.items() if wheel_tags & accepted)
        if name == "torch" and pythons:
            wheels.append(Wheel(url, version, pythons, index))
    return wheels


def wheels_in(folder: Path) -> list[Wheel]:
    return usable_wheels(path.as_uri() for path in sorted(folder.absolute().glob("*.whl")))


def best_wheel(wheels: Sequence[Wheel], installed: Sequence[PythonVersion]) -> tuple[Wheel, PythonVersion]:
    """Among the wheels of one version: a CPU build, then a Python that needs no download, then the last packed."""
    preference = [*installed, COMMON_PYTHON, *OTHER_PYTHONS]
    last_packed_first = sorted(wheels, key=lambda wheel: wheel.build_number, reverse=True)
    choices = [(wheel, python) for wheel in last_packed_first for python in wheel.pythons]
    wheel, python = min(choices, key=lambda choice: (choice[0].version.local != "cpu", preference.index(choice[1])))
    return wheel, HOST_PYTHON if wheel.filename.endswith("-py3-none-any.whl") else python


def matching(version: Version, wheels: Iterable[Wheel]) -> list[Wheel]:
    """A local part such as `+cpu` only narrows the choice, but `+git...` names a commit and must agree."""
    same = [wheel for wheel in wheels if wheel.public_version == Version(version.public)]
    exact = [wheel for wheel in same if version.local and wheel.version == version]
    return exact if exact or names_a_commit(version) else same


def names_a_commit(version: Version) -> bool:
    return (version.local or "").startswith("git")


def local_path(location: str) -> Path | None:
    parts = urlsplit(location)
    if parts.scheme == "file":
        return Path(unquote(parts.path))
    return None if parts.scheme else Path(location).absolute()


def _filename(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


@functools.cache
def _supported_tags(platforms: tuple[str, ...]) -> dict[PythonVersion, frozenset[tags.Tag]]:
    platforms = platforms or tuple(tags.platform_tags())
    return {
        python: frozenset(
            [*tags.cpython_tags(python, [f"cp3{python[1]}"], platforms)]
            + [tags.Tag("py3", "none", platform) for platform in (*platforms, "any")]
        )
        for python in (HOST_PYTHON, COMMON_PYTHON, *OTHER_PYTHONS)
    }
