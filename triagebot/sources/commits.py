"""What GitHub knows of PyTorch's commits. These only add to an answer, so each gives None in place of any failure."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from triagebot.errors import TriageError
from triagebot.github.commits import Commits
from triagebot.github.models import Commit
from triagebot.github.tokens import personal_connection

Answer = TypeVar("Answer")

REPOSITORY = "pytorch/pytorch"
SECONDS = 5  # a link is not worth waiting for


def main_commit(commit: str) -> str | None:
    """From a build's own commit to the one on main that it was made from."""
    return _ask(lambda commits: commits.on_main(commit))


def commits_touching(first: str, last: str, paths: Sequence[str]) -> list[Commit] | None:
    """Those on main after `first`, up to and including `last`, that change something below the paths. Oldest first."""
    return _ask(lambda commits: commits.touching(first, last, paths))


def _ask(question: Callable[[Commits], Answer]) -> Answer | None:
    try:
        with personal_connection(seconds=SECONDS) as connection:
            return question(Commits(connection, REPOSITORY))
    except (TriageError, ValueError, LookupError, TypeError):
        return None
