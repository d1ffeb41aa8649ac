"""What a visitor types to find an issue."""

import re

from sqlalchemy import ColumnElement, and_, func, true

from triagebot.store.tables import Issue

MAX_WORDS = 12
_NUMBER = re.compile(r"#?([0-9]{1,9})")
_REFERENCE = re.compile(r"(?:https?://[^/]+/)?([\w.-]+/[\w.-]+)(?:#|/issues/)([0-9]{1,9})(?:[/?#].*)?")


def matching(query: str) -> ColumnElement[bool]:
    """Issues that match each word of the query."""
    return and_(true(), *map(_matching_word, query.split()[:MAX_WORDS]))


def is_issue(repository: str, number: int) -> ColumnElement[bool]:
    """GitHub takes a repository's name in any case."""
    return (func.lower(Issue.repository) == repository.lower()) & (Issue.number == number)


def _matching_word(word: str) -> ColumnElement[bool]:
    """A word is part of the title, or the issue's number, its OWNER/NAME#NUMBER or its address on GitHub."""
    in_title = Issue.title.icontains(word, autoescape=True)
    if number := _NUMBER.fullmatch(word):
        return in_title | (Issue.number == int(number[1]))
    if reference := _REFERENCE.fullmatch(word):
        return in_title | is_issue(reference[1], int(reference[2]))
    return in_title
