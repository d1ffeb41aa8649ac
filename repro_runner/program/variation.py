"""What a sweep varies: `C=1..8`, `dtype=float16,float32`. The text may be a stranger's, so values are never code."""

import ast
import re
from dataclasses import dataclass

from repro_runner.program.bindings import DTYPES

MAX_VALUES = 64  # each is a whole trial
MAX_LENGTH = 500  # longer than any real list, and too short to exhaust Python's parser
RANGE = re.compile(r"(-?\d+)\s*\.\.\s*(-?\d+)", re.ASCII)


@dataclass(frozen=True)
class Variation:
    name: str
    values: tuple[str, ...]
    """Each is a Python literal or a dtype's name."""


def parse_variation(text: str) -> Variation:
    """Values are separated by commas, and a range includes both of its ends. Raises ValueError."""
    name, _, listed = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not listed or len(text) > MAX_LENGTH:
        raise ValueError(f"cannot vary {text[:60]!r}: write NAME=VALUES, such as C=1..8 or dtype=float16,float32")
    values = dict.fromkeys(value for item in _items(listed) for value in _expanded(item))
    if len(values) > MAX_VALUES:
        raise ValueError(f"{name} has over {MAX_VALUES} values; list fewer, such as {name}=1,2,4,8")
    return Variation(name, tuple(values))


def parse_value(text: str) -> str:
    """One literal or dtype name, in its plain spelling. Raises ValueError."""
    text = text.strip()
    if text.removeprefix("torch.") in DTYPES:
        return text.removeprefix("torch.")
    try:
        node = ast.parse(text[: MAX_LENGTH + 1], mode="eval").body
        ast.literal_eval(node)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        node = None
    if node is None or len(text) > MAX_LENGTH:
        raise ValueError(f"{text[:60]!r} is not a number, a quoted string, a tuple of those or a dtype such as float16")
    return ast.unparse(node)


def _items(listed: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"'[^']*'|\"[^\"]*\"|.", listed, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return items


def _expanded(item: str) -> list[str]:
    if not (match := RANGE.fullmatch(item.strip())):
        return [parse_value(item)]
    first, last = map(int, match.groups())
    if last < first:
        raise ValueError(f"the range {first}..{last} is empty; write {last}..{first}")
    return [str(value) for value in range(first, min(last, first + MAX_VALUES) + 1)]
