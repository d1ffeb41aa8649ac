"""Where the user's uv or pip gets its packages."""

import ast
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro_runner.builds.wheels import local_path
from repro_runner.errors import BuildUnavailable


@dataclass(frozen=True)
class Sources:
    index: str
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()

    def uv_environment(self) -> dict[str, str]:
        """uv does not read pip's configuration. Variables, unlike arguments, keep passwords out of `ps`."""
        variables = {} if _uv_index() else {"UV_DEFAULT_INDEX": self.index}
        if self.extra_indexes:
            # pip takes the best version of any index; uv would stop at the first index that has the name.
            variables |= {"UV_EXTRA_INDEX_URL": " ".join(self.extra_indexes), "UV_INDEX_STRATEGY": "unsafe-best-match"}
        return variables


def configured_sources() -> Sources:
    """uv's default index if it has been given one, and otherwise all that pip would use."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import, and most runs need no index

    if index := _uv_index():
        return Sources(index)
    settings = _pip_settings()
    return Sources(
        index=settings.get("index-url") or PYPI_SIMPLE_ENDPOINT,
        extra_indexes=_existing(settings.get("extra-index-url", "")),
        find_links=_existing(settings.get("find-links", "")),
    )


def _uv_index() -> str | None:
    if named := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        name, _, url = named.partition("=")
        return url if url and "/" not in name else named
    return next(filter(None, map(_index_in, _uv_files())), None)


def _uv_files() -> list[Path]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    user = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [Path(folder, "uv", "uv.toml") for folder in (user, *system, "/etc")]


def _index_in(file: Path) -> str | None:
    try:
        settings: dict[str, Any] = tomllib.loads(file.read_text())
    except OSError:
        return None
    except ValueError as error:
        raise BuildUnavailable(f"{file} is not valid TOML: {error}") from None
    defaults = [index.get("url") for index in settings.get("index", []) if index.get("default")]
    return next(filter(None, [settings.get("pip", {}).get("index-url"), *defaults, settings.get("index-url")]), None)


def _pip_settings() -> dict[str, str]:
    argv = [sys.executable, "-I", "-m", "pip", "--no-color", "config", "list"]
    listed = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    values = dict(line.split("=", 1) for line in listed.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # weakest first
        for key, value in values.items()
        if key.startswith(section)
    }


def _existing(locations: str) -> tuple[str, ...]:
    """pip passes over a folder that is missing; uv would fail."""
    return tuple(place for place in locations.split() if (path := local_path(place)) is None or path.exists())
