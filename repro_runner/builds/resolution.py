"""From `stable`, `nightly` or a version to the wheels of one exact version."""

from contextlib import suppress
from typing import TYPE_CHECKING

from packaging.version import Version

from repro_runner.builds.versions import nearest, parse_version
from repro_runner.builds.wheels import Wheel, matching
from repro_runner.errors import BuildUnavailable

if TYPE_CHECKING:
    from repro_runner.builds.catalog import VersionCatalog

CHANNELS = ("stable", "nightly")


def resolve(catalog: "VersionCatalog", name: str, *, or_nearest: bool) -> tuple[list[Wheel], str]:
    """The wheels, and a note if their version is not the one asked for."""
    if name in CHANNELS:
        return _newest(catalog, name), ""
    wanted = parse_version(name)
    if or_nearest:
        return _nearest(catalog, wanted)
    if wheels := catalog.find(wanted):
        return wheels, ""
    raise BuildUnavailable(f"there is no wheel of torch {wanted} {catalog.place}")


def _newest(catalog: "VersionCatalog", channel: str) -> list[Wheel]:
    wheels = catalog.releases() if channel == "stable" else catalog.nightlies()
    if not wheels:
        raise BuildUnavailable(f"there is no {channel} wheel of torch {catalog.place}")
    return matching(max(wheel.public_version for wheel in wheels), wheels)


def _nearest(catalog: "VersionCatalog", wanted: Version) -> tuple[list[Wheel], str]:
    with suppress(BuildUnavailable):
        if wheels := catalog.find(wanted):
            return wheels, ""
    candidates = catalog.releases()
    if wanted.is_prerelease or all(wheel.version.release < wanted.release for wheel in candidates):
        candidates += catalog.reachable_nightlies()
    chosen = nearest(wanted, {wheel.public_version for wheel in candidates})
    if chosen is None:
        raise BuildUnavailable(f"there is no wheel of torch {catalog.place}")
    return matching(chosen, candidates), f"{wanted} cannot be had; {chosen} is the nearest"
