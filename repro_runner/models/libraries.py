"""Keeps the libraries that load models at one version on all builds, so that builds differ only in their torch."""

from collections.abc import Sequence
from importlib.metadata import distributions

from packaging.version import InvalidVersion, Version

from repro_runner.builds import Build
from repro_runner.builds.packages import model_libraries_in
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import LibraryVersion


class LibraryPins:
    """The first build that has a library sets its version for the later ones."""

    def __init__(self) -> None:
        self.seen: list[LibraryVersion] = []

    def pins_for(self, packages: Sequence[str]) -> list[str]:
        """Such as `transformers==4.57.1`."""
        first = {seen.library: seen.version for seen in reversed(self.seen)}
        return [f"{library}=={first[library]}" for library in model_libraries_in(packages) if library in first]

    def note(self, build: Build, packages: Sequence[str]) -> None:
        for library in model_libraries_in(packages):
            version = _installed_version(build, library)
            if version is None:
                continue
            found = LibraryVersion(build=build.name, library=library, version=version)
            if found not in self.seen:
                self.seen.append(found)


def oldest_first(requests: Sequence[BuildRequest]) -> list[BuildRequest]:
    """The order in which to install: the oldest torch allows the fewest versions of a library, so it chooses."""
    return sorted(requests, key=_age)


def _age(request: BuildRequest) -> tuple[int, Version]:
    if request.python:  # it cannot be changed, so the others follow it
        return 0, Version("0")
    try:
        return 1, Version(request.version or request.name)
    except InvalidVersion:
        return (2 if (request.version or request.name) == "stable" else 3), Version("0")


def _installed_version(build: Build, library: str) -> str | None:
    """Read from the build's files, since an untrusted interpreter may not be started out here."""
    places = list(build.python.parent.parent.glob("lib/python*/site-packages"))
    places += [path for path in build.read_paths if path.is_dir()]
    for distribution in distributions(name=library, path=[*map(str, places)]):
        try:
            return str(Version(distribution.version))
        except (InvalidVersion, TypeError):
            return None
    return None
