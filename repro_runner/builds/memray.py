"""Installs memray for a version of Python into a folder of our own, so that no build's interpreter is changed."""

from contextlib import ExitStack
from pathlib import Path

from repro_runner.builds.cache import Cache
from repro_runner.builds.configuration import configured_sources
from repro_runner.builds.installer import Uv
from repro_runner.errors import BuildUnavailable

REQUIREMENT = "memray>=1.11,<2"
LIMIT_BYTES = 10**9  # each version of Python takes some 30 MB
INSTALL_SECONDS = 30  # a verdict is not worth holding up for it


class MemrayStore:
    """The folders that it hands out stay on disk until `held` ends."""

    def __init__(self, data_dir: Path, held: ExitStack) -> None:
        self._cache = Cache(data_dir.absolute() / "memray", LIMIT_BYTES)
        self._uv, self._held = Uv(data_dir.absolute() / "uv-cache"), held
        self._is_unavailable = False

    def folder_for(self, python: str) -> Path | None:
        """Returns a folder from which a Python such as `3.12` can import memray, or None if it cannot be had."""
        key = f"python{python}"
        try:
            self._held.enter_context(self._cache.hold(key))
            if not self._is_unavailable:
                self._cache.make(key, lambda folder: self._install(folder, python))
        except (BuildUnavailable, OSError):
            self._is_unavailable = True
        return self._cache.path(key) if self._cache.has(key) else None

    def _install(self, folder: Path, python: str) -> None:
        sources = configured_sources()
        links = [f"--find-links={place}" for place in sources.find_links]
        variables = {**sources.uv_environment(), "UV_HTTP_RETRIES": "0", "UV_HTTP_CONNECT_TIMEOUT": "3"}
        self._uv.install_into(folder, python, [REQUIREMENT, *links], variables, INSTALL_SECONDS)
