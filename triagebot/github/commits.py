"""One repository's commits."""

import re

from triagebot.github.connection import Connection, iso
from triagebot.github.errors import Refused
from triagebot.github.models import Commit

_SHA = re.compile(r"[0-9a-f]{40}")
_NIGHTLY_SUBJECT = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")


class Commits:
    def __init__(self, connection: Connection, repository: str) -> None:
        self._connection, self._path = connection, f"/repos/{repository}"

    def since(self, seconds: float) -> list[Commit]:
        """Those on the default branch, oldest first."""
        listed = self._connection.items(f"{self._path}/commits", since=iso(seconds))
        return [Commit(sha=each["sha"], message=each["commit"]["message"]) for each in listed][::-1]

    def in_build(self, built_from: str, shas: set[str]) -> set[str]:
        """Those that a build contains; none if its commit is not known here.

        A nightly's own commit is on a branch apart. Its subject names the commit on main whose files it has.
        """
        if not (shas and _SHA.fullmatch(built_from)):
            return set()
        try:
            nightly = _NIGHTLY_SUBJECT.match(self._get(f"git/commits/{built_from}", "message"))
            return {sha for sha in shas if self._is_ancestor(sha, nightly[1] if nightly else built_from)}
        except Refused:
            return set()

    def _is_ancestor(self, sha: str, of: str) -> bool:
        # The first page would bring up to 300 files with their patches.
        return self._get(f"compare/{sha}...{of}", "status", per_page=1, page=2) in ("ahead", "identical")

    def _get(self, path: str, key: str, **query: int) -> str:
        return str(self._connection.send("GET", f"{self._path}/{path}", **query)[key])
