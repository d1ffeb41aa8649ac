"""One repository's pull requests. Their comments are those of an issue."""

import base64

from triagebot.github.commits import Commits
from triagebot.github.connection import Connection
from triagebot.github.errors import NotFound, Refused
from triagebot.github.models import PullRequest


class Pulls:
    def __init__(self, connection: Connection, repository: str) -> None:
        self._connection, self._path = connection, f"/repos/{repository}"
        self.commits = Commits(connection, repository)

    def get(self, number: int) -> PullRequest:
        return PullRequest.model_validate(self._connection.send("GET", f"{self._path}/pulls/{number}"))

    def file_at(self, commit: str, path: str) -> bytes | None:
        """None if that commit has no such file."""
        try:
            found = self._connection.send("GET", f"{self._path}/contents/{path}", ref=commit)
        except NotFound:
            return None
        if not isinstance(found, dict) or "content" not in found:
            raise Refused("it is not a plain file")
        if found.get("encoding") == "none":  # a file of over 1 MB comes without its content
            found = self._connection.send("GET", f"{self._path}/git/blobs/{found['sha']}")
        return base64.b64decode(found["content"])
