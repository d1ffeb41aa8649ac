"""Keeps each nightly wheel that was fetched, because the index lists only the newest 60."""

import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from repro_runner.builds.index import download
from repro_runner.builds.wheels import Wheel, wheels_in
from repro_runner.errors import BuildUnavailable


class Archive:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes

    def wheels(self) -> list[Wheel]:
        return wheels_in(self._folder)

    def keep(self, wheel: Wheel) -> Wheel:
        """The same wheel, in the archive. The least recently used ones make room for it."""
        kept = self._folder / wheel.filename
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / ".lock"):
            if not kept.exists():
                self._fetch(wheel, kept)
            os.utime(kept)
            self._trim(spare=kept)
        return replace(wheel, url=kept.as_uri())

    def _fetch(self, wheel: Wheel, kept: Path) -> None:
        partial = self._folder / ".partial" / kept.name
        shutil.rmtree(partial.parent, ignore_errors=True)
        try:
            partial.parent.mkdir()
            if wheel.path:
                shutil.copyfile(wheel.path, partial)
            else:
                download(wheel.url, partial)
            _require_zip(partial)
            partial.replace(kept)
        finally:
            shutil.rmtree(partial.parent, ignore_errors=True)

    def _trim(self, spare: Path) -> None:
        room = self._limit_bytes
        for path in sorted(self._folder.glob("*.whl"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
            room -= path.stat().st_size
            if room < 0 and path != spare:
                path.unlink()


def _require_zip(path: Path) -> None:
    """A proxy's error page or a cut-off download must not be served from the archive for ever."""
    if not zipfile.is_zipfile(path):
        raise BuildUnavailable(f"what the index gave for {path.name} is not a wheel")
