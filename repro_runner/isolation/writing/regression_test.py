"""Writes a test file in the style of PyTorch's test_mps.py, from an isolated call or from the whole program."""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from repro_runner.isolation.writing import rendered
from repro_runner.isolation.writing.body import Body, body_of
from repro_runner.isolation.writing.seen import Check, LeakLimit, Reference, Seen
from repro_runner.judge.statements import checks_itself
from repro_runner.probe.backends import REPORTED_BACKEND
from repro_runner.probe.op_check.comparison import FULL_PRECISION, TOLERANCES
from repro_runner.program.standalone import preamble, reads_arguments
from repro_runner.records.evidence import IsolatedCall
from repro_runner.records.requests import DraftTest

if TYPE_CHECKING:
    from repro_runner.isolation.bugs import Bug

NAME_WORDS, LONGEST_NAME = 4, 40
IDLE_WORDS = {
    REPORTED_BACKEND.name,
    "torch",
    "nn",
    "bug",
    "on",
    "in",
    "a",
    "the",
    "is",
    "of",
    "with",
    "when",
    "backend",
}


@dataclass(frozen=True)
class RegressionTest:
    text: str
    failure: str
    """A pattern for what it prints when it fails because of the bug."""
    call: IsolatedCall | None = None
    """What it tests. None if it runs the reporter's program."""
    checks_values: bool = True


def regression_tests(search: DraftTest, bug: "Bug", seen: Seen) -> Iterator[RegressionTest]:
    """Offers tests, the best first: those that assert on the values, and of each sort those of the isolated call."""
    call = seen.isolated.call if seen.isolated else None
    offered: list[tuple[Check, IsolatedCall | None]] = [(check, call) for check in _call_checks(bug, seen)]
    offered += [(check, None) for check in _program_checks(bug, seen)]
    offered.sort(key=lambda pair: pair[0].reference is None)
    for check, tested in offered:
        text = _file(search, bug, check, tested)
        yield RegressionTest(text, check.failure, tested, checks_values=check.reference is not None)


def _call_checks(bug: "Bug", seen: Seen) -> Iterator[Check]:
    """The call is held against the CPU, or else against what it gave on the good build, or else against nothing."""
    isolated = seen.isolated
    if isolated is None or isolated.call is None:
        return
    call, refusal, leak = isolated.call, bug.refusal(seen.good), bug.limit_of_a_call(isolated.result)
    if bug.needs_a_loop and leak is None:
        return
    failure = LeakLimit.FAILURE if leak else bug.failure_pattern()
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
    if seen.backend.is_gpu and not call.raises:
        references.append("cpu")
    if seen.recorded:
        references.append("recorded")
    if not bug.is_about_values:
        references.append(None)
    for reference in references:
        yield Check("call", None, failure, values, reference)


def _states_what_is_right(call: IsolatedCall, seen: Seen) -> bool:
    """Whether the isolated program has an assertion that is no comparison with the CPU, as for a bug of the CPU."""
    is_accepted = seen.bad.divergence is not None and seen.bad.divergence.kind == "accepted"
    return checks_itself(call.program) and (is_accepted or not seen.backend.is_gpu)


def _tolerance(call: IsolatedCall) -> float:
    """Returns the one at which the wrong result was shown, or else that of the least precise input."""
    if call.tolerance is not None:
        return call.tolerance
    dtypes = re.findall(r"\w+", " ".join(call.inputs))
    return max([*FULL_PRECISION, *(max(TOLERANCES[dtype]) for dtype in dtypes if dtype in TOLERANCES)])


def _program_checks(bug: "Bug", seen: Seen) -> Iterator[Check]:
    """A check that is only about the symptom is offered with each way of asserting on the values, and then bare."""
    printed = seen.telling_output()
    for check in bug.program_checks(seen):
        if check.reference is None and seen.backend.is_gpu:
            yield replace(check, reference="ops")
        if check.reference is None and printed["right"] and bug.prints_steadily:
            yield replace(check, values={**check.values, **printed}, reference="printed")
        yield check


def _file(search: DraftTest, bug: "Bug", check: Check, call: IsolatedCall | None) -> str:
    job = bug.job
    settings = preamble(job.program, [], {**search.environment, **job.environment}).splitlines()
    body = Body([], "")
    if check.tree:
        body = body_of(copy.deepcopy(check.tree), job.device)
    elif call:
        settings = _variables_of(call)
    opening = [line for line in body.imports if line.startswith("from __future__")] + settings
    common = {
        "search": search,
        "name": _name(search.title, bug, call),
        "backend": bug.backend,
        "opening": opening,
        "imports": [line for line in dict.fromkeys(body.imports) if line not in opening],
        "code": body.code,
        "arguments": search.arguments if reads_arguments(job.program) and not call else None,
        "repeats": bug.test_repeats,
        "stall_seconds": bug.test_stall_seconds,
        "reference": check.reference,
    }
    optional = dict.fromkeys(["op", "reading", "refusal"])
    return rendered(check.template, {**optional, **common, **check.values})


def _variables_of(call: IsolatedCall) -> list[str]:
    """The statements with which the isolated program sets the variables that torch reads."""
    settings = [line for line in call.program.splitlines() if line.startswith("os.environ")]
    return ["import os", *settings] if settings else []


def _name(title: str, bug: "Bug", call: IsolatedCall | None) -> str:
    """Names the test after the op and the symptom, as in `lstm_leak`, or else after the title's first words."""
    if call:
        words = [*re.findall(r"[a-z0-9]+", re.split(r"::|\.", call.op)[-1].lower()), bug.test_suffix]
    else:
        words = [word for word in re.findall(r"[a-z0-9]+", title.lower()) if word not in IDLE_WORDS][:NAME_WORDS]
    return "_".join(words)[:LONGEST_NAME].rstrip("_") or bug.test_suffix
