"""One repository's commits."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any
from urllib.parse import quote

from triagebot.github.connection import Connection, iso
from triagebot.github.errors import NotFound, Refused
from triagebot.github.models import Commit, Comparison

# A release branch gains a few hundred commits. The nightly branch left main years ago, so its merge base is no answer.
MOST_ON_A_BRANCH = 1000
_SHA = re.compile(r"[0-9a-f]{40}")
_NIGHTLY_SUBJECT = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")


class Commits:
    def __init__(self, connection: Connection, repository: str) -> None:
        self._connection, self._path = connection, f"/repos/{repository}"

    def since(self, seconds: float) -> list[Commit]:
        """Those on the default branch, oldest first."""
        return [*map(_commit, self._listed(since=iso(seconds)))][::-1]

    def back_from(self, sha: str) -> Iterator[Commit]:
        """That commit and its ancestors, newest first."""
        return map(_commit, self._listed(sha=sha))

    def first_parents(self, sha: str) -> Iterator[str]:
        """That commit, which takes no request, and then those before it, newest first."""
        yield sha
        try:
            listed = (commit.sha for commit in self.back_from(sha))
            yield from islice(dropwhile(lambda each: each != sha, listed), 1, None)
        except NotFound:  # a server that lists no commits still names each one's parent in a comparison
            while parent := self.compare("main", sha).merge_base_parent:
                yield (sha := parent)

    def touching(self, first: str, last: str, paths: Sequence[str]) -> list[Commit]:
        """Those after `first`, up to and including `last`, that change something below the paths. Oldest first."""
        since = self._git_commit(first)["committer"]["date"]
        changing = {each["sha"] for path in paths for each in self._listed(sha=last, path=path, since=since)}
        found = []
        # Only the whole list gives the order: the commits of one push share their date.
        for commit in map(_commit, self._listed(sha=last, since=since)):
            if commit.sha == first:
                break
            if commit.sha in changing:
                found.append(commit)
        return found[::-1]

    def compare(self, base: str, head: str) -> Comparison:
        """`base` may be a branch. GitHub names at most 300 changed files."""
        path = f"{self._path}/compare/{quote(base, safe='')}...{head}"
        return Comparison.model_validate(self._connection.send("GET", path, per_page=1))

    def on_main(self, built_from: str) -> str | None:
        """The commit on main that a build was made from: the one that a nightly names, or else the merge base."""
        if not _SHA.fullmatch(built_from):
            return None
        subject = self._subject(built_from)
        if "nightly release" in subject:
            return _named_by_nightly(subject)
        comparison = self.compare("main", built_from)
        return comparison.merge_base if comparison.ahead_by <= MOST_ON_A_BRANCH else None

    def in_build(self, built_from: str, shas: set[str]) -> set[str]:
        """Those that a build contains; none if its commit is not known here."""
        if not (shas and _SHA.fullmatch(built_from)):
            return set()
        try:
            newest = _named_by_nightly(self._subject(built_from)) or built_from
            return {sha for sha in shas if self._is_ancestor(sha, newest)}
        except Refused:
            return set()

    def _is_ancestor(self, sha: str, of: str) -> bool:
        # The first page would bring up to 300 files with their patches.
        comparison = self._connection.send("GET", f"{self._path}/compare/{sha}...{of}", per_page=1, page=2)
        return comparison["status"] in ("ahead", "identical")

    def _subject(self, sha: str) -> str:
        return str(self._git_commit(sha)["message"]).partition("\n")[0]

    def _git_commit(self, sha: str) -> Any:
        return self._connection.send("GET", f"{self._path}/git/commits/{sha}")

    def _listed(self, **query: Any) -> Iterator[Any]:
        return self._connection.items(f"{self._path}/commits", **query)


def _commit(listed: Any) -> Commit:
    return Commit(sha=listed["sha"], message=listed["commit"]["message"])


def _named_by_nightly(subject: str) -> str | None:
    """A nightly's own commit is on a branch apart. Its subject names the commit on main whose files it has."""
    named = _NIGHTLY_SUBJECT.match(subject)
    return named[1] if named else None
