"""One body, comment or file, as blocks of code or output and the prose between them."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from triagebot.report import lines as scan
from triagebot.report.fences import Region, plain, regions
from triagebot.report.shell import starts_command
from triagebot.report.wording import Tone, inline_code, sentences, tone

_HEADING = re.compile(r"#{1,6} (?P<text>.*)|\*\*(?P<bold>[^*]{1,80})\*\*:?$")
_MARKUP = re.compile(r"</?(?:details|summary|b|br|p|img|strong|code)\b[^<>]{0,500}>|https?://\S+|^cc @.*|_No response_")
_COLLECT_ENV = re.compile(
    r"\s*+(?:Collecting environment|Is (?:debug|CUDA|XNNPACK|XPU) |(?:CUDA|ROCM) used to|CUDA_MODULE_LOADING|OS: |"
    r"(?:PyTorch|GCC|Clang|CMake|Libc|Python|cuDNN|Nvidia driver|(?:CUDA|HIP|MIOpen) runtime) version: |CPU:|"
    r"Python platform: |GPU models and|Versions of relevant|\[(?:pip3?|conda)\] )"
)
_NATIVE_LOG = re.compile(r"/\S{1,300}:\d+: |libc\+\+abi|zsh: |loc\(|LLVM ERROR|Assertion failed: ")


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
    """The sentence just after it, unless that introduces the next block."""
    inline: bool = False

    @property
    def is_environment(self) -> bool:
        return "Is debug build" in self.text or "[pip3]" in self.text or "PyTorch version: " in self.text[:200]

    @cached_property
    def tone(self) -> Tone | None:
        about_it = re.match(r"[a-z]|(?:This|That|The above|It)\b", self.trail)
        heading = "" if "describe the bug" in self.heading.lower() else self.heading
        lead = "" if "describe the bug" in self.lead.lower() else self.lead
        return tone(lead) or (tone(self.trail) if about_it else None) or tone(heading)


@dataclass(eq=False)
class Document:
    name: str
    text: str
    blocks: list[Block] = field(default_factory=list)
    prose: str = ""
    author: str | None = None
    url: str | None = None
    is_file: bool = False

    @cached_property
    def sentences(self) -> list[str]:
        return sentences(self.prose)


def read_markdown(name: str, text: str, author: str | None = None, url: str | None = None) -> Document:
    text = plain(text)
    parts = [part for region in regions(text) for part in _parts(region)]
    blocks = _in_context(parts)
    for number, block in enumerate(blocks, 1):
        block.place = f"{name}, block {number}"
    prose = "\n".join(part for part in parts if isinstance(part, str) and not part.startswith("### 🐛"))
    return Document(name, text, blocks + _inline_blocks(name, prose), prose, author, url)


def _inline_blocks(name: str, prose: str) -> list[Block]:
    spans = [(span, sentence) for sentence in sentences(prose) if "`" in sentence for span in inline_code(sentence)]
    return [
        Block(span, place=f"{name}, inline code", lead=sentence.replace(span, ""), inline=True)
        for span, sentence in spans
        if "torch" in span and "(" in span and ("mps" in span or "import torch" in span)
    ]


def _in_context(parts: list[Block | str]) -> list[Block]:
    blocks: list[Block] = []
    heading, between = "", list[str]()
    for part in [*parts, None]:
        if isinstance(part, str):
            if title := _HEADING.match(part):
                heading = title["text"] or title["bold"] or ""
            between += sentences(part)
            continue
        introduces_next = part is not None and len(between) == 1
        if blocks and between and not introduces_next:
            blocks[-1].trail = between[0]
        if part is not None:
            part.heading, part.lead = heading, between[-1] if between else ""
            blocks.append(part)
        between = []
    return blocks


def _parts(region: Region) -> Iterator[Block | str]:
    if region.language is not None:
        yield Block(textwrap.dedent("\n".join(region.lines)).strip("\n"), region.language)
        return
    lines, index = _without_backtick_fences(region.lines), 0
    while index < len(lines):
        line = lines[index]
        end = _indented_end(lines, index) if index in region.indented else _unfenced_end(lines, index)
        if end > index:
            yield Block(textwrap.dedent("\n".join(lines[index:end])).strip("\n"))
        elif not _COLLECT_ENV.match(line) and (prose := _MARKUP.sub("", line).strip()):
            yield prose
        index = max(end, index + 1)


def _without_backtick_fences(lines: list[str]) -> list[str]:
    """Code of several lines between single backticks is as good as unfenced."""
    return [_unticked(line) if line.count("`") % 2 or line.startswith("``") else line for line in lines]


def _unticked(line: str) -> str:
    bare = line.rstrip()
    if bare.startswith("`") and "`" not in bare.strip("`"):
        return (
            bare.strip("`").lstrip(" ")
            if not bare.endswith("`") or scan.starts_statement(bare.strip("`")) or not bare.strip("`")
            else line
        )
    return bare.rstrip("`") if "`" not in bare.rstrip("`") else line


def _indented_end(lines: list[str], start: int) -> int:
    outside = (n for n in range(start + 1, len(lines)) if lines[n].strip() and not lines[n].startswith(("    ", "\t")))
    return next(outside, len(lines))


def _paragraph_end(lines: list[str], start: int) -> int:
    return next((n for n in range(start + 1, len(lines)) if not lines[n].strip()), len(lines))


def _unfenced_end(lines: list[str], start: int) -> int:
    """Where the code or output that starts here ends; `start` itself for prose."""
    line = lines[start]
    if scan.TRACEBACK.match(line):
        return scan.traceback_end(lines, start)
    if scan.EXCEPTION.match(line) or _NATIVE_LOG.match(line):
        return start + 1
    if scan.PROMPT.match(line) or (starts_command(line) and "collect_env" not in line):
        return _paragraph_end(lines, start)
    if scan.is_printed_value(line):
        return scan.logical_line_end(lines, start)
    return _code_end(lines, start) if scan.starts_statement(line) and not _reads_as_prose(line) else start


def _reads_as_prose(line: str) -> bool:
    """As in "torch.foo() returns zeros on my Mac"."""
    code = re.sub(r"""#.*|"[^"]*+"?|'[^']*+'?""", "", line[:1000])
    return bool(
        re.search(
            r"[\w)] (?!(?:in|is|if|or|as|and|not|for|else|import)\b)[a-z]+ (?!(?:in|if|for|else|and|or|is)\b)[a-z]+\b",
            code,
        )
    ) and not re.match(r"\s*(?:from|import|def|class|for|with|if|while|assert)\b", code)


def _code_end(lines: list[str], start: int) -> int:
    end = index = scan.statement_end(lines, start)
    while index < len(lines):
        line = lines[index]
        if not line.strip() or line.strip() == "..." or (line.startswith("#") and not line.startswith("##")):
            index += 1
        elif scan.starts_statement(line) and not _reads_as_prose(line):
            end = index = scan.statement_end(lines, index)
        else:
            break
    return end
