"""A comparison that the program only prints: whether it fails as the report's does, and passes in an experiment."""

from __future__ import annotations

from repro_runner.judge.op_report import ORDERS_OF_MAGNITUDE
from repro_runner.judge.output.output_lines import Line, aligned, are_near, lines_of

ROUNDING_SHARE = 1e-2  # two printed values that differ by more than this do not differ by rounding


def is_mended(pasted: str, before: str, after: str, by_rounding: bool) -> bool:
    """Whether an experiment turned a flag true, took a difference to zero, or made two lines agree.

    The pasted output has to have the same flaw, or else it is of a bug that did not show here.
    """
    if by_rounding and not lines_of(before):  # it prints its finding in words
        return before.split() == pasted.split() != after.split()
    ours, mended = lines_of(before), lines_of(after)
    reported = {line: old for old, line in aligned(lines_of(pasted), ours)}
    if len(ours) != len(mended) or any(value.meaning is False for line in mended for value in line.values):
        return False
    later = dict(zip(ours, mended, strict=True))
    differences = [line for line in reported if _has_vanished(line, later[line])]
    if any(_size(reported[line]) > ORDERS_OF_MAGNITUDE * _size(line) for line in differences):
        return False
    if differences or any(_is_false(line) and _is_false(reported[line]) for line in reported):
        return True
    return any(
        later[one].is_exactly(later[other])
        and not one.is_exactly(other)
        and not reported[one].is_exactly(reported[other])
        and (not by_rounding or _are_close(reported[one], reported[other]))
        for one in reported
        for other in reported
    )


def _numbers(line: Line) -> list[float]:
    return [value.number for value in line.elements or line.values[-1:] if value.number is not None]


def _size(line: Line) -> float:
    """A NaN is as large as can be."""
    return max((abs(number) if number == number else float("inf") for number in _numbers(line)), default=0)


def _has_vanished(before: Line, after: Line) -> bool:
    return bool(_numbers(after)) and _size(before) > 0 == _size(after)


def _is_false(line: Line) -> bool:
    return any(value.meaning is False for value in line.values)


def _are_close(one: Line, other: Line) -> bool:
    pairs = zip(_numbers(one), _numbers(other), strict=False)
    return are_near(one.values, other.values) or all(abs(a - b) <= ROUNDING_SHARE * _size(one) for a, b in pairs)
