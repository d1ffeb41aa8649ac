"""Finding the command in a comment. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

_MARKDOWN = MarkdownIt("commonmark")
_HTML_QUOTE = re.compile(r"<(blockquote|pre|code)\b.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_ASKS = re.compile(r"\?|\b(please|pls|(can|could|would) you|(re-?)?(check|verify|test|run|try)|is (this|it))\b")
_ABOUT_A_FIX = re.compile(r"\b(fix\w*|resolved|gone|still|nightly|repro\w*)\b")
_CODE = "\0"  # stands before a code span's text; CommonMark lets no NUL through


@dataclass(frozen=True)
class SlashCommand:
    words: tuple[str, ...] = ()
    """What follows `/repro`."""
    mistyped: bool = False

    def __str__(self) -> str:
        return " ".join(("/repro", *self.words))


def find_command(body: str, bot_names: tuple[str, ...] = ()) -> SlashCommand | None:
    """The first line that starts with `/repro`, or else a question to the bot about a fix."""
    paragraphs = list(_paragraphs(body))
    for line in "\n".join(paragraphs).split("\n"):
        first, *words = line.split() or [""]
        if first.startswith("/") and sorted(first.lower()) == sorted("/repro"):
            plain = tuple(word.replace(_CODE, "") for word in words)
            return SlashCommand(plain, mistyped=first.lower() != "/repro")
    if any(_asks_if_fixed(text.lower(), name.lower()) for text in paragraphs for name in bot_names):
        return SlashCommand(("nightly",))
    return None


def _asks_if_fixed(text: str, name: str) -> bool:
    rest, mentions = re.subn(rf"(?<![\w/{_CODE}])@{re.escape(name)}(?![\w/-])", "", text)
    return bool(mentions and _ASKS.search(rest) and _ABOUT_A_FIX.search(rest))


def _paragraphs(body: str) -> Iterator[str]:
    """The text of top-level paragraphs, so none from a quote, a list or a code block."""
    in_html_quote = False
    tokens = _MARKDOWN.parse(body)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "html_block":
            opened = re.findall(r"<(/?)(?:blockquote|pre|code)\b", token.content, re.IGNORECASE)
            in_html_quote = opened[-1] == "" if opened else in_html_quote
        elif before and before.type == "paragraph_open" and before.level == 0 and not in_html_quote:
            yield _HTML_QUOTE.sub(_CODE, "".join(_texts(token.children or [])))


def _texts(tokens: list[Token]) -> Iterator[str]:
    in_link = False
    for token in tokens:
        if token.type in ("link_open", "link_close"):
            in_link = token.type == "link_open"
            yield str(token.attrs.get("href", ""))
        elif token.type in ("softbreak", "hardbreak"):
            yield "\n"
        elif token.type == "code_inline":
            yield _CODE + token.content.replace("@", f"{_CODE}@")
        elif not in_link:
            yield token.content
