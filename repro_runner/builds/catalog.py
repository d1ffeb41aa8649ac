"""Where builds come from: what any catalog provides, and those of the indexes and of one folder."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from repro_runner.builds.archive import Archive
from repro_runner.builds.configuration import Sources
from repro_runner.builds.index import Listing, project_page
from repro_runner.builds.resolution import CHANNELS, resolve
from repro_runner.builds.versions import is_nightly, is_release, parse_version
from repro_runner.builds.wheels import Wheel, matching, names_a_commit, wheels_in
from repro_runner.errors import BuildUnavailable
from repro_runner.records.requests import BuildRequest
from repro_runner.variables import PYTORCH_INDEXES, nightly_index, torch_index

FROM_AN_INDEX = "index"


class BuildIdentity(NamedTuple):
    """Two builds with the same identity and packages share one environment."""

    name: str
    """Starts the name of that environment's folder."""
    origin: str
    """Whatever else tells this wheel from every other."""


class Catalog(ABC):
    """A source of builds. BuildStore asks the first of its catalogs that serves a request."""

    @property
    @abstractmethod
    def is_trusted(self) -> bool:
        """Whether its wheels' code may run outside the sandbox, as it does when a wheel is installed and asked."""

    @abstractmethod
    def serves(self, request: BuildRequest) -> bool: ...

    @abstractmethod
    def wheels_for(self, request: BuildRequest) -> tuple[list[Wheel], str]:
        """The wheels to choose from, and a note if they are not what was asked for. Raises BuildUnavailable."""

    @abstractmethod
    def identity(self, request: BuildRequest, wheel: Wheel) -> BuildIdentity: ...

    def known_identity(self, request: BuildRequest) -> BuildIdentity | None:
        """The identity, if it can be told without looking for the wheel. Then a cached build needs no network."""
        return None

    def to_install(self, wheel: Wheel) -> Wheel:
        """The chosen wheel, or a copy that the catalog keeps."""
        return wheel


class VersionCatalog(Catalog):
    """Serves `stable`, `nightly` and versions.

    Each method raises BuildUnavailable if an index that could change its answer is out of reach.
    """

    is_trusted = True
    place: str
    """Completes "there is no wheel ..."."""

    def serves(self, request: BuildRequest) -> bool:
        return request.wheel is None

    def wheels_for(self, request: BuildRequest) -> tuple[list[Wheel], str]:
        return resolve(self, request.version or request.name, or_nearest=request.nearest)

    @abstractmethod
    def releases(self) -> list[Wheel]: ...

    @abstractmethod
    def nightlies(self) -> list[Wheel]: ...

    @abstractmethod
    def find(self, version: Version) -> list[Wheel]:
        """The wheels of this version, whatever their local part such as `+cpu`."""

    @abstractmethod
    def reachable_nightlies(self) -> list[Wheel]:
        """Those that can be had now, even if there may be more."""


class FolderCatalog(VersionCatalog):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.place = f"for this platform in {folder}"

    def identity(self, request: BuildRequest, wheel: Wheel) -> BuildIdentity:
        assert wheel.path
        file = wheel.path.stat()  # a developer rebuilds a wheel under the same name
        return BuildIdentity(_folder_name(wheel.public_version), f"{wheel.path} {file.st_size} {file.st_mtime_ns}")

    def releases(self) -> list[Wheel]:
        return [wheel for wheel in self._wheels() if is_release(wheel.version)]

    def nightlies(self) -> list[Wheel]:
        return [wheel for wheel in self._wheels() if is_nightly(wheel.version)]

    def find(self, version: Version) -> list[Wheel]:
        return matching(version, self._wheels())

    def reachable_nightlies(self) -> list[Wheel]:
        return self.nightlies()

    def _wheels(self) -> list[Wheel]:
        if not self._folder.is_dir():
            raise BuildUnavailable(f"there is no folder of wheels at {self._folder}")
        return wheels_in(self._folder)


class IndexCatalog(VersionCatalog):
    place = "for this platform"

    def __init__(self, archive: Archive, sources: Callable[[], Sources]) -> None:
        # Linux's default wheels bring gigabytes of CUDA; macOS has the same wheels in both places.
        cpu_index = f"{PYTORCH_INDEXES}/cpu" if platform.system() == "Linux" else ""
        preferred = torch_index(cpu_index)
        nightly = nightly_index()
        self._preferred = Listing.of_index(preferred) if preferred else None
        self._nightly = Listing.of_index(nightly) if nightly else None
        self._archive = archive
        self._sources = sources

    def identity(self, request: BuildRequest, wheel: Wheel) -> BuildIdentity:
        return BuildIdentity(_folder_name(wheel.public_version), FROM_AN_INDEX)

    def known_identity(self, request: BuildRequest) -> BuildIdentity | None:
        """An index never changes a version's wheel."""
        name = request.version or request.name
        if name in CHANNELS or names_a_commit(parse_version(name)):
            return None
        return BuildIdentity(_folder_name(Version(parse_version(name).public)), FROM_AN_INDEX)

    def to_install(self, wheel: Wheel) -> Wheel:
        return self._archive.keep(wheel) if is_nightly(wheel.version) else wheel

    def releases(self) -> list[Wheel]:
        wheels = _if_reachable(self._preferred) or [*self._extra_wheels(), *self._default_wheels()]
        return [wheel for wheel in wheels if is_release(wheel.version)]

    def nightlies(self) -> list[Wheel]:
        if self._nightly is None:
            raise BuildUnavailable("nightlies are switched off: TRIAGEBOT_NIGHTLY_INDEX is empty")
        return [wheel for wheel in [*self._nightly.wheels(), *self._archive.wheels()] if is_nightly(wheel.version)]

    def reachable_nightlies(self) -> list[Wheel]:
        return [
            wheel for wheel in [*_if_reachable(self._nightly), *self._archive.wheels()] if is_nightly(wheel.version)
        ]

    def find(self, version: Version) -> list[Wheel]:
        if is_nightly(version):
            archived = matching(version, self._archive.wheels())
            return matching(version, self.reachable_nightlies() if archived else self.nightlies())
        return (
            matching(version, _if_reachable(self._preferred))
            or matching(version, self._extra_wheels())
            or matching(version, self._default_wheels())
        )

    def _default_wheels(self) -> list[Wheel]:
        return Listing(project_page(self._sources().index, "torch")).wheels()

    def _extra_wheels(self) -> list[Wheel]:
        sources = self._sources()
        places = [*sources.find_links, *(project_page(index, "torch") for index in sources.extra_indexes)]
        return [wheel for place in places for wheel in _if_reachable(Listing(place))]


def _folder_name(version: Version) -> str:
    """2.6 and 2.6.0 are one version, and get one name."""
    numbers = ".".join(map(str, (version.major, version.minor, version.micro, *version.release[3:])))
    return f"{numbers}{version.public.removeprefix(version.base_version)}"[:60]


def _if_reachable(listing: Listing | None) -> list[Wheel]:
    with suppress(BuildUnavailable):
        return listing.wheels() if listing else []
    return []
