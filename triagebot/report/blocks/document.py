"""One body, comment, script or notebook, as blocks of code or output and the prose between them."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from triagebot.report.blocks.markdown import Part, parts_of, plain, regions
from triagebot.report.blocks.sessions import Entry, joined
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.wording import CONTRAST, Tone, clauses, inline_code, sentences, tone
from triagebot.report.python.source import Source
from triagebot.report.thread import MAX_TEXT, Attachment

_HEADING = pattern(r"^#{1,6} (?P<text>.*)|^\*\*(?P<bold>[^*]{1,80})\*\*:?$", "**Output**:", "#1234 is related")
_VERSIONS_HEADING = phrase(r"^\W{0,4}(?:versions?|environment|system info\w*)\W{0,4}$", "Versions", "Versions tried")
_EXPECTED = phrase(
    r"^\W*+(?:I (?:would )?)?expect(?!.*\b(?:but|got|get|actual|instead)\b)", "I expected:", "I expected 3, but got:"
)
_NEW_SECTION = phrase(
    r"^(?:#{1,6} |\*\*)(?!\W*(?:expect|actual|output|result))|^\d{1,2}(?:\.$|\) )", "## Bug 2", "## Expected"
)
_NUMBERED = phrase(r"^[#* ]{0,8}(?:[a-z]{3,8} #?)?\d{1,2}(?:[.):*]|$)(?!\d)", "### Bug 2", "2.5 is broken")
_SIZE = pattern(r"^\w{1,40} ?= ?\(?[1-9][\d_, *]{0,40}\)?$", "N = 65537", "N = M")
_TORCH_CALL = pattern(r"\b(?:torch|th|nn|F)\.[\w.]{1,80}\(", "th.ones(2)", "torch.ones is wrong")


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
    parts = [part for part in parts if part.text.strip() and not _is_the_forms_heading(part)]
    prose = "\n".join(part.text for part in parts if part.is_prose)
    document = Document(name, text, _in_context(name, parts), prose, author, url, label=label)
    document.blocks += inline_blocks(f"{name}, inline code", document.sentences)
    return document


def _is_the_forms_heading(part: Part) -> bool:
    return part.is_prose and len(part.text) < 32 and part.text.lower().rstrip("*: ").endswith("describe the bug")


def inline_blocks(place: str, sentences: list[str]) -> list[Block]:
    """Find the programs inside sentences, and the sizes that code may leave to them, as in "with `N = 9`"."""
    blocks = []
    for sentence in sentences:
        spans = inline_code(sentence) or _unmarked_call(sentence)
        for index, span in enumerate(spans):
            is_a_program = _TORCH_CALL.search(span) and ("mps" in span or "import torch" in span)
            if is_a_program or (_SIZE.match(span) and not _is_said_to_work(span, sentence)):
                code = _with_its_uses(span, spans[index + 1 :]) if is_a_program else span
                blocks.append(Block(code, place=place, lead=sentence.replace(span, ""), inline=True))
    return blocks


def _unmarked_call(sentence: str) -> list[str]:
    """Find the longest call of torch that compiles, in a sentence with no backticks."""
    call = _TORCH_CALL.search(sentence)
    if not call or "mps" not in sentence:
        return []
    code = sentence[call.start() :]
    for _ in range(4):
        code = code[: code.rfind(")") + 1]
        if code and Source.of(code):
            operation = re.match(r" ?(?://|\*\*|[*/%]) ?-?\d+(?:\.\d+)?", sentence[call.start() + len(code) :])
            return [code + operation[0] if operation else code]
        code = code[:-1]
    return []


def _with_its_uses(span: str, later: list[str]) -> str:
    """Make one program of "make `x = torch.ones(2)` and call `x.sum()`"."""
    variable, equals, _ = span.partition(" = ")
    lines = [span]
    for code in later[:5] if equals else []:
        source = Source.of(code)
        if source and source.calls and variable in source.loaded:
            lines.append(code)
    return "\n".join(lines)


def _is_said_to_work(span: str, sentence: str) -> bool:
    return any(span in clause and tone(clause) == "works" for clause in clauses(sentence))


def _in_context(name: str, parts: list[Part]) -> list[Block]:
    blocks: list[Block] = []
    heading, between = "", list[str]()
    for part in parts:
        if part.is_prose:
            title = _HEADING.match(part.text)
            if title:
                heading = title["text"] or title["bold"] or ""
            between += sentences(part.text)
            continue
        lead, start = "".join(between[-1:]), 0
        if blocks:
            lead = _share_out(between, blocks[-1])
            start = _introduction_start(between, lead)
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
    """Give the previous block the words that are about it, and return those that introduce the next."""
    opening = "".join(between[:1])
    looks_back = opening[:1].islower() or opening.startswith(("This ", "That", "The above", "It ", "It'", "Here"))
    if not looks_back:
        return "".join(between[-1:])
    first, *rest = CONTRAST.split(between[0], maxsplit=1)
    if len(between) > 1:
        previous.trail = first
        return between[-1]
    if rest or first.endswith("."):  # "works, but this:"
        previous.trail = first
        return "".join(rest)
    return first


def read_file(file: Attachment) -> Document:
    name = f"the file {plain(file.name)}"
    if file.name.endswith(".md"):
        return read_markdown(name, file.text, url=file.url)
    if file.name.endswith(".ipynb"):
        code, output, prose = _notebook(file.text)
    else:
        code, output, prose = plain(file.text), "", ""
    blocks = [Block(code.strip("\n"), "python", name), Block(output, "output", f"{name}, its output")]
    blocks = [block for block in blocks if block.text]
    return Document(name, f"{prose}\n{code}\n{output}", blocks, prose, url=file.url, is_file=True)


def cells(text: str) -> list[dict[str, Any]] | None:
    """Return a notebook's cells, or None if the text is no notebook."""
    try:
        notebook = json.loads(text)
    except (ValueError, RecursionError):
        return None
    found = notebook.get("cells") if isinstance(notebook, dict) else None
    return _objects(found) if isinstance(found, list) else None


def _notebook(text: str) -> tuple[str, str, str]:
    entries, prose = [], []
    for cell in cells(text) or []:
        source = _text(cell.get("source"))
        if cell.get("cell_type") == "markdown":
            prose.append(source)
        elif cell.get("cell_type") == "code" and source.strip() and not source.startswith(("%%bash", "%%sh")):
            printed = "\n".join(_printed(output) for output in _objects(cell.get("outputs")))
            entries.append(Entry(source.split("\n"), printed.split("\n")))
    code, output = joined(entries, "\n\n")
    return (code if len(code) <= MAX_TEXT else ""), output[-MAX_TEXT:], "\n".join(prose)[:MAX_TEXT]


def _printed(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        frames = _text(output.get("traceback"), "\n")
        last = f"{_text(output.get('ename'))}: {_text(output.get('evalue'))}"
        return frames if last in frames else f"{frames}\n{last}"
    data = output.get("data")
    if output.get("output_type") == "execute_result" and isinstance(data, dict):
        return _text(data.get("text/plain"))
    return _text(output.get("text")) if output.get("name") != "stderr" else ""


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(value: object, separator: str = "") -> str:
    parts = value if isinstance(value, list) else [value]
    return plain(separator.join(part for part in parts if isinstance(part, str)))
