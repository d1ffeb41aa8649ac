"""What a visitor types to find an issue or a pull request."""

import re
import unicodedata

from sqlalchemy import ColumnElement, SQLColumnExpression, and_, func, or_, select, true

from triagebot.store.columns import storable
from triagebot.store.signatures import StoredSignature
from triagebot.store.tables import Issue, Verification

MAX_TERMS = 12
_QUOTES = "\"'`\u201c\u201d\u201e\u2018\u2019"
_PHRASE_OR_WORD = re.compile(r'["\u201c\u201e][^"\u201c\u201d]+["\u201c\u201d]|\S+')
_NUMBER = re.compile(r"#?([0-9]{1,9})")
_REFERENCE = re.compile(r"(?:https?://[^/]+/)?([\w.-]+/[\w.-]+)(?:#|/issues/|/pull/)([0-9]{1,9})(?:[/?#].*)?")
_OP = re.compile(r"(?:[a-z_]+::|(?:\w+\.)*)(\w+)(?:\.\w+)?(?:\(\))?", re.ASCII)


def matching_issues(query: str) -> ColumnElement[bool]:
    """Matches the issues that have each term in their title, as their number or as their verdict's op."""
    conditions = []
    for term in _terms(query):
        conditions.append(or_(_in_title(term), *_naming(term, Issue.repository, Issue.number), *_as_op(term)))
    return and_(true(), *conditions)


def matching_pulls(query: str, repository: SQLColumnExpression[str]) -> ColumnElement[bool]:
    """Matches the checks, joined with their Issue, whose pull request has each term in its title or as its number."""
    conditions = []
    for term in _terms(query):
        conditions.append(or_(Issue.is_pull & _in_title(term), *_naming(term, repository, Verification.number)))
    return and_(true(), *conditions)


def is_named(column: SQLColumnExpression[str], repository: str) -> ColumnElement[bool]:
    """Compares a repository's name as GitHub does, in any case."""
    return func.lower(column) == repository.lower()


def _terms(query: str) -> list[str]:
    """Splits the query into words and quoted phrases, without their quotes."""
    terms = []
    for found in _PHRASE_OR_WORD.findall(unicodedata.normalize("NFC", storable(query))):
        terms.append(found.strip(_QUOTES).strip() or found)
    return terms[:MAX_TERMS]


def _in_title(term: str) -> ColumnElement[bool]:
    # Each letter is spelt in both cases, since SQLite, and PostgreSQL in some locales, fold only those of ASCII.
    pattern = ""
    for character in " ".join(term.split()):
        if character == " ":
            pattern += r"\s+"
        else:
            spellings = sorted({character, character.lower(), character.upper()})
            pattern += f"(?:{'|'.join(map(re.escape, spellings))})"
    return Issue.title.regexp_match(pattern)


def _naming(
    term: str, repository: SQLColumnExpression[str], number: SQLColumnExpression[int]
) -> list[ColumnElement[bool]]:
    """Reads the term as a number, as OWNER/NAME#NUMBER or as an address on GitHub."""
    if found := _NUMBER.fullmatch(term):
        return [number == int(found[1])]
    if found := _REFERENCE.fullmatch(term):
        return [is_named(repository, found[1]) & (number == int(found[2]))]
    return []


def _as_op(term: str) -> list[ColumnElement[bool]]:
    """Reads the term as an op, such as `gelu`, `aten::gelu.out` or `F.gelu`. Signatures hold the bare name."""
    found = _OP.fullmatch(term.lower())
    name = found[1].strip("_") if found else ""
    if not name or name.isdigit():
        return []
    with_that_op = select(StoredSignature.run_id).where(StoredSignature.op.icontains(name, autoescape=True))
    return [Issue.verdict_run_id.in_(with_that_op)]
