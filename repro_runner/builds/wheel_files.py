"""The catalog of wheels that a request brings along: a file on this machine, or a CI artifact behind a link."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from repro_runner.builds import unpacking
from repro_runner.builds.cache import Cache
from repro_runner.builds.catalog import BuildIdentity, Catalog
from repro_runner.builds.index import Download, plain_download
from repro_runner.builds.untrusted import unpack_torch
from repro_runner.builds.wheels import Wheel, usable_wheels, wheels_in
from repro_runner.errors import BuildUnavailable
from repro_runner.records.requests import BuildRequest, WheelFile


class WheelFileCatalog(Catalog):
    """It keeps each wheel that it fetched or unzipped, since another set of packages needs it again."""

    is_trusted = False

    def __init__(self, cache: Cache, download: Download | None, progress: Callable[[str], None]) -> None:
        self._cache = cache
        self._download, self._progress = download or plain_download, progress

    def serves(self, request: BuildRequest) -> bool:
        return request.wheel is not None

    def known_identity(self, request: BuildRequest) -> BuildIdentity:
        """By commit and digest together, so that no wheel can take the place of another that claims its commit."""
        file = _file_of(request)
        return BuildIdentity(file.commit[:12] if file.commit else "file", f"{file.commit} {_fingerprint(file)}")

    def identity(self, request: BuildRequest, wheel: Wheel) -> BuildIdentity:
        return self.known_identity(request)

    def wheels_for(self, request: BuildRequest) -> tuple[list[Wheel], str]:
        file = _file_of(request)
        if not _is_link(file) and file.location.endswith(".whl"):
            _check_digest(Path(file.location), file)
            return [_checked(Path(file.location).absolute(), file)], ""
        identity = self.known_identity(request)
        key = f"{identity.name}-{hashlib.sha256(identity.origin.encode()).hexdigest()[:32]}"
        with self._cache.hold(key):
            self._cache.make(key, lambda place: self._keep(file, place, request.name))
            self._cache.evict()
        return wheels_in(self._cache.path(key)), ""

    def _keep(self, file: WheelFile, place: Path, name: str) -> None:
        place.mkdir()
        with tempfile.TemporaryDirectory(dir=place) as scratch:
            fetched = Path(file.location)
            if _is_link(file):
                self._progress(f"{name}: downloading its wheel")
                fetched = _save(self._download(file.location), Path(scratch, _name_in_link(file)))
            _check_digest(fetched, file)
            wheel = fetched if fetched.suffix == ".whl" else unpacking.wheel_from_artifact(fetched, Path(scratch))
            _checked(wheel, file)
            unpack_torch(wheel, Path(scratch, "unpacked"))  # so that only a wheel that can be installed is kept
            wheel.rename(place / wheel.name)


def _file_of(request: BuildRequest) -> WheelFile:
    assert request.wheel, "the catalog serves no other request"
    return request.wheel


def _is_link(file: WheelFile) -> bool:
    return file.location.startswith(("http://", "https://"))


def _fingerprint(file: WheelFile) -> str:
    if file.sha256:
        return file.sha256
    if _is_link(file):
        return file.location.partition("?")[0]  # a link's signature changes with each job
    if file.commit:  # the App's copy of an artifact, whose time changes with each use
        return file.location
    status = _existing(Path(file.location)).stat()  # a developer rebuilds a wheel under the same name
    return f"{Path(file.location).absolute()} {status.st_size} {status.st_mtime_ns}"


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise BuildUnavailable(f"there is no file {path}")
    return path


def _name_in_link(file: WheelFile) -> str:
    name = unquote(urlsplit(file.location).path).rpartition("/")[2]
    return name if unpacking.is_wheel_name(name) else "artifact.zip"


def _save(chunks: Iterator[bytes], path: Path) -> Path:
    with path.open("xb") as saved:
        for chunk in chunks:
            if saved.tell() + len(chunk) > unpacking.MAX_PACKED_BYTES:
                raise BuildUnavailable(f"its download is larger than the limit of {unpacking.MAX_PACKED_BYTES:,} bytes")
            saved.write(chunk)
    return path


def _check_digest(path: Path, file: WheelFile) -> None:
    with _existing(path).open("rb") as content:
        if file.sha256 and hashlib.file_digest(content, "sha256").hexdigest() != file.sha256:
            raise BuildUnavailable("its file is damaged or was replaced: it does not have the SHA-256 that was given")


def _checked(path: Path, file: WheelFile) -> Wheel:
    """Refuses a wheel for another platform or commit, by reading it. Asking its torch would run its code."""
    if not unpacking.is_wheel_name(path.name):
        raise BuildUnavailable(f"{path.name} is not named as a wheel of torch is")
    usable = usable_wheels([path.as_uri()])
    if not usable:
        raise BuildUnavailable(f"{path.name} is for another platform or Python than this machine has")
    check_commit(path, usable[0].version, file.commit)
    return usable[0]


def check_commit(path: Path, version: Version, commit: str | None) -> None:
    """Refuses a wheel whose name or source states another commit, and one that is not safe to unpack."""
    with unpacking.opened(path, "the wheel") as archive:
        version_file = unpacking.read_member(archive, "torch/version.py")
    in_its_name = re.findall(r"^git([0-9a-f]{7,40})", version.local or "")
    in_its_source = re.findall(r"^git_version\b[^=\n]*= ['\"]([0-9a-f]{40})['\"]", version_file, re.MULTILINE)
    for stated in (*in_its_source, *in_its_name):
        if commit and not commit.startswith(stated):
            raise BuildUnavailable(f"its wheel was built from commit {stated[:10]}, not {commit[:10]}")
