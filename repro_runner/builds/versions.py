"""Which version stands in for one that cannot be had."""

from collections.abc import Iterable
from datetime import date, datetime

from packaging.version import InvalidVersion, Version

from repro_runner.errors import BuildUnavailable

FIRST_WITH_MPS = Version("1.12")
UNKNOWN_DAYS = 10_000  # further than any two nightlies of one release


def parse_version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise BuildUnavailable(f"{text[:40]!r} is not a torch version, `stable` or `nightly`") from None


def is_release(version: Version) -> bool:
    return not version.is_prerelease and version >= FIRST_WITH_MPS


def is_nightly(version: Version) -> bool:
    return version.is_devrelease


def nearest(wanted: Version, available: Iterable[Version]) -> Version | None:
    """The closer of the two neighbours. A tie goes to the older one, which cannot hold a later fix."""
    versions = sorted(available)
    below = [version for version in versions if version <= wanted][-1:]
    above = [version for version in versions if version > wanted][:1]
    return min([*below, *above], key=lambda version: _distance(wanted, version), default=None)


def _distance(wanted: Version, other: Version) -> tuple[int, int, int, int]:
    series = abs(wanted.major - other.major), abs(wanted.minor - other.minor)
    if any(series):
        return *series, 0, 0
    wanted_day, other_day = _day(wanted), _day(other)
    # A source build has no date, and its release is a better guess than any one nightly.
    days = abs((wanted_day - other_day).days) if wanted_day and other_day else UNKNOWN_DAYS + other.is_prerelease
    return *series, abs(wanted.micro - other.micro), days


def _day(version: Version) -> date | None:
    try:
        return datetime.strptime(str(version.dev), "%Y%m%d").date()
    except ValueError:
        return None
