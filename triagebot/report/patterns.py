"""The parser's regular expressions, each kept as a row with an example and a counter-example that a test runs."""

import re
from typing import NamedTuple


class PatternRow(NamedTuple):
    regex: re.Pattern[str]
    example: str
    """A text in which the pattern is found."""
    counter_example: str
    """A similar text in which it is not."""


ROWS: list[PatternRow] = []


def pattern(regex: str, example: str, counter_example: str) -> re.Pattern[str]:
    """Declare a pattern for what a machine wrote, where case matters."""
    row = PatternRow(re.compile(regex), example, counter_example)
    ROWS.append(row)
    return row.regex


def phrase(regex: str, example: str, counter_example: str) -> re.Pattern[str]:
    """Declare a pattern for what a person wrote. Case is ignored, and `^` and `$` hold at each line."""
    return pattern(f"(?im){regex}", example, counter_example)
