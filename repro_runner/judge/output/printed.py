"""Holds what a program printed against the output that the reporter pasted, and the one that they expected."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import List, Literal, Sequence, Tuple

from repro_runner.judge.output.output_lines import Line, Value, aligned, are_near, lines_of
from repro_runner.judge.statements import draws_data, prints_a_comparison, prints_of_inputs, writes_a_nan

Reading = Literal["wrong", "right"]
Pairs = List[Tuple[Line, Line]]
"""Each pasted line, and ours."""

_A_DIFFERENCE = re.compile(r"diff|err|gap|mismatch|delta|deviation|wrong")
_AN_AGREEMENT = re.compile(r"close|equal|\bmatch|same|correct|agree")
_REFERENCE, _UNDER_TEST = re.compile(r"\b(expect|ref|correct|want|cpu)"), re.compile(r"\b(actual|got|result|mps)")
_A_YARDSTICK = re.compile(r"\b(expect|ref|correct|eager|numpy)")
VANISHED = 1e-3  # a printed difference is gone at this share of the reported one, and of 10
STILL_LARGE = 0.1  # with data that is drawn anew, a difference of this share of the reported one is the same one
# Every trial is judged anew after each further one, and reading its output is the slow part of that.
_remembered = lru_cache(maxsize=256)


@_remembered
def is_as_reported(stdout: str, pasted: str | None) -> bool:
    pairs = aligned(lines_of(pasted or ""), lines_of(stdout))
    return bool(pairs) and all(old.is_exactly(new) for old, new in pairs)


@_remembered
def has_non_finite(stdout: str) -> bool:
    return any(value.is_non_finite for line in lines_of(stdout) for value in line.values)


def has_same_values(stdout: str, other: str) -> bool:
    ours, theirs = lines_of(stdout), lines_of(other)
    return len(ours) == len(theirs) and all(are_near(a.values, b.values) for a, b in zip(ours, theirs))


def sides_agree(stdout: str, before: str) -> bool:
    """Whether the expected and the actual value that a script prints differed in `before`, and no longer do."""
    ours, earlier = lines_of(stdout), lines_of(before)
    return (
        _sides_differ(earlier) and len(ours) == len(earlier) and not _sides_differ(ours) and not has_non_finite(stdout)
    )


def prints_a_disagreement(stdout: str, program: str) -> bool:
    """Say whether the program has compared two results, and printed that they are not the same."""
    results = [line for line in lines_of(stdout) if "input" not in line.label]  # an op is meant to change its input
    return any(_says_they_disagree(line, program) for line in results)


def read_output(stdout: str, pasted: str | None, expected: Sequence[str], program: str = "") -> Reading | None:
    """None where the report gives nothing to decide by. Output that merely differs from the pasted is not right.

    If the program draws its data, a number may change and mean nothing.
    """
    return _read_output(stdout, pasted, tuple(expected), program)


@_remembered
def _read_output(stdout: str, pasted: str | None, expected: tuple[str, ...], program: str) -> Reading | None:
    is_random = draws_data(program)
    ours, wanted = lines_of(stdout), [lines_of(text) for text in expected]
    if is_as_reported(stdout, pasted) or (pasted and stdout.split() == pasted.split()):
        return "wrong"
    if any(stdout.split() == text.split() for text in expected if text.strip()):
        return "right"
    pairs = aligned(lines_of(pasted or ""), ours)
    if _sides_differ(ours) or any(_says_they_disagree(old) and _says_they_disagree(new) for old, new in pairs):
        return "wrong"
    if any(len(block) == len(ours) > 1 and all(map(_is_met, ours, block)) for block in wanted):
        return "right"
    hopes = [line for block in wanted for line in block]
    if not pasted:
        return None if not ours or (is_random and not ours[-1].values[-1].is_flag) else _against(hopes, ours[-1])
    echoes = _echoes_of_inputs(ours, program)
    results = [(old, new) for old, new in pairs if new not in echoes]
    changed = [(old, new) for old, new in pairs if not old.is_exactly(new)]
    # With fixed data, a line that has changed is no reference: both sides may have broken alike.
    references = [(old, new) for old, new in results if is_random or are_near(old.values, new.values)]
    readings = [_read_change(old, new, references, [] if is_random else hopes) for old, new in changed]
    if is_random:
        readings = [one for one, (old, _) in zip(readings, changed) if one or _is_telling(old)]
        readings += ["wrong" for old, new in results if _has_the_same_flaw(old, new, program)]
        if any(map(_has_nan, lines_of(pasted))) and any(map(_has_nan, ours)) and not writes_a_nan(program):
            readings.append("wrong")
    if "wrong" in readings and "right" not in readings:
        return "wrong"
    return "right" if set(readings) == {"right"} and _have_healed_together(pairs, results, hopes) else None


def _echoes_of_inputs(ours: list[Line], program: str) -> list[Line]:
    """Find the lines that may only repeat an input. An op that does nothing agrees with those too."""
    are_inputs = prints_of_inputs(program)
    if len(are_inputs) != len(ours):  # then any line may be one
        are_inputs = [any(are_inputs)] * len(ours)
    return [
        line
        for line, is_input in zip(ours, are_inputs)
        if "input" in line.label or (is_input and not _REFERENCE.search(line.label))
    ]


def _has_the_same_flaw(old: Line, new: Line, program: str) -> bool:
    """Say whether a line of random data keeps its large difference or its failed comparison."""
    if _says_they_disagree(old, program) and _says_they_disagree(new, program):
        return True
    before, now = old.values[-1].number, new.values[-1].number
    is_a_difference = _A_DIFFERENCE.search(new.label) is not None and len(old.values) == len(new.values)
    return bool(is_a_difference and before and now and abs(now) >= STILL_LARGE * abs(before) >= VANISHED)


def _has_nan(line: Line) -> bool:
    return any(value.is_nan for value in line.values)


def _read_change(old: Line, new: Line, pairs: Pairs, hopes: list[Line]) -> Reading | None:
    """A stated expectation decides, where the pasted line did not meet it already."""
    unmet = [hope for hope in hopes if not _is_met(old, hope) or (_ends_with(new, hope) and not _ends_with(old, hope))]
    if stated := _against(unmet, new):
        return stated
    if old.brackets == new.brackets and are_near(old.values, new.values) and not _is_a_sign_flip(old, new):
        return "wrong"
    return "right" if _now_agrees(old, new, pairs) or _has_healed(old, new) else None


def _ends_with(line: Line, hope: Line) -> bool:
    """To the last digit, for a bug that is within rounding."""
    return line.values[-len(hope.values) :] == hope.values


def _comparable(line: Line, hope: Line) -> Sequence[Value]:
    """The values of this line that the expectation speaks of, if any."""
    if hope.label and line.label and hope.label not in line.label:
        return ()
    wanted = hope.results
    printed = line.values
    if printed[-1].is_dtype and not wanted[-1].is_dtype:  # as in `tensor(3., dtype=torch.float64)`
        printed = printed[:-1]
    values = line.elements or printed[-len(wanted) :]
    is_same_kind = all((value.number is None) == (wanted[0].number is None) for value in values)
    return values if is_same_kind and len(wanted) in (1, len(values)) else ()


def _is_met(line: Line, hope: Line) -> bool:
    values, wanted = _comparable(line, hope), hope.results
    return bool(values) and are_near(values, wanted * (len(values) // len(wanted)))


def _against(hopes: list[Line], line: Line) -> Reading | None:
    if any(_is_met(line, hope) for hope in hopes):
        return "right"
    # One number beside a tensor may be about something else, so missing it proves nothing.
    return "wrong" if any(len(_comparable(line, hope)) == len(hope.results) for hope in hopes) else None


def _is_a_sign_flip(old: Line, new: Line) -> bool:
    return all(a.meaning == b.meaning for a, b in zip(old.values, new.values))


def _is_telling(line: Line) -> bool:
    return bool(_A_DIFFERENCE.search(line.label)) or any(value.is_flag or value.is_non_finite for value in line.values)


def _says_they_disagree(line: Line, program: str = "") -> bool:
    is_a_comparison = _AN_AGREEMENT.search(line.label) if line.label else prints_a_comparison(program)
    return bool(is_a_comparison) and line.values[-1].meaning is False


def _now_agrees(old: Line, new: Line, pairs: Pairs) -> bool:
    """With another line, or between its own halves, where the pasted output did not."""

    def halves_agree(line: Line) -> bool:
        return are_near(line.values[: len(line.values) // 2], line.values[len(line.values) // 2 :])

    def agree(one: Line, other: Line) -> bool:
        return one.is_exactly(other) or (are_near(one.values, other.values) and not _is_a_sign_flip(one, other))

    def elements_agree(one: Line, other: Line) -> bool:
        """For one call made with two dtypes."""
        return bool(one.elements) and one.brackets == other.brackets and are_near(one.elements, other.elements)

    def agree_in_half_precision(one: Line, other: Line) -> bool:
        """`item()` prints such a value with more digits than are right."""
        is_alike = (one.brackets, len(one.values)) == (other.brackets, len(other.values))
        return is_alike and all(a.is_exactly(b) or a.is_float16_of(b) for a, b in zip(one.values, other.values))

    def broke(before: Line, now: Line) -> bool:
        """A line that has turned to NaN, infinity or nothing is no reference, even for another that did the same."""
        was, is_now = (any(one.is_non_finite or one.is_empty for one in line.values) for line in (before, now))
        return is_now and not was

    others = [(before, now) for before, now in pairs if now is not new and not broke(before, now)]
    if _A_YARDSTICK.search(new.label):  # it is the reference that has moved
        others = [(before, now) for before, now in others if _A_YARDSTICK.search(now.label)]
    for alike in (agree, elements_agree, agree_in_half_precision):
        if any(alike(new, now) and not alike(old, before) for before, now in others):
            return True
    return bool(_REFERENCE.search(new.label)) and halves_agree(new) and not halves_agree(old)


def _has_healed(old: Line, new: Line) -> bool:
    def is_healed(before: Value, now: Value) -> bool:
        if before.number is None or now.number is None:
            return before.is_flag and now.is_flag
        if _A_DIFFERENCE.search(new.label):
            return abs(now.number) <= VANISHED * min(10, abs(before.number))
        return before.is_non_finite and not now.is_non_finite and now.number != 0

    if any(value.is_non_finite for value in new.values):
        return False
    if (len(old.values), old.brackets) != (len(new.values), new.brackets):
        # People paste only the start of a large tensor that is all NaN.
        is_cut = 1 < len(old.values) < len(new.values) and all(value.is_nan for value in old.values)
        return is_cut and any(value.number for value in new.elements)
    changes = [(a, b) for a, b in zip(old.values, new.values) if not a.is_exactly(b)]
    return all(is_healed(*change) for change in changes)


def _have_healed_together(pairs: Pairs, results: Pairs, hopes: list[Line]) -> bool:
    """Say whether all of it is mended. It may not be if one flag turned or one NaN went, and another stayed.

    The same holds where an expected value has not come, and could be meant for a result that has not changed.
    """
    unchanged = [new for old, new in results if old.is_exactly(new) and not any(_is_met(new, hope) for hope in hopes)]
    if any(_has_nan(old) and not _has_nan(new) for old, new in pairs) and any(map(_has_nan, unchanged)):
        return False
    if _leaves_a_result_wrong(results, unchanged):
        return False
    unmet = [hope for hope in hopes if not any(_is_met(new, hope) for _, new in pairs)]
    if any(_against(unmet, line) for line in unchanged):
        return False
    named = [hope for hope in hopes if hope.label or hope.elements]
    open_pairs = [(old, new) for old, new in pairs if not any(_is_met(new, hope) for hope in named)]
    flags = {(a.meaning, b.meaning) for old, new in open_pairs for a, b in zip(old.values, new.values) if a.is_flag}
    return not any((before, before) in flags for before, now in flags if before != now)


def _leaves_a_result_wrong(results: Pairs, unchanged: list[Line]) -> bool:
    """Say whether an unchanged line still disagrees, where another has come to agree with a third.

    It does if it has that one's wrong values. If it agrees with no line, it also does if it is a reference, or another
    such result: one of that shape, which has that label or comes later. People print what is only context first.
    """
    healed = [(old, new) for old, new in results if not old.is_exactly(new) and _now_agrees(old, new, results)]
    places = {new: place for place, (_, new) in enumerate(results)}
    for line in unchanged:
        if any(_now_agrees(old, new, [(line, line)]) for old, new in healed):
            continue
        values = line.results
        is_alone = not any(are_near(values, other.results) for other in places if other is not line)
        for old, new in healed:
            if are_near(values, old.results):
                return True
            has_its_shape = (line.brackets, len(values)) == (new.brackets, len(new.results))
            is_a_result = values[0].is_empty or (has_its_shape and values[0].number is not None)
            is_its_peer = line.label == new.label or places[line] > places[new]
            if is_alone and (_A_YARDSTICK.search(line.label) or (is_a_result and is_its_peer)):
                return True
    return False


def _sides_differ(ours: list[Line]) -> bool:
    """The script prints an expected and an actual value, and they are not the same."""
    references = [line for line in ours if _REFERENCE.search(line.label) and not _UNDER_TEST.search(line.label)]
    tested = [line for line in ours if _UNDER_TEST.search(line.label) and not _REFERENCE.search(line.label)]
    if len(references) != len(tested) or any(re.search(r"time|sec|\bms\b", line.label) for line in tested):
        return False
    numbers = [[value.number for value in line.results] for line in references + tested]
    return any(
        len(a) == len(b) and any(map(_are_far_apart, a, b))
        for a, b in zip(numbers[: len(tested)], numbers[len(tested) :])
    )


def _are_far_apart(reference: float | None, tested: float | None) -> bool:
    if reference is None or tested is None:
        return False
    return math.isnan(reference) != math.isnan(tested) or abs(reference - tested) > 1e-3 * max(abs(reference), 1)
