"""Turns a request for a build into an interpreter with that torch."""

import errno
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from packaging.version import Version

from repro_runner.builds.archive import Archive
from repro_runner.builds.build import Build
from repro_runner.builds.cache import EnvironmentCache
from repro_runner.builds.catalog import FolderCatalog, IndexCatalog, names_a_commit
from repro_runner.builds.configuration import configured_sources, gigabytes
from repro_runner.builds.index import Download
from repro_runner.builds.installer import Installer
from repro_runner.builds.interpreter import inspect_interpreter
from repro_runner.builds.location import builds_folder
from repro_runner.builds.packages import split_by_allowlist
from repro_runner.builds.resolution import CHANNELS, resolve
from repro_runner.builds.uv import Uv
from repro_runner.builds.versions import is_nightly, parse_version
from repro_runner.builds.wheels import PythonVersion, Wheel, best_wheel
from repro_runner.contract import BuildRequest
from repro_runner.errors import BuildUnavailable
from repro_runner.machine import ROSETTA_FAULT, is_under_rosetta
from repro_runner.variables import default_folder as default_folder

FROM_AN_INDEX = "index"
BUILDS_GB = 30  # a Mac's torch unpacks to at most 0.6 GB: room for several bisections
ARCHIVE_GB = 30  # about a year of Mac nightlies


class BuildStore:
    """Keeps its archive of nightlies and uv's cache below `folder`, and its environments in `builds_folder`."""

    def __init__(
        self,
        folder: Path,
        wheels: Path | None = None,
        progress: Callable[[str], None] = lambda message: None,
        extra_packages: Sequence[str] = (),
        download: Download | None = None,
    ) -> None:
        folder, wheels = folder.absolute(), wheels and wheels.absolute()
        sources = functools.cache(configured_sources)
        self._progress = progress
        self._extra_packages = extra_packages
        self._folder = folder
        self._download = download
        self._limit_bytes = gigabytes("TRIAGEBOT_BUILDS_GB", BUILDS_GB)
        self._archive = Archive(folder / "nightlies", gigabytes("TRIAGEBOT_ARCHIVE_GB", ARCHIVE_GB))
        self._catalog = FolderCatalog(wheels) if wheels else IndexCatalog(self._archive, sources)
        self._uv = Uv(folder / "uv-cache")
        self._installer = Installer(self._uv, sources, wheels)

    @functools.cached_property
    def _cache(self) -> EnvironmentCache:
        """Where builds have a folder of their own, it takes over those that are still in the data folder."""
        place, former_place = builds_folder(self._folder), self._folder / "builds"
        cache = EnvironmentCache(place, self._limit_bytes)
        if place != former_place:
            cache.take_over(EnvironmentCache(former_place, self._limit_bytes))
        return cache

    def releases(self) -> list[str]:
        """Those that can be had for this platform, oldest first."""
        return _versions(self._catalog.releases())

    def nightlies(self) -> list[str]:
        """Those that can be had for this platform, archived ones included, oldest first."""
        return _versions(self._catalog.nightlies())

    def cached(self) -> list[Path]:
        """The interpreters that are installed already, the most recently used first."""
        return [self._python(key) for key in self._cache.recent() if self._cache.has(key)]

    @contextmanager
    def provide(self, request: BuildRequest, packages: Sequence[str] = ()) -> Iterator[Build]:
        """The build stays on disk until the block ends. An interpreter that the request brings is never changed."""
        with ExitStack() as held:
            try:
                if request.python is not None:
                    python, note = Path(request.python), ""
                else:
                    python, note = self._obtain(request, self._allowed(packages), held)
                interpreter = inspect_interpreter(python)
            except OSError as error:
                raise BuildUnavailable(f"cannot prepare {request.name}: {error}") from error
            if "torch" not in interpreter.modules:
                raise BuildUnavailable(f"{interpreter.python} has no torch")
            yield Build(request.name, interpreter.python, interpreter.torch_version, interpreter.read_paths, note)

    def _allowed(self, packages: Sequence[str]) -> list[str]:
        allowed, refused = split_by_allowlist(packages, self._extra_packages)
        if refused:
            reason = f"the package {refused[0][:60]!r} is not on the runner's allowlist"
            raise BuildUnavailable(f"{reason}; TRIAGEBOT_EXTRA_PACKAGES adds to it")
        return allowed

    def _obtain(self, request: BuildRequest, packages: list[str], held: ExitStack) -> tuple[Path, str]:
        if is_under_rosetta():
            raise BuildUnavailable(ROSETTA_FAULT)
        name = request.version or request.name
        if key := self._key_without_index(name, packages):
            held.enter_context(self._cache.hold(key))
            if self._cache.has(key):
                return self._python(key), ""
        wheels, note = resolve(self._catalog, name, or_nearest=request.nearest)
        wheel, python = best_wheel(wheels, self._uv.installed_pythons)
        key = _key(wheel.public_version, self._origin(wheel), packages)
        held.enter_context(self._cache.hold(key))
        if not self._cache.has(key):
            self._progress(f"installing torch {wheel.version}")
            self._make(key, wheel, python, packages)
        return self._python(key), note

    def _key_without_index(self, name: str, packages: list[str]) -> str | None:
        """An index never changes a version's wheel, so a cached one needs no network."""
        if name in CHANNELS or not isinstance(self._catalog, IndexCatalog):
            return None
        version = parse_version(name)
        return None if names_a_commit(version) else _key(Version(version.public), FROM_AN_INDEX, packages)

    def _origin(self, wheel: Wheel) -> str:
        if isinstance(self._catalog, IndexCatalog):
            return FROM_AN_INDEX
        assert wheel.path
        file = wheel.path.stat()  # a developer rebuilds a wheel under the same name
        return f"{wheel.path} {file.st_size} {file.st_mtime_ns}"

    def _make(self, key: str, wheel: Wheel, python: PythonVersion, packages: list[str]) -> None:
        def fill(folder: Path) -> None:
            archived = is_nightly(wheel.version) and isinstance(self._catalog, IndexCatalog)
            self._installer.install(folder, self._archive.keep(wheel) if archived else wheel, python, packages)

        self._evict()
        try:
            self._cache.make(key, fill)
        except (BuildUnavailable, OSError) as error:
            if os.strerror(errno.ENOSPC) in str(error):
                self._uv.clear_cache()
                raise BuildUnavailable(f"the disk is too full to install torch {wheel.version}") from error
            raise BuildUnavailable(f"cannot install torch {wheel.version}: {error}") from error
        self._evict()

    def _evict(self) -> None:
        if self._cache.evict():
            self._uv.clear_cache()  # it shares the evicted files, so their space is not free before

    def _python(self, key: str) -> Path:
        return self._cache.path(key) / "bin" / "python"


def _key(version: Version, origin: str, packages: list[str]) -> str:
    """2.6 and 2.6.0 are one version, and get one key."""
    digest = hashlib.sha256(repr((origin, packages)).encode()).hexdigest()
    numbers = ".".join(map(str, (version.major, version.minor, version.micro, *version.release[3:])))
    return f"{numbers}{version.public.removeprefix(version.base_version)}"[:60] + f"-{digest[:12]}"


def _versions(wheels: Iterable[Wheel]) -> list[str]:
    return [str(version) for version in sorted({wheel.public_version for wheel in wheels})]
