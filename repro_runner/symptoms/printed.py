"""Holds what a program printed against the output that the reporter pasted, and the one that they expected."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Reading = Literal["wrong", "right"]
Value = float | bool

_INCIDENTAL = re.compile(
    r"(device|dtype|grad_fn|requires_grad)=[^,)\s]+|\b\d+\.\d+\.\d\S*|\b(mps|cpu|cuda):\d|\bnp\.\w+|0x[0-9a-f]+"
)
_VALUE = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan\b|inf\b)|\b(?:true|false)\b")
_A_DIFFERENCE = re.compile(r"diff|err|gap|mismatch|delta|deviation|wrong")
_REFERENCE, _UNDER_TEST = re.compile(r"\b(expect|ref|correct|want|cpu)"), re.compile(r"\b(actual|got|result|mps)")
MAX_LINES = 400
ROUNDING = 1e-3  # printed tensors have four decimals, and the last may differ between machines


@dataclass(frozen=True)
class Line:
    """A line of output with values in it. A tensor that spans lines is one."""

    label: str
    values: tuple[Value, ...]


def _lines(text: str) -> list[Line]:
    joined, depth = [""], 0
    for line in _INCIDENTAL.sub("", text[:200_000].lower()).splitlines():
        joined[-1] += " " + line
        depth = max(depth + line.count("[") - line.count("]"), 0)
        if not depth and not line.rstrip().endswith(":"):
            joined.append("")
    lines = [Line(" ".join(re.findall(r"[^\W\d]+", _VALUE.sub(" ", line))), _values(line)) for line in joined]
    return [line for line in lines if line.values][:MAX_LINES]


def _values(text: str) -> tuple[Value, ...]:
    return tuple(word == "true" if word in ("true", "false") else float(word) for word in _VALUE.findall(text))


def _agree(ours: Sequence[Value], theirs: Sequence[Value], tolerance: float = ROUNDING) -> bool:
    def same(a: Value, b: Value) -> bool:
        return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance / 10)

    return len(ours) == len(theirs) and all(map(same, ours, theirs))


def _holds(values: Sequence[Value], part: Sequence[Value]) -> bool:
    return any(_agree(values[start : start + len(part)], part) for start in range(len(values) - len(part) + 1))


def _aligned(pasted: list[Line], ours: list[Line]) -> list[tuple[Line, Line]] | None:
    """Each pasted line with ours of the same wording, in order. Reporters leave lines out, and add captions."""
    if len(pasted) == len(ours):
        return list(zip(pasted, ours, strict=True))
    remaining = iter(ours)
    found = [next((line for line in remaining if line.label == wanted.label), None) for wanted in pasted]
    matched = [line for line in found if line]
    return list(zip(pasted, matched, strict=True)) if pasted and len(matched) == len(pasted) else None


def _halves_agree(values: Sequence[Value]) -> bool:
    return _agree(values[: len(values) // 2], values[len(values) // 2 :])


def _is_mended(before: Line, now: Line, pairs: list[tuple[Line, Line]]) -> bool:
    """Whether a changed line has turned right, and not merely wrong in another way."""
    if any(
        _agree(now.values, other.values) and not _agree(before.values, old.values)
        for old, other in pairs
        if other is not now
    ):
        return True
    if _REFERENCE.search(now.label) and _halves_agree(now.values) and not _halves_agree(before.values):
        return True
    if len(before.values) != len(now.values):
        return False
    changes = [(old, new) for old, new in zip(before.values, now.values, strict=True) if not _agree([old], [new], 0)]
    is_a_difference = bool(_A_DIFFERENCE.search(now.label))
    return all(
        isinstance(new, bool)
        or (not math.isfinite(old) and math.isfinite(new))
        or (is_a_difference and abs(new) <= abs(old) * ROUNDING)
        for old, new in changes
    )


def _sides_differ(ours: list[Line]) -> bool:
    """The script prints an expected and an actual value, and they are not the same."""
    references = [line for line in ours if _REFERENCE.search(line.label) and not _UNDER_TEST.search(line.label)]
    tested = [line for line in ours if _UNDER_TEST.search(line.label) and not _REFERENCE.search(line.label)]
    if len(references) != len(tested) or any(re.search("time|sec|ms", line.label) for line in tested):
        return False
    return any(
        len(a.values) == len(b.values) and not _agree(a.values, b.values)
        for a, b in zip(references, tested, strict=True)
    )


def is_as_reported(stdout: str, pasted: str | None) -> bool:
    pairs = _aligned(_lines(pasted or ""), _lines(stdout))
    return bool(pairs) and all(_agree(old.values, new.values, 0) for old, new in pairs or [])


def has_non_finite(stdout: str) -> bool:
    return any(not math.isfinite(value) for line in _lines(stdout) for value in line.values)


def read_output(stdout: str, pasted: str | None, expected: Sequence[str]) -> Reading | None:
    """None where the report gives nothing to decide by. Output that merely differs from the pasted is not right."""
    if is_as_reported(stdout, pasted):
        return "wrong"
    ours = _lines(stdout)
    pairs = _aligned(_lines(pasted or ""), ours) or []
    changed = [(old, new) for old, new in pairs if not _agree(old.values, new.values, 0)]
    wanted = [values for text in expected if (values := [value for line in _lines(text) for value in line.values])]
    if pairs and all(_agree(old.values, new.values) for old, new in changed) and not _meets(changed, wanted, 0):
        return "wrong"
    if _sides_differ(ours):
        return "wrong"
    if any(is_as_reported(stdout, text) and len(_lines(text)) == len(ours) for text in expected):
        return "right"
    if changed and all(_meets([pair], wanted, ROUNDING) or _is_mended(*pair, pairs) for pair in changed):
        return "right"
    if not pasted and ours and any(_agree(ours[-1].values, values) for values in wanted):
        return "right"
    sizes = {len(line.values) for line in [new for _, new in changed] or ours[-1:]}
    return "wrong" if (changed or not pasted) and any(len(values) in sizes for values in wanted) else None


def _meets(changed: list[tuple[Line, Line]], wanted: list[list[Value]], tolerance: float) -> bool:
    """An expected value counts only where the pasted output did not have it already."""
    return any(
        (
            _agree(new.values, values, 0)
            if not tolerance
            else _holds(new.values, values) and not _holds(old.values, values)
        )
        for old, new in changed
        for values in wanted
    )
