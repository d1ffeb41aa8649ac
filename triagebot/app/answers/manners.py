"""How the bot keeps out of the way of the people, and the other bots, who triage the same issue."""

import re
from collections.abc import Iterable

from triagebot.app.issue.marker import is_marked
from triagebot.github.models import GitHubComment, GitHubIssue

_LABEL = re.compile(r"needs?[\s:_-]*repro", re.IGNORECASE)
_REPRO = (
    r"(?:repro(?:ducer|duction)?\b|reproducible (?:example|script|code|case|snippet)|mre\b|mwe\b"
    r"|(?:minimal|self-contained|standalone|runnable) (?:\w+ ){0,2}(?:example|script|code|snippet)"
    r"|(?:code|script|snippet|steps|example) (?:\w+ ){0,3}(?:reproduces?|triggers?)\b)"
)
_ASKS = (
    r"\b(?:(?:please|(?:can|could|would) you) (?:\w+ ){0,2}(?:provide|share|post|add|include|attach|give|send|paste)"
    r"|do you have|(?:we|i)(?:'d|'ll| would| will)? need)\b"
)
_REQUEST = re.compile(rf"{_ASKS}[^.?!\n]{{0,120}}\b{_REPRO}", re.IGNORECASE)
_QUOTED = re.compile(r"^ {0,3}>.*$", re.MULTILINE)


def was_asked_for_a_repro(issue: GitHubIssue, comments: Iterable[GitHubComment]) -> bool:
    """Whether a label, or a comment that is neither the reporter's nor ours, asks for one."""
    if any(_LABEL.search(label) for label in issue.labels):
        return True
    others = (each for each in comments if each.user.login != issue.user.login and not is_marked(each.body))
    return any(_REQUEST.search(_QUOTED.sub("", comment.body)) for comment in others)
