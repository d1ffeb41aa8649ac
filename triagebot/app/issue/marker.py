"""The hidden last line by which the bot knows its own comments."""

import re

_MARKED = re.compile(r"\n<!-- triagebot [0-9a-f]+ -->\s*\Z")


def marked(body: str, marker: str) -> str:
    return f"{body.rstrip()}\n\n<!-- triagebot {marker} -->"


def is_marked(body: str, marker: str = "") -> bool:
    found = _MARKED.search(body)
    return found is not None and marker in found[0]
