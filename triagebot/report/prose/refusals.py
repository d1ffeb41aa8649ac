"""Whether the reporter says that a call should be refused, and whether it goes through instead."""

from triagebot.report.patterns import phrase
from triagebot.report.prose.cues import NO_ERROR, hinted_in, named_in
from triagebot.report.prose.wording import MPS, clauses, names_another_device, with_headings

_ERROR = r"(?:\berrors?\b|exception|\b\w{1,40}Error\b)"
_REFUSES = r"\b(?:rais(?:es?|ed)|throw[sn]?|reject\w*|refuse\w*|errors? out|complains?)\b"
_WISH = r"(?<!you )\b(?:expect\w*|should|ought to|supposed to|prefer|better|at least|deserves?|calls for|must)\b"
_UNDENIED = r"(?:(?!\b(?:not|no|without|but|never|got|instead|able|repro\w*)\b|n't).)"
# "The error" and "this error" are the one that the reporter has, not one that they want.
_A_REFUSAL = (
    rf"(?:{_REFUSES}(?! (?:the|this|that) (?:\w+ )?\W?{_ERROR}| the following)|\bbe caught\b|\bcan catch\b|"
    rf"\ban? (?:[\w-]+ ){{0,2}}\W?{_ERROR})"
)
_A_PLAIN_ERROR = rf"\b(?:clean|clear|proper|helpful|graceful|friendly|meaningful|informative)\w* (?:\w+ )?\W?{_ERROR}"
_DYING = r"(?:instead of|rather than) (?:\w+ )?(?:crash|abort|segfault|hang)"
_WANTS_ERROR = phrase(
    rf"{_WISH}{_UNDENIED}{{0,60}}?{_A_REFUSAL}|^\W*expected(?: behaviou?r)?\W{{1,6}}{_ERROR}|{_WISH} fail\b"
    rf"|(?:{_ERROR}|{_REFUSES}).{{0,60}}(?:would (?:\w+ )?be (?:fine|better|ok|acceptable|enough|nice)|is expected"
    rf"|{_DYING})|{_DYING}.{{0,60}}(?:{_ERROR}|{_REFUSES})"
    rf"|{_A_PLAIN_ERROR}.{{0,60}}\b(?:would|instead|needed)\b|\b(?:would|please|needs?|want).{{0,40}}{_A_PLAIN_ERROR}"
    r"|(?:instead of|rather than) (?:raising|throwing|failing|an? (?:\w+ )?\W?(?:\w*error|exception))",
    "it should raise an error",
    "you should see the error",
)
_ANOTHER_ERROR = phrase(
    rf"\b(?:another|different|unrelated|cryptic|confusing|misleading|obscure) (?:\w+ )?{_ERROR}",
    "a cryptic error",
    "a different result",
)
_RAISES = phrase(rf"{_ERROR}|{_REFUSES}|\bfails\b", "the CPU rejects it", "the CPU accepts it")
GOES_THROUGH = phrase(
    r"\b(?:returns?|gives?|get|prints?|produces?|yields?|hands?) (?!(?:\w+ ){0,3}\W?\w*(?:error|exception))"
    r"|\b(?:runs|succeeds|passes|goes through|carries on|silent\w*|happily)\b"
    rf"|\b(?:no|without(?: an?y?)?) (?:\w+ )?(?:{_ERROR}|complain)|\bnothing is raised|(?:\bnot|n't)\W*$"
    rf"|{NO_ERROR.pattern.removeprefix('(?im)')}",
    "MPS gives zeros",
    "MPS gives an error",
)


def wants_error(said: list[str]) -> bool:
    return any(map(_WANTS_ERROR.search, with_headings(said)))


def misses_an_error(said: list[str]) -> bool:
    """The bug is that bad input gets through. `said` is the title, and then the sentences."""
    title = said[0]
    if {"crash", "hang", "leak", "slow"}.intersection(named_in(title)):
        return False
    if any(map(_ANOTHER_ERROR.search, said)):
        return False
    if NO_ERROR.search(title):
        what_follows = NO_ERROR.sub("", title).partition(" and ")[2]  # "does not check the dim and fails later"
        return "exception" not in named_in(what_follows) + hinted_in(what_follows)
    if not any(map(_RAISES.search, said)):
        return False
    parts = [clause for sentence in said for clause in clauses(sentence)]
    elsewhere = [clause for clause in parts if names_another_device(clause)]
    here = [clause for clause in parts if not names_another_device(clause) and not _WANTS_ERROR.search(clause)]
    if any(_raises(clause) for clause in here if MPS.search(clause)):
        return False
    is_due = wants_error(said) or any(map(_raises, elsewhere))
    return is_due and any(map(GOES_THROUGH.search, here))


def _raises(clause: str) -> bool:
    return bool(_RAISES.search(clause)) and not GOES_THROUGH.search(clause)
