"""Turns a request for a build into an interpreter with that torch."""

import errno
import functools
import hashlib
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import platformdirs

from repro_runner.builds.cache import Cache, gigabytes
from repro_runner.builds.catalog import BuildIdentity, Catalog, FolderCatalog, IndexCatalog
from repro_runner.builds.configuration import configured_sources
from repro_runner.builds.index import Download
from repro_runner.builds.installer import Installer, Uv
from repro_runner.builds.interpreter import Interpreter, inspect_interpreter
from repro_runner.builds.packages import split_by_allowlist
from repro_runner.builds.untrusted import describe_untrusted, install_untrusted
from repro_runner.builds.wheel_files import WheelFileCatalog
from repro_runner.builds.wheels import PythonVersion, Wheel, best_wheel
from repro_runner.errors import BuildUnavailable
from repro_runner.machine import ROSETTA_FAULT, is_under_rosetta
from repro_runner.records.repro import Build
from repro_runner.records.requests import BuildRequest

BUILDS_GB = 30  # a Mac's torch unpacks to at most 0.6 GB: room for several bisections
ARCHIVE_GB = 30  # about a year of Mac nightlies
CI_WHEELS_GB = 5  # a few dozen; they are kept only to spare a second download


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
        self._limit_bytes = gigabytes("TRIAGEBOT_BUILDS_GB", BUILDS_GB)
        archive = Cache(folder / "nightlies", gigabytes("TRIAGEBOT_ARCHIVE_GB", ARCHIVE_GB), zipfile.is_zipfile)
        self._catalog = FolderCatalog(wheels) if wheels else IndexCatalog(archive, sources)
        self.catalogs: list[Catalog] = [
            WheelFileCatalog(Cache(folder / "ci-wheels", CI_WHEELS_GB * 10**9), download, progress),
            self._catalog,
        ]
        self._uv = Uv(folder / "uv-cache")
        self._installer = Installer(self._uv, sources, wheels)

    @functools.cached_property
    def _cache(self) -> Cache:
        """Where builds have a folder of their own, those that are still in the data folder are removed."""
        place, former_place = builds_folder(self._folder), self._folder / "builds"
        if place != former_place:
            Cache(former_place, limit_bytes=0).evict()
        return Cache(place, self._limit_bytes, _has_its_python)

    @functools.cached_property
    def _untrusted_cache(self) -> Cache:
        """Apart from released builds, which it can then never replace, evict or be mistaken for."""
        return Cache(builds_folder(self._folder).with_name("untrusted-builds"), self._limit_bytes, _has_its_python)

    def releases(self) -> list[str]:
        """Those that can be had for this platform, oldest first."""
        return _versions(self._catalog.releases())

    def nightlies(self) -> list[str]:
        """Those that can be had for this platform, archived ones included, oldest first."""
        return _versions(self._catalog.nightlies())

    def cached(self, most: int | None = None) -> list[Path]:
        """The trusted interpreters that are installed already, the most recently used first."""
        usable = filter(self._cache.has, self._cache.recent())
        return [_python(self._cache, key) for key in islice(usable, most)]

    @contextmanager
    def provide(self, request: BuildRequest, packages: Sequence[str] = ()) -> Iterator[Build]:
        """The build stays on disk until the block ends. An interpreter that the request brings is never changed."""
        with ExitStack() as held:
            try:
                if request.python is not None:
                    build = _build(request, inspect_interpreter(Path(request.python)))
                else:
                    build = self._obtain(request, self._allowed(packages), held)
            except OSError as error:
                raise BuildUnavailable(f"cannot prepare {request.name}: {error}") from error
            yield build

    def _allowed(self, packages: Sequence[str]) -> list[str]:
        allowed, refused = split_by_allowlist(packages, self._extra_packages)
        if refused:
            reason = f"the package {refused[0][:60]!r} is not on the runner's allowlist"
            raise BuildUnavailable(f"{reason}; TRIAGEBOT_EXTRA_PACKAGES adds to it")
        return allowed

    def _obtain(self, request: BuildRequest, packages: list[str], held: ExitStack) -> Build:
        if is_under_rosetta():
            raise BuildUnavailable(ROSETTA_FAULT)
        catalog = next(catalog for catalog in self.catalogs if catalog.serves(request))
        python, note = self._environment(catalog, request, packages, held)
        interpreter = inspect_interpreter(python) if catalog.is_trusted else describe_untrusted(python)
        return _build(request, interpreter, note, is_trusted=catalog.is_trusted)

    def _environment(
        self, catalog: Catalog, request: BuildRequest, packages: list[str], held: ExitStack
    ) -> tuple[Path, str]:
        """Its interpreter, and the catalog's note."""
        cache = self._cache if catalog.is_trusted else self._untrusted_cache
        if identity := catalog.known_identity(request):
            key = _key(identity, packages)
            held.enter_context(cache.hold(key))
            if cache.has(key):
                return _python(cache, key), ""
        wheels, note = catalog.wheels_for(request)
        wheel, python = best_wheel(wheels, self._uv.installed_pythons)
        key = _key(catalog.identity(request, wheel), packages)
        held.enter_context(cache.hold(key))
        if not cache.has(key):
            self._progress(f"installing torch {wheel.version}")
            self._make(cache, key, wheel, lambda folder: self._install(catalog, folder, wheel, python, packages))
        return _python(cache, key), note

    def _install(
        self, catalog: Catalog, folder: Path, wheel: Wheel, python: PythonVersion, packages: list[str]
    ) -> None:
        if catalog.is_trusted:
            self._installer.install(folder, catalog.to_install(wheel), python, packages)
        else:
            install_untrusted(self._installer, folder, catalog.to_install(wheel), python, packages)

    def _make(self, cache: Cache, key: str, wheel: Wheel, fill: Callable[[Path], None]) -> None:
        self._evict(cache)
        try:
            cache.make(key, fill)
        except (BuildUnavailable, OSError) as error:
            if os.strerror(errno.ENOSPC) in str(error):
                self._uv.clear_cache()
                raise BuildUnavailable(f"the disk is too full to install torch {wheel.version}") from error
            raise BuildUnavailable(f"cannot install torch {wheel.version}: {error}") from error
        self._evict(cache)

    def _evict(self, cache: Cache) -> None:
        if cache.evict():
            self._uv.clear_cache()  # it shares the evicted files, so their space is not free before


def builds_folder(data_folder: Path) -> Path:
    """Builds are kept in the data folder.

    A Mac's usual one, in "Application Support", would break torch.compile, so its builds are in the user's cache
    folder. A folder that the operator chose keeps its builds, since it may have been chosen for its disk.
    """
    is_the_usual_one = data_folder.resolve() == platformdirs.user_data_path("triagebot").resolve()
    if is_the_usual_one and breaks_compiling(data_folder):
        return platformdirs.user_cache_path("triagebot") / "builds"
    return data_folder / "builds"


def breaks_compiling(folder: Path) -> bool:
    """torch.compile puts torch's own folder in the compiler's command line without quoting it."""
    return re.search(r"""[\s'"\\]""", str(folder.absolute())) is not None


def _has_its_python(environment: Path) -> bool:
    """It is a link, which leads nowhere once the base Python has been uninstalled."""
    return (environment / "bin" / "python").exists()


def _build(request: BuildRequest, interpreter: Interpreter, note: str = "", *, is_trusted: bool = True) -> Build:
    if "torch" not in interpreter.modules:
        raise BuildUnavailable(f"{interpreter.python} has no torch")
    version, read_paths = interpreter.torch_version, interpreter.read_paths
    return Build(request.name, interpreter.python, version, read_paths, note, request.position, is_trusted)


def _python(cache: Cache, key: str) -> Path:
    return cache.path(key) / "bin" / "python"


def _key(identity: BuildIdentity, packages: list[str]) -> str:
    digest = hashlib.sha256(repr((identity.origin, packages)).encode()).hexdigest()
    return f"{identity.name}-{digest[:12]}"


def _versions(wheels: Iterable[Wheel]) -> list[str]:
    return [str(version) for version in sorted({wheel.public_version for wheel in wheels})]
