"""Tests of the isolated call alone. They come before any test of the whole program."""

import ast
import re
from collections.abc import Iterator

from repro_runner.judge.statements import checks_itself
from repro_runner.probe.op_check.comparison import FULL_PRECISION, TOLERANCES
from repro_runner.records.evidence import IsolatedCall
from repro_runner.searches.drafting.evidence import Check, LeakLimit, Reference, Seen, expected_refusal, leak_limit


def call_checks(seen: Seen) -> Iterator[Check]:
    """The call is held against the CPU, or else against what it gave on the good build, or else against nothing."""
    isolated = seen.isolated
    if isolated is None or isolated.call is None:
        return
    call, refusal = isolated.call, expected_refusal(seen)
    leak = leak_limit(isolated.result.memory) if isolated.result else None
    if seen.job.symptom == "leak" and leak is None:
        return
    failure = LeakLimit.FAILURE if leak else seen.failure_pattern
    values = {
        "call": call,
        "leak": leak,
        "reading": leak and leak.reading(seen.backend),
        "refusal": refusal,
        "tolerance": _tolerance(call),
        "recorded": seen.recorded,
        "recorded_on": seen.good and (seen.good.version or seen.good.name),
    }
    if refusal:
        yield Check("call", None, f"AssertionError|{failure}", values, "own")
        return
    if _states_what_is_right(call, seen):
        yield Check("plain", ast.parse(call.program), failure, reference="own")
        return
    references: list[Reference | None] = []
    if seen.backend.is_gpu:
        references.append("cpu")
    if seen.recorded:
        references.append("recorded")
    if seen.job.symptom != "wrong_result":
        references.append(None)
    for reference in references:
        yield Check("call", None, failure, values, reference)


def _states_what_is_right(call: IsolatedCall, seen: Seen) -> bool:
    """Whether the isolated program has an assertion that is no comparison with the CPU, as for a bug of the CPU."""
    is_accepted = seen.bad.divergence is not None and seen.bad.divergence.kind == "accepted"
    return checks_itself(call.program) and (is_accepted or not seen.backend.is_gpu)


def _tolerance(call: IsolatedCall) -> float:
    """The one at which the wrong result was shown, or else that of the least precise input."""
    if call.tolerance is not None:
        return call.tolerance
    dtypes = re.findall(r"\w+", " ".join(call.inputs))
    return max([*FULL_PRECISION, *(max(TOLERANCES[dtype]) for dtype in dtypes if dtype in TOLERANCES)])
