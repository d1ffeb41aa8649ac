"""Printed output as lines of values, so that it can be compared across devices, releases and print widths."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass
from typing import Sequence

_INCIDENTAL = re.compile(
    r"(device|grad_fn)=[^,)\s]+|\b\d+\.\d+\.\d\S*|\b(mps|cpu|cuda):\d|\bnp\.\w+|0x[0-9a-f]+|\bout ?\[\d+\]:?"
)
_ATTRIBUTE = re.compile(r"(dtype|requires_grad)=[\w.]+")
_YES, _NO = r"ok|pass(?:ed)?|yes|✓|✅", r"fail(?:ed)?|no|mismatch|✗|❌"
_VALUE = re.compile(
    r"(?<![\w.])[-+]?(?:\d{1,30}(?:\.\d{0,30})?(?:e[-+]?\d{1,3})?|\.\d{1,30}|(?:nan|inf)(?=j?\b))|\b(?:true|false|none)\b"
    rf"|(?<=tensor\()\[\](?=,? ?\))|\btorch\.(?:b?float|u?int|complex|bool)\d*|(?<!\w)(?:{_YES}|{_NO})(?=\W{{0,3}}$)"
)
MAX_LINES = 400
FLOAT16_FRACTIONS = 1024  # float16 has only whole numbers from here on, and a wrong count may be one of those


@dataclass(frozen=True)
class Value:
    meaning: bool | int | float | str
    precision: float = 0
    """One unit of its last decimal."""

    @property
    def is_flag(self) -> bool:
        return isinstance(self.meaning, bool)

    @property
    def is_dtype(self) -> bool:
        return str(self.meaning).startswith("torch.")

    @property
    def is_empty(self) -> bool:
        return self.meaning == "[]"

    @property
    def number(self) -> float | None:
        return None if isinstance(self.meaning, (bool, str)) else self.meaning

    @property
    def is_non_finite(self) -> bool:
        return self.number is not None and not math.isfinite(self.number)

    @property
    def is_nan(self) -> bool:
        return self.meaning != self.meaning

    def is_exactly(self, other: Value) -> bool:
        return repr(self.meaning) == repr(other.meaning)

    def is_retyped_as(self, typed: Value) -> bool:
        """Say whether a person could have written `typed` for it: as 3 for 3.0, or with fewer digits."""
        ours, theirs = self.number, typed.number
        if ours is None or theirs is None or self.is_non_finite or typed.is_non_finite:
            return self.is_exactly(typed)
        if math.copysign(1, ours) != math.copysign(1, theirs):
            return False
        return ours == theirs or (self.precision < typed.precision and self.is_near(typed))

    def is_float16_of(self, exact: Value) -> bool:
        if not isinstance(exact.meaning, float) or not abs(exact.meaning) < FLOAT16_FRACTIONS:
            return False
        (rounded,) = struct.unpack("e", struct.pack("e", exact.meaning))
        return bool(self.meaning == rounded and not rounded.is_integer())

    def is_near(self, other: Value) -> bool:
        """Within the digits that were printed. Whole numbers are exact."""
        ours, theirs = self.number, other.number
        if ours is None or theirs is None or self.is_non_finite or other.is_non_finite:
            return self.is_exactly(other)
        if ours == int(ours) and theirs == int(theirs):
            return ours == theirs
        size = max(abs(ours), abs(theirs))
        return abs(ours - theirs) <= max(min(1.01 * max(self.precision, other.precision), size / 100), size * 1e-5)


@dataclass(frozen=True, eq=False)
class Line:
    """A tensor that spans lines is one."""

    label: str
    values: tuple[Value, ...]
    brackets: int
    elements: tuple[Value, ...]
    """The values within its brackets."""

    @property
    def results(self) -> tuple[Value, ...]:
        """Its tensor's elements, or all its values if it has no tensor."""
        return self.elements or self.values

    def is_exactly(self, other: Line) -> bool:
        is_alike = (self.brackets, len(self.values)) == (other.brackets, len(other.values))
        return is_alike and all(map(Value.is_exactly, self.values, other.values))


@dataclass(frozen=True, eq=False)
class Item:
    """One tensor or list, or one value that stands in neither."""

    values: tuple[Value, ...]
    brackets: int = 0

    @property
    def is_distinctive(self) -> bool:
        """Whether a text is unlikely to hold it by chance, as it does a 0, a 1 or a True."""
        return len(self.values) > 1 or bool(self.values[0].precision or self.values[0].is_non_finite)

    def is_shaped_like(self, other: Item) -> bool:
        is_same_kind = self.values[0].is_flag == other.values[0].is_flag
        return is_same_kind and (self.brackets, len(self.values)) == (other.brackets, len(other.values))

    def is_retyped_as(self, typed: Item) -> bool:
        return self.is_shaped_like(typed) and all(map(Value.is_retyped_as, self.values, typed.values))

    def is_described_by(self, typed: Item) -> bool:
        """Say whether it is retyped, or is filled with the one value that is typed: "the gradient is 0"."""
        is_one_value = len(typed.values) == 1 and not typed.brackets
        is_filled = is_one_value and all(value.is_retyped_as(typed.values[0]) for value in self.values)
        return is_filled or self.is_retyped_as(typed)


def are_near(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
    return len(ours) == len(theirs) and all(map(Value.is_near, ours, theirs))


def _value(word: str) -> Value:
    if re.fullmatch(f"true|false|{_YES}|{_NO}", word):
        return Value(bool(re.fullmatch(f"true|{_YES}", word)))
    if word in ("none", "[]") or word.startswith("torch"):
        return Value(word)
    if word.lstrip("+-").isdigit():
        return Value(int(word))
    digits, _, exponent = word.partition("e")
    decimals = len(digits.partition(".")[2])
    return Value(float(word), 10.0 ** min(int(exponent or 0) - decimals, 300) if decimals else 0)


def _line(text: str) -> Line:
    label = " ".join(word for word in re.findall(r"[^\W\d]+", _VALUE.sub(" ", text)) if word not in ("tensor", "dtype"))
    inside = text[text.find("[") : text.rfind("]") + 1] if "[" in text else ""
    values, elements = (tuple(map(_value, _VALUE.findall(part))) for part in (text, inside))
    return Line(label, values, text.count("["), elements)


def lines_of(text: str) -> list[Line]:
    """Those that hold a value."""
    joined, depth = [""], 0
    for line in _INCIDENTAL.sub("", text[:200_000].lower()).splitlines():
        joined[-1] += " " + line.rstrip()
        depth = max(depth + line.count("[") - line.count("]"), 0)
        if not depth and not line.rstrip().endswith(":"):
            joined.append("")
    return [line for line in map(_line, joined) if line.values][:MAX_LINES]


def items_of(text: str) -> list[Item]:
    """Split the text into its tensors and single values, without regard to lines and labels."""
    items: list[Item] = []
    inside, depth = "", 0
    for piece in re.split(r"([\[\]])", _ATTRIBUTE.sub("", _INCIDENTAL.sub("", text[:200_000].lower()))):
        if not depth and piece != "[":
            items += [Item((_value(word),)) for word in _VALUE.findall(piece)]
            continue
        inside += piece
        depth += (piece == "[") - (piece == "]")
        if not depth:
            items.append(Item(tuple(map(_value, _VALUE.findall(inside))), inside.count("[")))
            inside = ""
    return [item for item in items if item.values][:MAX_LINES]


def aligned(pasted: list[Line], ours: list[Line]) -> list[tuple[Line, Line]]:
    """Each pasted line with ours of the same wording, in order, or nothing. Reporters leave lines out."""
    if len(pasted) == len(ours):
        return list(zip(pasted, ours))
    remaining = iter(ours)
    found = [line for wanted in pasted if (line := next((one for one in remaining if one.label == wanted.label), None))]
    if len(found) != len(pasted):
        return []
    pairs = list(zip(pasted, found))
    # Where some lines without a label were left out, only their values can say which.
    is_in_doubt = any(not line.label and line not in found for line in ours)
    unplaced = [old for old, new in pairs if not old.label and (old.values[0].is_empty or not old.is_exactly(new))]
    return [] if is_in_doubt and unplaced else pairs
