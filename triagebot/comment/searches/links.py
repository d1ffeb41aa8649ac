"""The link to the commits between a bisection's two builds. With any doubt there is none."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from repro_runner.comparison import build_order, channel_of
from repro_runner.contract import Bisected, BuildResult, Result

MainCommit = Callable[[str], str | None]

COMPARE_URL = "https://github.com/pytorch/pytorch/compare"
_COMMIT = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class CompareLink:
    url: str | None
    text: str
    """Introduces the link, or says why there is none."""


def no_lookup(commit: str) -> None:
    return None


def build_named(result: Result, name: str | None) -> BuildResult | None:
    return next((build for build in result.builds if build.name == name), None)


def version_of(result: Result, name: str | None) -> str | None:
    """Without a local part such as `+cpu`, unless that is what tells two source builds apart."""
    build = build_named(result, name)
    if not build or not build.version:
        return name
    return build.version if channel_of(build.version) == "source" else build.version.partition("+")[0]


def compare_link(result: Result, main_commit: MainCommit) -> CompareLink | None:
    """None unless the result is a bisection that found a change."""
    finding = result.finding
    if not isinstance(finding, Bisected):
        return None
    before, after = build_named(result, finding.before), build_named(result, finding.after)
    if not before or not after:
        return None
    if not all(_COMMIT.fullmatch(build.commit or "") for build in (before, after)):
        return _missing("a build does not name its commit")
    channels = channel_of(before.version), channel_of(after.version)
    if _series(before) == _series(after) and channels == ("release", "release"):
        return CompareLink(f"{COMPARE_URL}/{before.commit}...{after.commit}", "The commits on their release branch")
    if _series(before) == _series(after) and channels[1] == "release":
        return _missing("the release's branch may have been cut before the earlier build was made")
    first = main_commit(before.commit or "")
    last = first and main_commit(after.commit or "")
    if first == last or not all(_COMMIT.fullmatch(commit or "") for commit in (first, last)):
        return _missing("the builds' commits on main could not be looked up")
    caveat = ", without those picked into a release after its branch was cut" if "release" in channels else ""
    return CompareLink(f"{COMPARE_URL}/{first}...{last}", f"The commits on main{caveat}")


def _series(build: BuildResult) -> tuple[int, ...]:
    return build_order(build.name, build.version)[1].release[:2]


def _missing(why: str) -> CompareLink:
    return CompareLink(None, f"The compare link could not be made: {why}.")
