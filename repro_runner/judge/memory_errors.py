"""The errors that are about memory. The parser looks for them in pasted output, and the runner in its trials."""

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
DAMAGED_HEAP = re.compile(
    r"\b(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): [a-z]"
    r"|double free or corruption|corrupted (?:size|double)"
)
"""What glibc's allocator says before it aborts."""


def is_memory_error(name: str, message: str) -> bool:
    text = f"{name} {message}"
    return bool(EXHAUSTED.search(text) or OVERSIZE.search(text))
