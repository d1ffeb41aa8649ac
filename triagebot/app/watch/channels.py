"""Which versions `stable` and `nightly` stand for now, on the machines that run the jobs."""

from pathlib import Path

import structlog
from packaging.tags import mac_platforms

from repro_runner.builds import BuildStore
from repro_runner.builds.configuration import configured_sources
from repro_runner.builds.index import Listing
from repro_runner.builds.versions import is_nightly, is_release
from repro_runner.builds.wheels import usable_wheels
from repro_runner.errors import BuildUnavailable
from repro_runner.variables import nightly_index, torch_index
from triagebot.settings import Settings

log = structlog.get_logger()

_ANY_MACOS = (40, 0)  # later than every runner's, so that all wheels for Apple Silicon count


class Channels:
    """Asks about a channel only when it is wanted, and then once."""

    def __init__(self, settings: Settings, wheels: Path | None) -> None:
        self._settings, self._wheels = settings, wheels
        self._newest: dict[str, str | None] = {}

    def newest(self, channel: str) -> str | None:
        """None if there is no such build, or its index is out of reach."""
        if channel not in self._newest:
            try:
                self._newest[channel] = next(reversed(self._versions(channel)), None)
            except BuildUnavailable as error:
                log.warning("channel_unreadable", channel=channel, error=str(error))
                self._newest[channel] = None
        return self._newest[channel]

    def _versions(self, channel: str) -> list[str]:
        if self._settings.runner_repository:
            return _versions_for_macs(channel)
        store = BuildStore(self._settings.data_dir, self._wheels)
        return store.releases() if channel == "stable" else store.nightlies()


def _versions_for_macs(channel: str) -> list[str]:
    """The server may run Linux, and a day's nightly can lack macOS. The indexes are those that a Mac's runner uses."""
    if channel == "stable":
        index, belongs = torch_index() or configured_sources().index, is_release
    else:
        index, belongs = nightly_index(), is_nightly
    links = Listing.of_index(index).links() if index else []
    wheels = usable_wheels(links, platforms=list(mac_platforms(_ANY_MACOS, "arm64")))
    return [str(version) for version in sorted({wheel.public_version for wheel in wheels}) if belongs(version)]
