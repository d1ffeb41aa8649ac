"""Markdown's fenced blocks, after mending the fences that people get wrong."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

from triagebot.report.patterns import pattern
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


@dataclass(frozen=True)
class Region:
    lines: list[str]
    language: str | None = None
    """None outside fences."""
    indented: frozenset[int] = frozenset()
    """The lines at which Markdown starts an indented code block."""


def plain(text: str) -> str:
    """The text without its typography, and with nothing that a terminal or a compiler would choke on."""
    text = _ESCAPES.sub("", text.replace("\r\n", "\n").replace("\r", "\n")).translate(_PLAIN_SPACES)
    return "\n".join(_with_straight_quotes(line.rstrip()) for line in text.split("\n"))


def _with_straight_quotes(line: str) -> str:
    """Curly quotes are straightened. Beside straight ones of their kind they stay, as they may be inside a string."""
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
    """Each fence on a line of its own, and closed where the next one or the form's next field begins."""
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
    """For a fence that ends a line of prose or code, or that opens code in the middle of a sentence."""
    if line.count("```") != 1 or "````" in line or _FENCE.match(line):
        return [line]
    before, fence, after = line.partition("```")
    is_fence = after.strip().lower() in _LANGUAGES or starts_statement(after.removeprefix("python "))
    is_fence |= bool(TRACEBACK.match(after) or EXCEPTION.match(after))
    return [before, fence + after] if is_fence else [line]
