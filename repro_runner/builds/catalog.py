"""Where builds come from: what any catalog provides, and those of the indexes and of one folder."""

import platform
import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from repro_runner.builds.cache import Cache
from repro_runner.builds.configuration import Sources
from repro_runner.builds.index import Listing, download, project_page
from repro_runner.builds.versions import is_nightly, is_release, nearest, parse_version
from repro_runner.builds.wheels import Wheel, matching, names_a_commit, wheels_in
from repro_runner.errors import BuildUnavailable
from repro_runner.records.requests import BuildRequest
from repro_runner.variables import PYTORCH_INDEXES, nightly_index, torch_index

CHANNELS = ("stable", "nightly")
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
        name = request.version or request.name
        if name in CHANNELS:
            return self._newest(name), ""
        wanted = parse_version(name)
        if request.nearest:
            return self._nearest(wanted)
        if wheels := self.find(wanted):
            return wheels, ""
        raise BuildUnavailable(f"there is no wheel of torch {wanted} {self.place}")

    def _newest(self, channel: str) -> list[Wheel]:
        wheels = self.releases() if channel == "stable" else self.nightlies()
        if not wheels:
            raise BuildUnavailable(f"there is no {channel} wheel of torch {self.place}")
        return matching(max(wheel.public_version for wheel in wheels), wheels)

    def _nearest(self, wanted: Version) -> tuple[list[Wheel], str]:
        with suppress(BuildUnavailable):
            if wheels := self.find(wanted):
                return wheels, ""
        candidates = self.releases()
        if wanted.is_prerelease or all(wheel.version.release < wanted.release for wheel in candidates):
            candidates += self.reachable_nightlies()
        chosen = nearest(wanted, {wheel.public_version for wheel in candidates})
        if chosen is None:
            raise BuildUnavailable(f"there is no wheel of torch {self.place}")
        return matching(chosen, candidates), f"{wanted} cannot be had; {chosen} is the nearest"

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
    """It archives each nightly wheel that it fetches, because the index lists only the newest 60."""

    place = "for this platform"

    def __init__(self, archive: Cache, sources: Callable[[], Sources]) -> None:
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
        if not is_nightly(wheel.version):
            return wheel
        with self._archive.hold(wheel.filename):
            self._archive.make(wheel.filename, lambda path: _fetch(wheel, path))
            self._archive.evict()
        return replace(wheel, url=self._archive.path(wheel.filename).as_uri())

    def releases(self) -> list[Wheel]:
        wheels = _if_reachable(self._preferred) or [*self._extra_wheels(), *self._default_wheels()]
        return [wheel for wheel in wheels if is_release(wheel.version)]

    def nightlies(self) -> list[Wheel]:
        if self._nightly is None:
            raise BuildUnavailable("nightlies are switched off: TRIAGEBOT_NIGHTLY_INDEX is empty")
        return self._with_the_archive(self._nightly.wheels())

    def reachable_nightlies(self) -> list[Wheel]:
        return self._with_the_archive(_if_reachable(self._nightly))

    def _with_the_archive(self, listed: list[Wheel]) -> list[Wheel]:
        return [wheel for wheel in [*listed, *wheels_in(self._archive.folder)] if is_nightly(wheel.version)]

    def find(self, version: Version) -> list[Wheel]:
        if is_nightly(version):
            archived = matching(version, wheels_in(self._archive.folder))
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


def _fetch(wheel: Wheel, path: Path) -> None:
    if wheel.path:
        shutil.copyfile(wheel.path, path)
    else:
        download(wheel, path)
    if not zipfile.is_zipfile(path):  # a proxy's error page must not be served from the archive for ever
        raise BuildUnavailable(f"what the index gave for {wheel.filename} is not a wheel")


def _folder_name(version: Version) -> str:
    """2.6 and 2.6.0 are one version, and get one name."""
    numbers = ".".join(map(str, (version.major, version.minor, version.micro, *version.release[3:])))
    return f"{numbers}{version.public.removeprefix(version.base_version)}"[:60]


def _if_reachable(listing: Listing | None) -> list[Wheel]:
    with suppress(BuildUnavailable):
        return listing.wheels() if listing else []
    return []
