"""The bytes of a file that a person saved, as text."""

import json

from charset_normalizer import from_bytes


def decoded(data: bytes) -> str | None:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252. Return None for bytes that are not text in any of them."""
    # A wider choice would misread short files. A threshold would refuse a log that is full of terminal colours.
    encodings = ["utf_8", json.detect_encoding(data), "cp1252"]
    matches = from_bytes(data, cp_isolation=encodings, threshold=100, preemptive_behaviour=False)
    # Nearly any bytes are valid Windows-1252, so it comes last, however plausible its text looks.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        return None
    return str(match)
