"""Tests of the whole program, for a bug that no single call shows. Each symptom offers some, the plainest first."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from repro_runner.judge.statements import checks_itself
from repro_runner.judge.symptoms.slow import printed_timings, reported_pair
from repro_runner.records.base import Symptom
from repro_runner.records.evidence import BuildResult
from repro_runner.searches.drafting.body import WithDevice, let_errors_through, loops_from, sample_in
from repro_runner.searches.drafting.evidence import Check, LeakLimit, Seen, expected_refusal, leak_limit

NUMBER = r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\d.])"
MAX_LINES = 5


def program_checks(seen: Seen) -> Iterator[Check]:
    """A check that is only about the symptom is offered with each way of asserting on the values, and then bare."""
    if seen.job.symptom not in CHECKS:
        return
    printed = _telling_output(seen)
    # A leak's loop is cut short, and timings differ from run to run.
    prints_values = bool(printed["right"]) and seen.job.symptom not in ("leak", "slow")
    for check in CHECKS[seen.job.symptom](seen):
        if check.reference is None and seen.backend.is_gpu:
            yield replace(check, reference="ops")
        if check.reference is None and prints_values:
            yield replace(check, values={**check.values, **printed}, reference="printed")
        yield check


def _failure(seen: Seen) -> Iterator[Check]:
    """The test runs the program. Where the fix is a clean error, it expects that error."""
    tree, refusal = seen.tree(), expected_refusal(seen)
    if refusal is None:
        yield Check("plain", tree, seen.failure_pattern)
        return
    if seen.good and seen.good.failure:
        let_errors_through(tree, seen.good.failure.lines)
    yield Check("plain", tree, f"AssertionError|{seen.failure_pattern}", {"refusal": refusal}, "own")


def _wrong_result(seen: Seen) -> Iterator[Check]:
    divergence, failure = seen.bad.divergence, seen.failure_pattern
    if seen.bad.failure or (divergence and checks_itself(seen.job.program)):
        yield Check("plain", seen.tree(), failure, reference="own")
    if divergence:
        yield Check("program", seen.tree(), failure, {"op": divergence.op}, "ops")
    elif not seen.bad.failure:
        yield Check("program", seen.tree(), failure, _telling_output(seen), "printed")


def _telling_output(seen: Seen) -> dict[str, list[str]]:
    """The lines that only the good build prints, and the last of the bad build's."""
    bad, good = _printed_lines(seen.bad_output, seen.bad), _printed_lines(seen.good_output, seen.good)
    only_when_good = [line for line in good if line not in bad]
    return {"right": only_when_good[:MAX_LINES], "wrong": bad[-MAX_LINES:]}


def _printed_lines(output: str, row: BuildResult | None) -> list[str]:
    """Without those that name the build."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    for mark in (row.version, row.commit) if row else ():
        lines = [line for line in lines if not mark or mark not in line]
    return lines


def _leak(seen: Seen) -> Iterator[Check]:
    memory, leak = seen.bad.memory, leak_limit(seen.bad.memory)
    if leak is None or memory is None or memory.curve is None:
        yield Check("plain", seen.tree(), seen.failure_pattern)  # it ran out of memory before a curve could say more
        return
    line, repeats = memory.curve.line, memory.curve.repeated_from is not None
    values = {"leak": leak, "reading": leak.reading(seen.backend), "line": line}
    loops = loops_from(seen.tree(), line)
    # The batches within an epoch may be what was counted.
    has_batches = len(loops) > 1 and not isinstance(getattr(loops[1], "iter", None), ast.List | ast.Tuple)
    for depth in [1, 0] if has_batches else [0]:
        tree = seen.tree()
        if loops:
            sample_in(tree, line, depth, repeats)
        yield Check("leak", tree, LeakLimit.FAILURE, values)


def _slow(seen: Seen) -> Iterator[Check]:
    """Each limit lies halfway between the bad build and the good one, as a ratio."""
    bad, good = seen.bad.timing, seen.good and seen.good.timing
    if bad is None:
        return
    failure = "AssertionError.*it is (too slow|slower)"
    limit = math.sqrt(bad.ratio * max(good.ratio if good else 1, 1))
    places = _printed_pair(seen)
    if places:
        slow, fast, units = places
        values = {"slow": slow, "fast": fast, "limit": limit * units, "number": NUMBER}
        yield Check("own_timings", seen.tree(), failure, values)
    if seen.backend.is_gpu:
        yield Check("time_against_cpu", WithDevice("target").visit(seen.tree()), failure, {"limit": limit})
    if good:
        yield Check("time_limit", seen.tree(), failure, {"limit": math.sqrt(bad.seconds * good.seconds)})


def _printed_pair(seen: Seen) -> tuple[int, int, float] | None:
    """Which of the printed numbers are the reporter's comparison, and the factor that their units bring."""
    pasted, timings = printed_timings(seen.job.claim.output or ""), printed_timings(seen.bad_output)
    pair = reported_pair(pasted)
    if not pair or len(timings) != len(pasted):
        return None
    numbers, places = enumerate(map(float, re.findall(NUMBER, seen.bad_output.lower()))), []
    for seconds in timings:
        matches = ((at, unit) for at, one in numbers for unit in (1, 1e-3, 1e-6, 1e-9) if one * unit == seconds)
        if (place := next(matches, None)) is None:
            return None
        places.append(place)
    (slow, slow_unit), (fast, fast_unit) = places[pair[0]], places[pair[1]]
    return slow, fast, fast_unit / slow_unit


CHECKS: dict[Symptom, Callable[[Seen], Iterator[Check]]] = {
    "leak": _leak,
    "wrong_result": _wrong_result,
    "exception": _failure,
    "crash": _failure,
    "unsupported_op": _failure,
    "hang": _failure,
    "slow": _slow,
}
"""Every symptom that has a program needs a row."""
