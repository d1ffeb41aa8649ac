"""A report's bytes, as text."""

import codecs
import re
import sys
from pathlib import Path

from triagebot.errors import BadInput
from triagebot.report.limits import MAX_THREAD

MAX_BYTES = 4 * MAX_THREAD  # a character takes up to four bytes
_MARKS = [  # UTF-32's little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\b\x1b"))


def read_text(report: str, name: str) -> str:
    try:
        data = _read(report)
    except FileNotFoundError:
        raise BadInput(f"{name}: no such file; a report is a file, -, an issue's URL or owner/repo#N") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{name}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is larger than the limit of {MAX_BYTES:,} bytes")
    text = decoded(data)
    if text is None:
        raise BadInput(f"{name} is a binary file, not a report")
    if not text.strip():
        raise BadInput(f"{name} is empty")
    return text


def _read(report: str) -> bytes:
    if report == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    with Path(report).open("rb") as file:
        return file.read(MAX_BYTES + 1)


def decoded(data: bytes) -> str | None:
    """None for bytes that are not text."""
    if encoding := _wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            return None
    # A pasted log can hold a stray control character; compressed data is about a tenth of them.
    if (len(data) - len(data.translate(None, _CONTROLS))) * 100 > len(data):
        return None
    text = data.decode("utf-8-sig", errors="replace")
    damaged = text.count("\ufffd")
    # Where nothing beyond ASCII was valid UTF-8, the file is from Windows. Otherwise it has a few damaged bytes.
    if damaged and text.replace("\ufffd", "").isascii():
        text = data.decode("cp1252", errors="replace")
    return text if damaged * 10 <= len(text) else None


def _wide_encoding(data: bytes) -> str | None:
    """By its mark, or else by the zero beside each of the first ASCII characters."""
    unmarked = {"utf-16-le": rb"(?:[^\0]\0){2}", "utf-16-be": rb"(?:\0[^\0]){2}"}
    marked = (name for mark, name in _MARKS if data.startswith(mark))
    return next(marked, None) or next((name for name, start in unmarked.items() if re.match(start, data)), None)
