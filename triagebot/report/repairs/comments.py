"""Putting back a failing line that the reporter commented out, so that the rest of their script would run."""

import re

from triagebot.report.prose.wording import tone
from triagebot.report.python.lines import starts_statement
from triagebot.report.python.source import Source
from triagebot.report.repairs.imports import Repaired

_COMMENT = re.compile(r"(?P<margin>[ \t]*+)# ?(?P<text>.*)")
_INVITATION = re.compile(r"un-?comment", re.IGNORECASE)


def uncomment_failing_line(source: Source) -> Repaired:
    """Not if a line that runs is blamed too: then the comment is one more way to fail."""
    lines = source.text.split("\n")
    blamed = (n for n, line in enumerate(lines) if "#" in line and _is_blamed(line, lines[n - 1] if n else ""))
    number = next(blamed, None)
    if number is None or any(map(_fails_as_it_stands, lines)) or not (comment := _COMMENT.match(lines[number])):
        return source, []
    mended = Source.of("\n".join([*lines[:number], comment["margin"] + comment["text"], *lines[number + 1 :]]))
    if not mended or mended.undefined != source.undefined:
        return source, []
    return mended, [f"Uncommented the line that the report says fails: {comment['text'].partition('#')[0].strip()}."]


def _is_blamed(line: str, above: str) -> bool:
    comment = _COMMENT.match(line[:1000])
    if not comment or not starts_statement(comment["text"]):
        return False
    code, _, remark = comment["text"].partition("#")
    if not _INVITATION.search(remark) and "(" not in code and "[" not in code:
        return False  # another value for a setting, such as a second size that fails
    return tone(remark or (above if _INVITATION.search(above) else "")) == "fails"


def _fails_as_it_stands(line: str) -> bool:
    code, _, remark = line.partition("#")
    return bool(code.strip()) and tone(remark) == "fails"
