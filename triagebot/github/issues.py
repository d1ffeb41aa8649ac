"""One repository's issues, as an installation of the App reads and writes them."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from triagebot.github.connection import Connection, iso
from triagebot.github.errors import NotFound, Refused, Unavailable
from triagebot.github.models import GitHubComment, GitHubIssue


class Issues:
    def __init__(self, connection: Connection, repository: str) -> None:
        self._connection, self._path = connection, f"/repos/{repository}"

    def get(self, number: int) -> GitHubIssue:
        """Raises Gone for a deleted issue, and Moved if it was transferred or its repository renamed."""
        return GitHubIssue.model_validate(self._connection.send("GET", f"{self._path}/issues/{number}"))

    def comments(self, number: int, *, expected: bool = False) -> list[GitHubComment]:
        """GitHub answers 404 for a moment after an issue was opened. That means none, unless some are `expected`."""
        try:
            return [
                *map(GitHubComment.model_validate, self._connection.items(f"{self._path}/issues/{number}/comments"))
            ]
        except NotFound:
            if expected:
                raise Unavailable("GitHub does not find the issue's comments") from None
            return []

    def updated_since(self, since: float) -> Iterator[GitHubIssue]:
        # Newest first: an update while we page then repeats an item, where oldest first would skip one.
        found = self._connection.items(f"{self._path}/issues", since=iso(since), state="all", sort="updated")
        return map(GitHubIssue.model_validate, found)

    def comments_since(self, since: float) -> Iterator[GitHubComment]:
        return map(
            GitHubComment.model_validate, self._connection.items(f"{self._path}/issues/comments", since=iso(since))
        )

    def can_triage(self, login: str) -> bool:
        try:
            access = self._connection.send("GET", f"{self._path}/collaborators/{quote(login, safe='')}/permission")
        except NotFound:
            return False
        # `permission` shows triage as read, which on a public repository everybody has.
        if access.get("permission") in ("admin", "maintain", "write") or access.get("role_name") == "triage":
            return True
        granted = (access.get("user") or {}).get("permissions") or {}  # which also tells of custom roles
        return granted.get("triage") is True

    def file(self, path: str) -> bytes | None:
        """From the default branch; None if there is no such file."""
        try:
            found = self._connection.send("GET", f"{self._path}/contents/{path}")
        except NotFound:
            return None
        # A folder, a broken link and a file over 1 MB come without content, and must not pass for an empty file.
        if not isinstance(found, dict) or "content" not in found or found.get("encoding", "base64") != "base64":
            raise Refused("it is not a plain file of under 1 MB")
        return base64.b64decode(found["content"])

    def create_comment(self, number: int, body: str) -> int:
        return int(self._connection.send("POST", f"{self._path}/issues/{number}/comments", {"body": body})["id"])

    def edit_comment(self, id: int, body: str) -> None:
        self._connection.send("PATCH", f"{self._path}/issues/comments/{id}", {"body": body})

    def react(self, comment_id: int, content: str) -> None:
        self._connection.send("POST", f"{self._path}/issues/comments/{comment_id}/reactions", {"content": content})

    def add_label(self, number: int, name: str) -> None:
        self._connection.send("POST", f"{self._path}/issues/{number}/labels", {"labels": [name]})

    def remove_label(self, number: int, name: str) -> None:
        with suppress(NotFound):
            self._connection.send("DELETE", f"{self._path}/issues/{number}/labels/{quote(name, safe='')}")
