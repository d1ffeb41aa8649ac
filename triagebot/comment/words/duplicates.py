"""The words for other issues that have the same measured signature."""

from triagebot.comment.text import inert
from triagebot.signature import Duplicate
from triagebot.verdict import STILL_SHOWING, Verdict

_GITHUB = "https://github.com/"
_WITHOUT_A_BACKLINK = "https://redirect.github.com/"


def duplicate_remark(duplicate: Duplicate, verdict: Verdict) -> str:
    """What to say of it beside this verdict, if anything."""
    if duplicate.was_fixed and verdict.kind in STILL_SHOWING:
        return "was fixed, so this may be its return"
    if duplicate.was_fixed:
        return "fixed"
    return "" if duplicate.is_open else "closed"


def quiet_link(duplicate: Duplicate) -> str:
    """Markdown that leaves no cross-reference on the other issue. Only github.com has a link that does so."""
    name = f"#{duplicate.number}"
    if not (duplicate.url or "").startswith(_GITHUB):
        return inert.code(name)
    return f"[{name}]({_WITHOUT_A_BACKLINK}{duplicate.repository}/issues/{duplicate.number})"
