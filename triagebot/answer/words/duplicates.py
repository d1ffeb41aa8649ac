"""Other issues that have the same measured signature, and the words for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from triagebot.answer.text import Text, joined, link, quoted
from triagebot.verdict import STILL_SHOWING, Verdict

_GITHUB = "https://github.com/"
_WITHOUT_A_BACKLINK = "https://redirect.github.com/"


@dataclass(frozen=True)
class Duplicate:
    """Another issue of the same repository whose standing verdict shares a signature."""

    repository: str
    number: int
    title: str
    url: str | None
    is_open: bool
    was_fixed: bool


def duplicate_notes(duplicates: Sequence[Duplicate], verdict: Verdict) -> list[Text]:
    names = []
    for duplicate in duplicates:
        name, remark = _quiet_link(duplicate), duplicate_remark(duplicate, verdict)
        names.append(Text("{} ({})", name, remark) if remark else name)
    return [Text("Possible duplicates, with the same measured signature: {}.", joined(names))] if names else []


def duplicate_remark(duplicate: Duplicate, verdict: Verdict) -> Text:
    """Say what matters of the duplicate beside this verdict, if anything does."""
    if duplicate.was_fixed and verdict.kind in STILL_SHOWING:
        return Text("was fixed, so this may be its return")
    if duplicate.was_fixed:
        return Text("fixed")
    return Text() if duplicate.is_open else Text("closed")


def _quiet_link(duplicate: Duplicate) -> Text:
    """Name the issue without leaving a cross-reference on it. Only github.com has a link that does so."""
    if not (duplicate.url or "").startswith(_GITHUB):
        return quoted(f"#{duplicate.number}")
    return link(f"{_WITHOUT_A_BACKLINK}{duplicate.repository}/issues/{duplicate.number}", Text("#{}", duplicate.number))
