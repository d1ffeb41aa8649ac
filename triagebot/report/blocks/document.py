"""One body, comment or file, as blocks of code or output and the prose between them."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from triagebot.report.blocks.fences import plain, regions
from triagebot.report.blocks.unfenced import Part, parts_of
from triagebot.report.prose.wording import CONTRAST, Tone, any_of, clauses, inline_code, sentences, tone

_HEADING = re.compile(r"#{1,6} (?P<text>.*)|\*\*(?P<bold>[^*]{1,80})\*\*:?$")
_FORM_HEADING = any_of(r"^\W{0,12}describe the bug\W{0,4}$")
_VERSIONS_HEADING = any_of(r"^\W{0,4}(?:versions?|environment|system info\w*)\W{0,4}$")
_SIZE = re.compile(r"\w{1,40} ?= ?\(?[1-9][\d_, *]{0,40}\)?")  # code may leave it to the prose: "with `N = 65537`"
_EXPECTED = any_of(r"\W*+(?:I (?:would )?)?expect(?!.*\b(?:but|got|get|actual|instead)\b)")
_NEW_SECTION = any_of(r"(?:#{1,6} |\*\*)(?!\W*(?:expect|actual|output|result))|\d{1,2}(?:\.$|\) )")
_NUMBERED = any_of(r"[#* ]{0,8}(?:[a-z]{3,8} #?)?\d{1,2}(?:[.):*]|$)(?!\d)")
_LOOKS_BACK = re.compile(r"[a-z]|(?:This|That|The above|It|Here)\b")


@dataclass(eq=False)
class Block:
    text: str
    language: str | None = None
    """None where the reporter used no fence."""
    place: str = ""
    heading: str = ""
    lead: str = ""
    """The sentence or heading just before it."""
    trail: str = ""
    """The sentence just after it, if that is about it."""
    inline: bool = False
    before: list[str] = field(default_factory=list)
    """The sentences that introduce it: its lead, or all from the heading or number of its section."""
    after: list[str] = field(default_factory=list)
    """The sentences from there to the next block's introduction."""

    @property
    def is_under_versions(self) -> bool:
        return bool(_VERSIONS_HEADING.match(self.heading))

    @property
    def is_environment(self) -> bool:
        is_listing = "Is debug build" in self.text or "[pip3]" in self.text or self.is_under_versions
        return is_listing and "import torch" not in self.text and "Error" not in self.text

    @property
    def is_wished_for(self) -> bool:
        return bool(_EXPECTED.match(self.lead))

    @property
    def is_numbered(self) -> bool:
        return any(map(_NUMBERED.match, self.before))

    @cached_property
    def tone(self) -> Tone | None:
        return tone(self.lead) or tone(self.trail) or tone(self.heading)


@dataclass(eq=False)
class Document:
    name: str
    text: str
    blocks: list[Block] = field(default_factory=list)
    prose: str = ""
    author: str | None = None
    url: str | None = None
    is_file: bool = False
    label: str = ""
    """How a reader finds it in the thread, where its name is a URL."""

    def __post_init__(self) -> None:
        self.label = self.label or self.name

    @cached_property
    def sentences(self) -> list[str]:
        """The first few hundred: the complaint comes early, and what comes later is a pasted log."""
        return sentences(self.prose)[:300]


def read_markdown(name: str, text: str, author: str | None = None, url: str | None = None, label: str = "") -> Document:
    text = plain(text)
    parts = [part for region in regions(text) for part in parts_of(region)]
    parts = [part for part in parts if part.text.strip() and not (part.is_prose and _FORM_HEADING.match(part.text))]
    prose = "\n".join(part.text for part in parts if part.is_prose)
    document = Document(name, text, _in_context(name, parts), prose, author, url, label=label)
    document.blocks += _inline_blocks(document)
    return document


def _inline_blocks(document: Document) -> list[Block]:
    return [
        Block(span, place=f"{document.name}, inline code", lead=sentence.replace(span, ""), inline=True)
        for sentence in document.sentences
        for span in inline_code(sentence)
        if ("torch" in span and "(" in span and ("mps" in span or "import torch" in span))
        or (_SIZE.fullmatch(span) and not _is_said_to_work(span, sentence))
    ]


def _is_said_to_work(span: str, sentence: str) -> bool:
    return any(span in clause and tone(clause) == "works" for clause in clauses(sentence))


def _in_context(name: str, parts: list[Part]) -> list[Block]:
    blocks: list[Block] = []
    heading, between = "", list[str]()
    for part in parts:
        if part.is_prose:
            title = _HEADING.match(part.text)
            heading = (title["text"] or title["bold"] or "") if title else heading
            between += sentences(part.text)
            continue
        lead = _share_out(between, blocks[-1]) if blocks else "".join(between[-1:])
        start = _introduction_start(between, lead) if blocks else 0
        if blocks:
            blocks[-1].after = between[:start]
        place = f"{name}, block {len(blocks) + 1}"
        blocks.append(Block(part.text, part.language, place, heading, lead, before=between[start:]))
        between = []
    if blocks:
        _share_out([*between, ""], blocks[-1])
        blocks[-1].after = between
    return blocks


def _introduction_start(between: list[str], lead: str) -> int:
    for index, sentence in enumerate(between):
        if _NEW_SECTION.match(sentence):
            return index
    return len(between) - bool(lead)


def _share_out(between: list[str], previous: Block) -> str:
    """Gives the previous block the words that are about it, and returns those that introduce the next."""
    if not between or not _LOOKS_BACK.match(between[0]):
        return "".join(between[-1:])
    first, *rest = CONTRAST.split(between[0], maxsplit=1)
    if len(between) > 1:
        previous.trail = first
        return between[-1]
    if rest or first.endswith("."):  # "works, but this:"
        previous.trail = first
        return "".join(rest)
    return first
