"""Which issues a text says that it fixes."""

import re

MOST_ISSUES = 10  # each takes minutes of a Mac
NAMES_NO_ISSUE = "The pull request names no issue that it fixes, as in `Fixes #123`."

_CLAIM = re.compile(
    r"(?P<hedge>(?:\b(?:partially|partly|not|never)|n['\u2019]t)\s+(?:(?:\w+ly|yet|quite)\s+)?)?"
    r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):?\s+"
    r"(?:(?P<short>[\w.-]+/[\w.-]+)?#|https?://[^/\s]+/(?P<long>[\w.-]+/[\w.-]+)/issues/)(?P<number>[0-9]{1,9})\b",
    re.IGNORECASE,
)
_CODE_OR_COMMENT = re.compile(r"(?P<code>```.*?```|~~~.*?~~~|`[^`\n]*`)|<!--.*?(?:-->|\Z)", re.DOTALL)
# Bold, the start of a link, and what PyTorch's template leaves round its `Fixes #`.
_MARKUP = re.compile(r"\*\*|[\[<]|#(?=https?://)|(?<=#)[ \t]+(?=[0-9])|(?i:issue )(?=#)")


def fixed_numbers(message: str, repository: str) -> set[int]:
    """The repository's issues that the message closes, by GitHub's keywords. A revert only quotes them."""
    if message.startswith(('Revert "', 'Back out "')):
        return set()
    numbers = set()
    for claim in _CLAIM.finditer(message):
        named_repository = claim["short"] or claim["long"] or repository
        if not claim["hedge"] and named_repository.lower() == repository.lower():
            numbers.add(int(claim["number"]))
    return numbers


def claimed_issues(body: str, repository: str) -> list[int]:
    """Those that a pull request's body names, outside its code and its HTML comments.

    GitHub's own list would not do: it is empty unless the base is the default branch, and ghstack's never is.
    """
    # A comment vanishes, as in `Fixes #<!-- number -->1`. Code keeps the words on its two sides apart.
    said = _CODE_OR_COMMENT.sub(lambda found: " code " if found["code"] else "", body)
    return sorted(fixed_numbers(_MARKUP.sub("", said), repository))
