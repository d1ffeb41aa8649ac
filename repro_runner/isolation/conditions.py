"""What a call needs to show its bug, from varying one thing at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from repro_runner.isolation import variations
from repro_runner.isolation.culprit import Culprit
from repro_runner.isolation.replays import Replay, Replayed, Replayer
from repro_runner.isolation.variations import main_tensor
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.records.base import Need
from repro_runner.records.evidence import Conditions

FEWEST_IN_A_ROW = 8  # elements; with fewer, a wrong kernel may be right by chance
SHORTEST_DIMENSION = 2  # with one element, a dimension has no layout and nothing to reduce
RUNGS, ROUNDS = 32, 4  # each round is one process, and narrows the threshold to the gap between two rungs
# An error smaller than this, relative to the result, drowns in the dtype's rounding. Its absence there says nothing.
LEAST_VISIBLE_ERROR = {"float16": 0.02, "bfloat16": 0.15}


@dataclass(frozen=True)
class SizeScale:
    """Versions of a call from the smallest, at step 0, to the call itself, at `last`."""

    last: int
    call_at: Callable[[int], RecordedCall]


@dataclass(frozen=True)
class Axis:
    """A dimension of the main tensor that the CPU lets shrink as far as `least`."""

    dimension: int
    least: int
    everywhere: bool


def find_conditions(replayer: Replayer, culprit: Culprit) -> Conditions:
    """Finds what the call needs, and the least size that shows the bug."""
    changes = _changes_but_size(culprit.call)
    answers = _by_need(changes, replayer.run("varying it", [replay for _, replay in changes]), culprit)
    answers["size"], least_elements = _size_threshold(replayer, culprit.call)
    return replace(_conditions_from(answers, culprit.call), least_elements=least_elements)


def find_needs(replayer: Replayer, culprit: Culprit) -> Conditions | None:
    """Finds what the call needs, in one process. None if the call itself does not show the bug there."""
    call, main = culprit.call, main_tensor(culprit.call)
    changes = _changes_but_size(call)
    if main and main.elements > FEWEST_IN_A_ROW:
        changes.append(("size", Replay(_smallest_versions(call), "must_run_it")))
    unchanged, *answers = replayer.run("learning what it needs", [Replay([call]), *(replay for _, replay in changes)])
    if unchanged.outcome != "shows":
        return None
    return _conditions_from(_by_need(changes, answers, culprit), call)


def _changes_but_size(call: RecordedCall) -> list[tuple[Need, Replay]]:
    main = main_tensor(call)
    if main is None:
        return []
    dtypes, rank = variations.other_dtypes(call), len(main.shape)
    changes: list[tuple[Need, Replay]] = [("dtype", Replay([each], "may_lack_it")) for each in dtypes.values()]
    changes += [("non_contiguous", Replay([each], "may_lack_it")) for each in variations.made_contiguous(call)]
    changes += [("storage_offset", Replay([each], "may_lack_it")) for each in variations.without_offset(call)]
    changes += [("rank", Replay(variations.at_rank(call, other), "must_run_it")) for other in (rank - 1, rank + 1)]
    return changes


def _smallest_versions(call: RecordedCall) -> list[RecordedCall]:
    """Guesses at the call with few elements, the smallest first: all its dimensions shrink, or all but the last few."""
    main = main_tensor(call)
    if main is None or not variations.can_change_shape(call) or _has_a_wild_index(call):
        return []
    versions = variations.as_a_row(call, FEWEST_IN_A_ROW)
    for count in range(len(main.shape), 0, -1):
        for everywhere in (True, False):
            axes = [Axis(dimension, SHORTEST_DIMENSION, everywhere) for dimension in range(count)]
            versions.append(_shrunk(call, axes, sum(main.shape)))
    return [version for version in versions if version != call]


def _by_need(
    changes: list[tuple[Need, Replay]], answers: list[Replayed], culprit: Culprit
) -> dict[Need, list[Replayed]]:
    by_need: dict[Need, list[Replayed]] = {"dtype": []}  # untried, for a dtype that has no others like it
    for (need, _), answer in zip(changes, answers, strict=True):
        is_blind = need == "dtype" and answer.outcome == "clear" and _would_hide_the_error(answer, culprit)
        by_need.setdefault(need, []).append(replace(answer, outcome="unsure") if is_blind else answer)
    return by_need


def _conditions_from(answers: dict[Need, list[Replayed]], call: RecordedCall) -> Conditions:
    main = main_tensor(call)
    if main is None:
        return Conditions(untried=sorted(get_args(Need)))
    outcomes = {need: {answer.outcome for answer in found} for need, found in answers.items()}
    showing = [answer.call for found in answers.values() for answer in found if answer.outcome == "shows"]
    forms = [main, *filter(None, (main_tensor(each) for each in showing if each))]
    return Conditions(
        needs=sorted(need for need, seen in outcomes.items() if "clear" in seen),
        untried=sorted(need for need, seen in outcomes.items() if not seen & {"clear", "shows"}),
        dtypes=list(dict.fromkeys(form.dtype for form in forms)),
        ranks=sorted({len(form.shape) for form in forms}),
    )


def _would_hide_the_error(answer: Replayed, culprit: Culprit) -> bool:
    tried, original = answer.call and main_tensor(answer.call), main_tensor(culprit.call)
    if not tried or not original or culprit.relative_error is None:
        return False
    least_visible = LEAST_VISIBLE_ERROR.get(tried.dtype, 0)
    return LEAST_VISIBLE_ERROR.get(original.dtype, 0) < least_visible and culprit.relative_error < least_visible


def _size_threshold(replayer: Replayer, call: RecordedCall) -> tuple[list[Replayed], int | None]:
    """The answer that decides whether size matters, and then the fewest elements that showed the bug.

    Each round climbs a ladder of sizes and stops at the first that shows, so a crash costs it only one process.
    """
    scale = _size_scale(replayer, call)
    if scale is None:
        return [], None
    below, showing, smallest = -1, scale.last, call
    passed: Replayed | None = None
    is_in_doubt = False  # a smaller size could not be judged, as with a leak too slow to see
    for _ in range(ROUNDS):
        steps = _rungs(below + 1, showing - 1)
        ladder = [Replay([scale.call_at(step)], "must_run_it") for step in steps]
        answers = replayer.run("looking for the smallest size", ladder, until_shown=True)
        gap = (below, showing)
        for step, answer in zip(steps, answers, strict=True):
            is_in_doubt |= answer.outcome == "unsure"
            if answer.outcome == "shows" and passed is None and not is_in_doubt:
                return [answer], None
            if answer.outcome == "shows":
                showing, smallest = step, answer.call or smallest
                break
            if answer.outcome == "clear":
                below, passed = step, answer
        if is_in_doubt and not replayer.bug.shows_at_any_size:
            return [], None
        if showing - below <= 1 or gap == (below, showing):
            break
    main = main_tensor(smallest)
    return ([passed], main.elements) if passed and main else ([], None)


def _rungs(first: int, last: int) -> list[int]:
    return sorted({first + (last - first) * rung // (RUNGS - 1) for rung in range(RUNGS)}) if first <= last else []


def _size_scale(replayer: Replayer, call: RecordedCall) -> SizeScale | None:
    """None for a call that is small already, that cannot shrink, or that needs its real values."""
    main = main_tensor(call)
    if main is None or main.elements <= FEWEST_IN_A_ROW or not variations.can_change_shape(call):
        return None
    if call != variations.with_random_values(call) or _has_a_wild_index(call):
        return None
    guesses = [_guessed_axes(dimension, size) for dimension, size in enumerate(main.shape)]
    questions = [Replay(variations.as_a_row(call, FEWEST_IN_A_ROW), "alone")]
    questions += [
        Replay([_shrunk(call, [axis], main.shape[axis.dimension]) for axis in each], "alone") for each in guesses
    ]
    asking = replace(replayer, launcher=replayer.clear or replayer.launcher)
    row, *answers = asking.run("asking the CPU how it can shrink", questions)
    if _is_valid(row):
        last = main.elements - FEWEST_IN_A_ROW
        return SizeScale(last, lambda step: variations.as_a_row(call, FEWEST_IN_A_ROW + step)[0])
    axes = [each[answer.alternative] for each, answer in zip(guesses, answers, strict=True) if _is_valid(answer)]
    steps = sum(main.shape[axis.dimension] - axis.least for axis in axes)
    return SizeScale(steps, lambda step: _shrunk(call, axes, steps - step)) if axes else None


def _has_a_wild_index(call: RecordedCall) -> bool:
    """Shrinking brings indices into range, which would take the bug away if such a number is its cause."""
    longest = max(size for tensor in call.tensors for size in tensor.shape)
    return any(tensor.data and "int" in tensor.dtype and tensor.high > longest for tensor in call.tensors)


def _is_valid(answer: Replayed) -> bool:
    return answer.entry is not None and answer.entry.stage == "done"


def _guessed_axes(dimension: int, size: int) -> list[Axis]:
    sizes = [least for least in dict.fromkeys([SHORTEST_DIMENSION, size // 2]) if SHORTEST_DIMENSION <= least < size]
    return [Axis(dimension, least, everywhere) for least in sizes for everywhere in (False, True)]


def _shrunk(call: RecordedCall, axes: Sequence[Axis], steps: int) -> RecordedCall:
    """Each step takes one off the first axis that is not yet at its least."""
    for axis in axes:
        main = main_tensor(call)
        assert main
        size = main.shape[axis.dimension]
        taken = min(steps, max(size - axis.least, 0))
        if taken:
            call, steps = variations.resized(call, axis.dimension, size - taken, axis.everywhere), steps - taken
    return call
