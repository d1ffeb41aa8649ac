"""The commits between a bisection's two builds. With any doubt about them, none is named."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from repro_runner.judge.comparison import build_order, channel_of
from repro_runner.probe.backends import REPORTED_BACKEND
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Bisected
from repro_runner.records.result import Result
from triagebot.answer.text import Text

REPOSITORY_URL = "https://github.com/pytorch/pytorch"
COMPARE_URL = f"{REPOSITORY_URL}/compare"
# The source that PyTorch's own labeler counts as the MPS backend, and the backend's Python module.
BACKEND_PATHS = ("aten/src/ATen/mps", "aten/src/ATen/native/mps", "torch/_inductor/codegen/mps.py", "torch/mps")
_COMMIT = re.compile(r"[0-9a-f]{40}")


class ListedCommit(Protocol):
    @property
    def sha(self) -> str: ...

    @property
    def message(self) -> str: ...


MainCommit = Callable[[str], str | None]
CommitsTouching = Callable[[str, str, Sequence[str]], Sequence[ListedCommit] | None]


def no_lookup(*question: object) -> None:
    return None


@dataclass(frozen=True)
class CommitLookups:
    """The two questions that are put to GitHub. Each gives None if it has no answer."""

    main_commit: MainCommit = no_lookup
    commits_touching: CommitsTouching = no_lookup


NO_LOOKUPS = CommitLookups()


@dataclass(frozen=True)
class BackendCommit:
    sha: str
    subject: str

    @property
    def url(self) -> str:
        return f"{REPOSITORY_URL}/commit/{self.sha}"


@dataclass(frozen=True)
class CompareLink:
    url: str | None
    text: Text
    """Introduces the link, or says why there is none."""
    ends: tuple[str, str] | None = None
    """The two commits that the link compares."""


def build_named(result: Result, name: str | None) -> BuildResult | None:
    return next((build for build in result.builds if build.name == name), None)


def version_of(result: Result, name: str | None) -> str | None:
    """Give a build's version without a local part such as `+cpu`, unless that tells two source builds apart."""
    build = build_named(result, name)
    if not build or not build.version:
        return name
    return build.version if channel_of(build.version) == "source" else build.version.partition("+")[0]


def compare_link(result: Result, main_commit: MainCommit) -> CompareLink | None:
    """Link to the commits between a bisection's two builds. None unless it found a change."""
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
        return _link(str(before.commit), str(after.commit), Text("The commits on their release branch"))
    if _series(before) == _series(after) and channels[1] == "release":
        return _missing("the release's branch may have been cut before the earlier build was made")
    first = main_commit(before.commit or "")
    last = first and main_commit(after.commit or "")
    if first == last or not all(_COMMIT.fullmatch(commit or "") for commit in (first, last)):
        return _missing("the builds' commits on main could not be looked up")
    text = Text("The commits on main")
    if "release" in channels:
        text += Text(", without those picked into a release after its branch was cut")
    return _link(str(first), str(last), text)


def backend_commits(result: Result, lookups: CommitLookups) -> list[BackendCommit] | None:
    """List the commits of a bisection's range that touch the MPS backend, oldest first. None if they are not known."""
    if result.device != REPORTED_BACKEND.name:
        return None
    link = compare_link(result, lookups.main_commit)
    if link is None or link.ends is None:
        return None
    listed = lookups.commits_touching(*link.ends, BACKEND_PATHS)
    if listed is None:
        return None
    return [BackendCommit(one.sha, one.message.partition("\n")[0]) for one in listed if _COMMIT.fullmatch(one.sha)]


def _link(first: str, last: str, text: Text) -> CompareLink:
    return CompareLink(f"{COMPARE_URL}/{first}...{last}", text, (first, last))


def _series(build: BuildResult) -> tuple[int, ...]:
    return build_order(build.name, build.version)[1].release[:2]


def _missing(why: str) -> CompareLink:
    return CompareLink(None, Text("The compare link could not be made: {:prose}.", why))
