"""Which errors say that memory could not be had. The parser asks it of pasted errors, and the runner of its trials."""

from __future__ import annotations

import re

EXHAUSTED = re.compile(
    r"out[ -]of[ -](?:(?!bound)\w{1,12} )?memory|OutOfMemory|MemoryError|\bOOMs?\b"
    r"|(?:insufficient|not enough|can't allocate|failed to allocate) mem|bad_alloc",
    re.I,
)
"""Memory has run out, as it does at the end of a leak."""
OVERSIZE = re.compile(r"Invalid buffer size", re.I)
"""One buffer is larger than the device allows, however much memory is free."""


def is_memory_error(name: str, message: str) -> bool:
    text = f"{name} {message}"
    return bool(EXHAUSTED.search(text) or OVERSIZE.search(text))
