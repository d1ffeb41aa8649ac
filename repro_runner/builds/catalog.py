"""The torch wheels that can be had: from the indexes and the archive, or from one folder alone."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from repro_runner.builds.archive import Archive
from repro_runner.builds.configuration import Sources
from repro_runner.builds.index import Listing, project_page
from repro_runner.builds.versions import is_nightly, is_release
from repro_runner.builds.wheels import Wheel, wheels_in
from repro_runner.errors import BuildUnavailable
from repro_runner.variables import PYTORCH_INDEXES, nightly_index, torch_index


class Catalog(ABC):
    """Each method raises BuildUnavailable if an index that could change its answer is out of reach."""

    place: str
    """Completes "there is no wheel ..."."""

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


class FolderCatalog(Catalog):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.place = f"for this platform in {folder}"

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


class IndexCatalog(Catalog):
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


def matching(version: Version, wheels: Iterable[Wheel]) -> list[Wheel]:
    """A local part such as `+cpu` only narrows the choice, but `+git...` names a commit and must agree."""
    same = [wheel for wheel in wheels if wheel.public_version == Version(version.public)]
    exact = [wheel for wheel in same if version.local and wheel.version == version]
    return exact if exact or names_a_commit(version) else same


def names_a_commit(version: Version) -> bool:
    return (version.local or "").startswith("git")


def _if_reachable(listing: Listing | None) -> list[Wheel]:
    with suppress(BuildUnavailable):
        return listing.wheels() if listing else []
    return []
