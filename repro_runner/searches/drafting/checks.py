"""What a drafted test asserts. Each symptom offers one or more checks, the plainest first."""

import ast
import builtins
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from repro_runner.contract import BuildResult, Job, Memory, Symptom
from repro_runner.program.statements import checks_itself
from repro_runner.searches.drafting.body import WithDevice, let_errors_through, loops_from, sample_in
from repro_runner.symptoms.slow import printed_timings, reported_pair

NUMBER = r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\d.])"
FEWEST_STEPS = 100
PLAIN_GROWTH = 2**27  # bytes; far above the steps in which the allocators grow
LIMIT_SHARE = 4  # the test fails at this fraction of the growth that was measured
MISSED = 0.001  # a flaky bug's test repeats until it would pass by luck this seldom
MAX_REPEATS = 100
MAX_LINES = 5
# (relative, absolute): the loosest that PyTorch's own MPS tests allow against the CPU.
HALF_PRECISION, FULL_PRECISION = (5e-2, 5e-2), (1e-3, 1e-4)


@dataclass(frozen=True)
class Seen:
    """What the program did on the bad build, and on the good one if there is one."""

    job: Job
    bad: BuildResult
    good: BuildResult | None
    bad_output: str = ""
    good_output: str = ""

    def tree(self) -> ast.Module:
        tree = ast.parse(self.job.program)
        if self.bad.failure and self.bad.failure.kind == "exception":
            let_errors_through(tree, self.bad.failure.lines)
        return tree

    @property
    def repeats(self) -> int:
        missed = 1 - self.bad.shown / max(self.bad.trials, 1)
        is_flaky = 0 < missed < 1 and self.job.symptom != "leak"
        return min(math.ceil(math.log(MISSED, missed)), MAX_REPEATS) if is_flaky else 1


@dataclass(frozen=True)
class Check:
    template: str
    tree: ast.Module
    failure: str
    """A pattern for what the test prints when it fails because of the bug. A signal counts by its name."""
    values: Mapping[str, object] = field(default_factory=dict)


def _plain(seen: Seen) -> Check:
    failure = seen.bad.failure
    if failure is None:
        return Check("plain", seen.tree(), "AssertionError")
    return Check("plain", seen.tree(), re.escape(failure.name))


def _failure(seen: Seen) -> Iterator[Check]:
    """Where the report asks for a clean error, the test expects one."""
    bad, clean = seen.bad.failure, seen.good and seen.good.failure
    if not bad or not (clean or (seen.job.claim.wants_error and not seen.good)):
        yield _plain(seen)
        return
    tree = seen.tree()
    let_errors_through(tree, clean.lines if clean else [])
    error = clean.name if clean and hasattr(builtins, clean.name) else "Exception"
    values = {"error": error, "message": _opening(clean.message if clean else ""), "unlike": _opening(bad.message)}
    yield Check("raises", tree, f"AssertionError|{re.escape(bad.name)}", {**values, "is_crash": bad.kind == "crash"})


def _opening(message: str) -> str:
    """The longest stretch of its first line that has no path or number."""
    return str(max(re.findall(r"[A-Za-z_][A-Za-z_ ]*[A-Za-z_]", message.partition("\n")[0]), key=len, default=""))[:80]


def _hang(seen: Seen) -> Iterator[Check]:
    yield Check("hang", seen.tree(), r"Timeout \(", {"seconds": math.ceil(2 * seen.job.limits.stall_seconds)})


def _wrong_result(seen: Seen) -> Iterator[Check]:
    divergence = seen.bad.divergence
    if seen.bad.failure or (divergence and checks_itself(seen.job.program)):
        yield _plain(seen)
    if divergence:
        is_half = any(text.startswith(("float16", "bfloat16", "complex32")) for text in divergence.inputs)
        rtol, atol = HALF_PRECISION if is_half else FULL_PRECISION
        yield Check("against_cpu", seen.tree(), "AssertionError", {"op": divergence.op, "rtol": rtol, "atol": atol})
    elif not seen.bad.failure:
        yield Check("output", seen.tree(), "AssertionError", _telling_output(seen))


def _telling_output(seen: Seen) -> dict[str, object]:
    def lines(text: str, row: BuildResult | None) -> list[str]:
        marks = [mark for mark in ((row.version, row.commit) if row else ()) if mark]
        return [line.strip() for line in text.splitlines() if line.strip() and not any(m in line for m in marks)]

    bad, good = lines(seen.bad_output, seen.bad), lines(seen.good_output, seen.good)
    return {"right": [line for line in good if line not in bad][:MAX_LINES], "wrong": bad[-MAX_LINES:]}


def _leak(seen: Seen) -> Iterator[Check]:
    memory = seen.bad.memory
    if not memory or not memory.counter or not memory.curve:
        yield _plain(seen)  # it ran out of memory before a curve could say more
        return
    steps, growth = _steps_and_growth(memory)
    line, repeats = memory.curve.line, memory.curve.repeated_from is not None
    values = {"counter": memory.counter, "steps": steps, "limit": growth // LIMIT_SHARE, "growth": growth, "line": line}
    loops = loops_from(seen.tree(), line)
    # The batches within an epoch may be what was counted.
    for depth in [1, 0] if loops[1:] and not isinstance(getattr(loops[1], "iter", None), ast.List | ast.Tuple) else [0]:
        tree = seen.tree()
        if loops:
            sample_in(tree, line, depth, repeats)
        yield Check("leak", tree, "AssertionError.*memory grew", values)


def _steps_and_growth(memory: Memory) -> tuple[int, int]:
    """How long the test runs, and what the counter gained between a quarter and three quarters of that."""
    assert memory.curve and memory.counter
    curve, rate = memory.curve, max(memory.bytes_per_iteration or 0, 1)
    longest = memory.iterations // 2 if memory.out_of_memory else memory.iterations
    if memory.pattern == "keyed_by_shape":
        longest = curve.repeated_from or longest
    steps = max(min(max(FEWEST_STEPS, math.ceil(2 * PLAIN_GROWTH / rate)), longest) // 4, 1) * 4
    values = curve.counters[memory.counter]
    early, late = (values[min(bisect_left(curve.iterations, steps * n // 4), len(values) - 1)] for n in (1, 3))
    return steps, late - early if late > early else int(rate * steps / 2)


def _slow(seen: Seen) -> Iterator[Check]:
    """Each limit lies halfway between the bad build and the good one, as a ratio."""
    bad, good = seen.bad.timing, seen.good and seen.good.timing
    if bad is None:
        return
    limit = math.sqrt(bad.ratio * max(good.ratio if good else 1, 1))
    if places := _printed_pair(seen):
        slow, fast, units = places
        values = {"slow": slow, "fast": fast, "limit": limit * units, "number": NUMBER}
        yield Check("own_timings", seen.tree(), "AssertionError", values)
    if seen.job.device == "mps":
        yield Check("time_against_cpu", WithDevice("target").visit(seen.tree()), "AssertionError", {"limit": limit})
    if good:
        yield Check("time_limit", seen.tree(), "AssertionError", {"limit": math.sqrt(bad.seconds * good.seconds)})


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
    "hang": _hang,
    "slow": _slow,
}
