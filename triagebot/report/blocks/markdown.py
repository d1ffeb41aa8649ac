"""Cuts Markdown into prose and blocks: fenced ones, after mending their fences, and code or output that has none."""

import html
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

from triagebot.report.blocks.sessions import embedded_end, starts_command
from triagebot.report.patterns import pattern
from triagebot.report.python import lines as scan
from triagebot.report.python.lines import EXCEPTION, PROMPT, TRACEBACK, starts_statement

# Inline rules and link references are not needed, and are where Markdown parsers turn quadratic.
_MARKDOWN = MarkdownIt("zero", {"maxNesting": 8}).enable(["fence", "code", "list", "blockquote", "heading"])
_MARKDOWN.core.ruler.enableOnly(["normalize", "block"])

_ESCAPES = pattern(
    r"\x1b\[[0-9;?]{0,20}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\u200b\ufeff\ud800-\udfff]", "\x1b[0;31mError", "x[0]\t"
)
_FENCE = pattern(
    r"^(?P<margin>[ \t>]*+(?:[-*] |\d{1,2}\. )?)(?P<marker>`{3,}+|~{3,}+)(?P<info>.*)", "> ```python", "``x``"
)
_PRE = pattern(r"<pre\b[^<>]{0,100}>(?:<code\b[^<>]{0,100}>)?|(?:</code>)?</pre>", "<pre><code>", "<prefix>")
_HIDDEN = pattern(r"(?s)<!--(?:(?!<!--|-->).){0,2000}+-->", "<!-- paste here -->", "x <-- wrong")
_LANGUAGES = {"", "python", "python3", "py", "bash", "sh", "shell", "console", "text"}
_FORM_HEADINGS = {"### Versions", "### Error logs", "### Minified repro", "### Alternatives", "### Additional context"}
_PLAIN_SPACES = str.maketrans("\xa0\u2007\u2009\u202f", "    ")

_MARKUP = pattern(
    r"</?(?:details|summary|b|br|p|img|strong)\b[^<>]{0,500}>|https?://\S+|^cc @.*|_No response_", "<br>", "a <b"
)
_WRAPPING = pattern(
    r"^(?:\d{1,2}\.|[-*]) (?=`[^`]++`\.?$)|^> (?!python)|</?code>|^\'\'\'(?:python|py)?$", "1. `f(x)`", "1. Call `f`"
)
_COLLECT_ENV = pattern(
    r"^\s*+(?:Collecting environment|Is (?:debug|CUDA|XNNPACK|XPU) |(?:CUDA|ROCM) used to|CUDA_MODULE_LOADING|OS: "
    r"|(?:PyTorch|GCC|Clang|CMake|Libc|Python|cuDNN|Nvidia driver|(?:CUDA|HIP|MIOpen) runtime) version: |CPU:$"
    r"|Python platform: |GPU models and|Versions of relevant|\[(?:pip3?|conda)\] |Intel\(R\)|Vulnerability |Flags: "
    r"|Apple M\d(?: \w+)?$|.{0,100}collect_env\.py\W saved)",
    "Is CUDA available: False",
    "Is this expected?",
)


@dataclass(frozen=True)
class Region:
    lines: list[str]
    language: str | None = None
    """None outside fences."""
    indented: frozenset[int] = frozenset()
    """The lines at which Markdown starts an indented code block."""


def plain(text: str) -> str:
    """Remove the text's typography, and whatever a terminal or a compiler would choke on."""
    text = _ESCAPES.sub("", text.replace("\r\n", "\n").replace("\r", "\n")).translate(_PLAIN_SPACES)
    return "\n".join(_with_straight_quotes(line.rstrip()) for line in text.split("\n"))


def _with_straight_quotes(line: str) -> str:
    """Straighten curly quotes. Beside straight ones of their kind they stay, as they may be in a string."""
    for straight, opening, closing in (('"', "\u201c", "\u201d"), ("'", "\u2018", "\u2019")):
        if straight not in line:
            line = line.replace(opening, straight).replace(closing, straight)
    return line


def regions(text: str) -> Iterator[Region]:
    lines = list(_mended(_with_pre_as_fences(_HIDDEN.sub("", text)).split("\n")))
    position, indented = 0, set[int]()
    for token in _MARKDOWN.parse("\n".join(lines)):
        start, end = token.map or (0, 0)
        if token.type == "code_block":
            indented.add(start - position)
        elif token.type == "fence":
            yield Region(lines[position:start], indented=frozenset(indented))
            content = token.content.split("\n")[:-1] or [token.content]
            closed = end - start > 1 and token.markup in lines[end - 1]
            if not closed and end >= len(lines) - 1:  # it swallowed the rest of the report
                yield Region(lines[start + 1 : end])
            else:
                yield Region(content, language=next(iter(token.info.lower().split()), ""))
            position, indented = end, set()
    yield Region(lines[position:], indented=frozenset(indented))


def _with_pre_as_fences(text: str) -> str:
    parts = _PRE.split(text)
    if len(parts) % 2 == 0:
        return text
    return "".join(f"\n```\n{html.unescape(part)}\n```\n" if n % 2 else part for n, part in enumerate(parts))


def _mended(lines: list[str]) -> Iterator[str]:
    """Put each fence on a line of its own, and close it where the next one or the form's next field begins."""
    opened = ""
    for line in (part for whole in lines for part in _split_at_fence(whole)):
        fence = _FENCE.match(line)
        if opened and line in _FORM_HEADINGS:
            yield from (opened, line)
            opened = ""
        elif not fence or (opened and not fence["marker"].startswith(opened.lstrip(" \t>"))):
            yield line
        elif opened and not re.fullmatch(r"[\w+-]+", fence["info"].strip()):
            yield from (opened, fence["info"])
            opened = ""
        elif "```" in fence["info"]:
            yield line
        else:
            if opened:
                yield opened
            opened = re.sub(r"[^>\t]", " ", fence["margin"]) + fence["marker"]
            yield from _opening(fence)


def _opening(fence: re.Match[str]) -> list[str]:
    first = re.sub(r"^(?:python3?|py) (?=import|from)", "", fence["info"].strip())
    is_code = PROMPT.match(first) or (starts_statement(first) and "title=" not in first)
    if is_code or EXCEPTION.match(first) or len(first.split()) > 2:
        return [fence["margin"] + fence["marker"], first]
    return [fence[0]]


def _split_at_fence(line: str) -> list[str]:
    """Split the line at a fence that ends prose or code, or that opens code in the middle of a sentence."""
    if line.count("```") != 1 or "````" in line or _FENCE.match(line):
        return [line]
    before, fence, after = line.partition("```")
    is_fence = after.strip().lower() in _LANGUAGES or starts_statement(after.removeprefix("python "))
    is_fence |= bool(TRACEBACK.match(after) or EXCEPTION.match(after))
    return [before, fence + after] if is_fence else [line]


@dataclass(frozen=True)
class Part:
    """A line of prose, or a block."""

    text: str
    is_prose: bool = False
    language: str | None = None


def parts_of(region: Region) -> Iterator[Part]:
    if region.language is not None:
        yield Part(_dedented(region.lines), language=region.language)
        return
    lines, index = [_unticked(_WRAPPING.sub("", line)) for line in region.lines], 0
    last = max((number for number, line in enumerate(lines) if line.strip()), default=0)
    while index < len(lines):
        line = lines[index]
        is_a_label = index == last and line.strip() == "CPU:"  # of the next block, and not a line of collect_env
        end = _indented_end(lines, index) if index in region.indented else _unfenced_end(lines, index)
        if end > index:
            yield Part(_dedented(lines[index:end]))
        elif is_a_label or not _COLLECT_ENV.match(line):
            yield Part(_MARKUP.sub("", line).strip(), is_prose=True)
        index = max(end, index + 1)


def _dedented(lines: list[str]) -> str:
    return textwrap.dedent("\n".join(lines)).strip("\n")


def _unticked(line: str) -> str:
    """Strip backticks or bold marks from code or output that has the line to itself."""
    if line.startswith("**") and line.endswith("**") and scan.EXCEPTION.match(line[2:-2]):
        return line[2:-2]
    bare = line.rstrip().strip("`")
    if "`" not in line or ("`" in bare and not (line.startswith("`") and scan.EXCEPTION.match(bare))):
        return line
    is_span = line.startswith("`") and line.rstrip().endswith("`") and bare
    if is_span and not (scan.starts_statement(bare) or scan.EXCEPTION.match(bare) or scan.is_printed_value(bare)):
        return line
    return bare.lstrip(" ") if line.startswith("`") else bare


def _indented_end(lines: list[str], start: int) -> int:
    outside = (n for n in range(start + 1, len(lines)) if lines[n].strip() and not lines[n].startswith(("    ", "\t")))
    return next(outside, len(lines))


def _paragraph_end(lines: list[str], start: int) -> int:
    return next((n for n in range(start, len(lines)) if not lines[n].strip()), len(lines))


def _unfenced_end(lines: list[str], start: int) -> int:
    """Return the index after the code or output that starts here, or `start` itself for prose."""
    line = lines[start]
    if _COLLECT_ENV.match(line):
        return start
    if scan.TRACEBACK.match(line):
        return scan.traceback_end(lines, start)
    if scan.EXCEPTION.match(line) or line.startswith(("/", "zsh: ")):  # a library's message opens with its file
        return max(start + 1, scan.warning_end(lines, start))
    if scan.PROMPT.match(line):
        return _paragraph_end(lines, start)
    if starts_command(line) and "collect_env" not in line:
        return _paragraph_end(lines, min(embedded_end(lines, start), len(lines)))
    return scan.logical_line_end(lines, start) if scan.is_printed_value(line) else _code_end(lines, start)


def _code_end(lines: list[str], start: int) -> int:
    code, end, index = scan.StatementScanner(), start, start
    while index < len(lines):
        line = lines[index]
        if code.starts_at(line):
            end = index = code.take(lines, index)
        elif index > start and (line.strip() in ("", "...") or (line.startswith("#") and not line.startswith("##"))):
            index += 1
        else:
            break
    return end
