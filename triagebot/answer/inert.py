"""Writes a stranger's text into Markdown so that it mentions nobody, links nowhere and commands no bot.

Code spans and fences stop GitHub. Other bots read the raw text, so `@name` and `/command` are broken up too.
"""

import re

_ZERO_WIDTH_SPACE = "\u200b"
_MENTION = re.compile(r"@(?=\w)")
_SLASH_COMMAND = re.compile(r"^([ \t>]*/)(?=[A-Za-z])", re.M)
_NO_BOT = r"(?![\w-]*bot\b)"
# Decorators and matrix products match first, and stay. Any other `@name` is captured.
_DECORATOR_OR_PRODUCT = re.compile(rf"^[ \t]*@{_NO_BOT}[\w.]+(?:\(|$)|(?<!\\)[\w)\]]@{_NO_BOT}|(@)(?=\w)", re.M | re.I)


def _visible(text: str, keep: str = "") -> str:
    return "".join(character if character.isprintable() or character in keep else " " for character in text)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, limit: int = 200) -> str:
    """Write a code span, which is safe in a table's cell too."""
    text = " ".join(_visible(text).split())
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    text = (
        _MENTION.sub("@" + _ZERO_WIDTH_SPACE, text).replace("|", "\u2223").replace("<!--", f"<!{_ZERO_WIDTH_SPACE}--")
    )
    fence, padding = _fence(text, 1), " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def block(text: str, language: str = "") -> str:
    """Write a fenced block. Python is broken up with plain spaces, so that it still runs when copied."""
    text = _visible(text.replace("\r\n", "\n"), keep="\n\t").rstrip()
    if language == "python":
        text = _SLASH_COMMAND.sub(r"\1 ", _DECORATOR_OR_PRODUCT.sub(lambda at: "@ " if at[1] else at[0], text))
    else:
        text = _SLASH_COMMAND.sub(rf"\1{_ZERO_WIDTH_SPACE}", _MENTION.sub("@" + _ZERO_WIDTH_SPACE, text))
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
