"""A report's bytes, as text."""

import sys
from pathlib import Path

from triagebot.decoding import decoded
from triagebot.errors import BadInput
from triagebot.report.thread import MAX_THREAD

MAX_BYTES = 4 * MAX_THREAD  # a character takes up to four bytes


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
        raise BadInput(f"{name} is a binary file or damaged text, not a report; save it as UTF-8")
    if not text.strip():
        raise BadInput(f"{name} is empty")
    return text


def _read(report: str) -> bytes:
    if report == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    with Path(report).open("rb") as file:
        return file.read(MAX_BYTES + 1)
