"""How builds are ordered and their counts compared. The investigation and the verdict must agree on both."""

from __future__ import annotations

from contextlib import suppress
from math import comb
from typing import Literal

with suppress(ImportError):  # a script has one build, and so reads no versions
    from packaging.version import InvalidVersion, Version

SIGNIFICANT = 0.01
Channel = Literal["release", "nightly", "source"]


def _parsed(version: str | None) -> Version | None:
    try:
        return Version(version or "")
    except InvalidVersion:
        return None


def channel_of(version: str | None) -> Channel:
    """A checkout calls itself `2.9.0a0+git1234abc`. Release candidates count as nightlies: they are unreleased."""
    parsed = _parsed(version)
    if parsed is None or (parsed.pre and parsed.pre[0] == "a") or (parsed.local or "").startswith("git"):
        return "source"
    return "nightly" if parsed.is_prerelease else "release"


def build_order(name: str, version: str | None, position: int | None = None) -> tuple[bool, Version]:
    """By version, with a source build last, unless it is the one that the report was made on.

    CI wheels go by their position alone, since a pull request can give its wheel any version.
    """
    if position is not None:
        return True, Version(f"{position + 1}!0")  # an epoch sorts after every plain version
    parsed = _parsed(version) or Version("0")
    if channel_of(version) == "source" and name == "reported":
        return False, Version(f"{parsed.base_version}.dev0")
    return channel_of(version) == "source", Version(parsed.public)


def fisher_p(shown: int, trials: int, other_shown: int, other_trials: int) -> float:
    """One-sided: the chance that the first build gets this many of the failures or more, if the two are alike."""
    failures = shown + other_shown
    ways = sum(comb(trials, k) * comb(other_trials, failures - k) for k in range(shown, min(trials, failures) + 1))
    return ways / comb(trials + other_trials, failures)
