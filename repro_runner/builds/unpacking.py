"""Opens zip files that anybody may have made: a CI artifact, the zip inside it, and the wheel inside that."""

import io
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from repro_runner.errors import BuildUnavailable

# Each is several times what a Mac's torch needs: it is under 0.2 GB packed and 0.6 GB unpacked, in 13,000 files.
MAX_PACKED_BYTES = 2 * 10**9
MAX_UNPACKED_BYTES = 4 * 10**9
MAX_MEMBERS = 100_000
MAX_READ_BYTES = 32 * 2**20
_WHEEL_NAME = re.compile(r"torch-[\w.+!-]{1,150}\.whl", re.ASCII)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def is_wheel_name(name: str) -> bool:
    return _WHEEL_NAME.fullmatch(name) is not None


def wheel_from_artifact(artifact: Path, folder: Path) -> Path:
    """Copies its one torch wheel into the folder. The wheel is in the artifact itself, or else in a zip inside it."""
    with opened(artifact, "the artifact") as outer:
        wheel = _copy_wheel(outer, folder)
        inner_zips = [] if wheel else [member for member in outer.infolist() if member.filename.endswith(".zip")]
        for member in inner_zips:
            inner_path = _copy(outer, member, folder / "inner.zip")
            with opened(inner_path, "the zip inside the artifact") as inner:
                wheel = _copy_wheel(inner, folder, earlier=wheel)
            inner_path.unlink()
    if wheel is None:
        raise BuildUnavailable("the artifact holds no torch wheels, and should hold one")
    return wheel


def unpack_wheel(wheel: Path, folder: Path) -> None:
    """Writes the wheel's importable files into a new folder. Its scripts, headers and other data are left out."""
    folder.mkdir()
    with opened(wheel, "the wheel") as archive:
        for member in archive.infolist():
            parts = PurePosixPath(member.filename).parts
            if parts[0].endswith(".data"):
                parts = parts[2:] if parts[1:2] in (("purelib",), ("platlib",)) else ()
            if parts and not member.is_dir():
                _unpack(archive, member, folder.joinpath(*parts))


def read_member(archive: zipfile.ZipFile, name: str) -> str:
    """The start of a small text file, or nothing if the archive lacks it."""
    if name not in archive.namelist():
        return ""
    with archive.open(name) as file:
        return file.read(2**20).decode(errors="replace")


@contextmanager
def opened(path: Path, what: str) -> Iterator[zipfile.ZipFile]:
    """Raises BuildUnavailable, on entry or later, if the zip is damaged, too large, or reaches outside its folder."""
    try:
        with _BoundedReader(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            _check(archive, what)
            yield archive
    except _TooMuchAtOnce:
        raise BuildUnavailable(f"{what} lists too many files") from None
    except _DAMAGE:
        raise BuildUnavailable(f"{what} is damaged, or is not a zip file") from None


class _TooMuchAtOnce(Exception):
    pass


class _BoundedReader(io.BufferedReader):
    """zipfile reads a zip's whole list of files into memory, however long the zip says that it is."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_READ_BYTES:
            raise _TooMuchAtOnce
        return super().read(size)


def _check(archive: zipfile.ZipFile, what: str) -> None:
    """The stated sizes can be trusted, since zipfile reads no further than they say."""
    members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise BuildUnavailable(f"{what} lists too many files")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise BuildUnavailable(f"{what} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    for member in members:
        if member.header_offset < 0:  # the zip has lost its start
            raise zipfile.BadZipFile
        path = PurePosixPath(member.filename)
        if not path.parts or path.is_absolute() or ".." in path.parts or "\\" in member.filename:
            raise BuildUnavailable(f"{what} has a path that leaves its folder: {member.filename[:80]!a}")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise BuildUnavailable(f"{what} holds a symbolic link: {member.filename[:80]!a}")
        # zipfile unpacks the other methods without a bound on memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BuildUnavailable(f"{what} is compressed by a method other than deflate")


def _copy_wheel(archive: zipfile.ZipFile, folder: Path, earlier: Path | None = None) -> Path | None:
    """The one wheel that has been found so far, if any. `earlier` came from another zip of the same artifact."""
    wheels = [member for member in archive.infolist() if is_wheel_name(member.filename.rpartition("/")[2])]
    count = len(wheels) + (earlier is not None)
    if count > 1:
        raise BuildUnavailable(f"the artifact holds {count} torch wheels, and should hold one")
    if not wheels:
        return earlier
    return _copy(archive, wheels[0], folder / wheels[0].filename.rpartition("/")[2])


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy(archive, member, target)
    except (FileExistsError, NotADirectoryError):
        raise BuildUnavailable(f"the wheel has two files at {member.filename[:80]!a}") from None
    if (member.external_attr >> 16) & stat.S_IXUSR:
        target.chmod(0o755)


def _copy(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> Path:
    if member.file_size > MAX_PACKED_BYTES:
        raise BuildUnavailable(f"{member.filename[-80:]!a} is larger than the limit of {MAX_PACKED_BYTES:,} bytes")
    with archive.open(member) as source, target.open("xb") as copy:
        shutil.copyfileobj(source, copy)
    return target
