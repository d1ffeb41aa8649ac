"""How torch's builds relate: nightlies follow main, and each minor release is a branch off it."""

from collections.abc import Iterable

from packaging.version import Version


class SearchHistory:
    """Builds are known by their index in version order."""

    def __init__(self, versions: Iterable[str]) -> None:
        self.names = sorted(set(versions), key=lambda name: (Version(name), name))
        self._versions = [Version(name) for name in self.names]
        self.builds = range(len(self.names))
        self.releases = [build for build in self.builds if not self.is_nightly(build)]
        self._nightlies = [build for build in self.builds if self.is_nightly(build)]

    def is_nightly(self, build: int) -> bool:
        return self._versions[build].is_devrelease

    def nearest(self, name: str) -> list[int]:
        """That build, or else its neighbours."""
        wanted = Version(Version(name).public)
        same = [build for build in self.builds if Version(self._versions[build].public) == wanted]
        following = sum(version < wanted for version in self._versions)
        return same or [build for build in (following, following - 1) if build in self.builds]

    def nightlies_between(self, before: int, after: int) -> list[int]:
        """Where main most likely changed, if these two builds differ."""
        if not self.is_nightly(before) and self._series(before) == self._series(after):
            return self.nightlies_past(after)  # a patch release takes its changes from the next series' nightlies
        return [build for build in self._nightlies if before < build < after]

    def nightlies_leading_to(self, release: int) -> list[int]:
        """Newest first. Those after the branch was cut bear the release's number, but have changes that it lacks."""
        return [b for b in reversed(self._nightlies) if b < release and self._series(b) == self._series(release)]

    def nightlies_past(self, release: int) -> list[int]:
        """The next series, from which changes are still picked into the release."""
        major, minor = self._series(release)
        return [build for build in self._nightlies if self._series(build) in ((major, minor + 1), (major + 1, 0))]

    def _series(self, build: int) -> tuple[int, int]:
        return self._versions[build].major, self._versions[build].minor
