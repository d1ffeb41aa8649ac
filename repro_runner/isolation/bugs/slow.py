"""Slowness: the op whose calls take the program's time, and are far behind their twins on the CPU."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from repro_runner.isolation import variations
from repro_runner.isolation.bugs.base import Bug, is_within
from repro_runner.isolation.culprit import Culprit, NoSingleCall, SearchTimedOut
from repro_runner.isolation.recording import CallEntry, Recording
from repro_runner.isolation.replays import (
    NOT_REACHED,
    Replay,
    Replayed,
    ReplayEntry,
    Replayer,
    TimingOfCall,
    relative_size,
)
from repro_runner.isolation.writing.body import WithDevice
from repro_runner.isolation.writing.isolated import Spelling
from repro_runner.isolation.writing.seen import Check, Seen
from repro_runner.judge.symptoms.slow import LEAST_RATIO, printed_timings, reported_pair
from repro_runner.probe.calls.counts import counting_calls
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.leaks.causes import ACCOUNTS_FOR
from repro_runner.probe.plan import Plan
from repro_runner.records.evidence import BuildResult

TIMING_SLACK = 4  # a call's best time alone and its usual time in the program agree within this factor
STILL_SLOW = 0.5  # of the culprit's time, scaled up for a larger call
# Small tensors are slow on any GPU, so a slowdown that grows as sizes shrink is another one.
SLOWDOWNS_OF_A_CUT = (1 / 2, 2)
NUMBER = r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\d.])"
TimedCalls = Sequence[tuple[CallEntry, TimingOfCall]]


class Slowness(Bug):
    prints_steadily = False
    shows_at_any_size = False  # a smaller call is quicker, with the bug or without it
    is_tested_by_its_call = False  # the reporter's own comparison is the test

    def is_shown_by(self, cut: BuildResult) -> bool:
        ours, theirs = self.shown.timing, cut.timing
        if ours is None:
            return super().is_shown_by(cut)
        if cut.outcome != "shows" or theirs is None or theirs.compared != ours.compared:
            return False
        return is_within(SLOWDOWNS_OF_A_CUT, theirs.ratio, ours.ratio)

    @property
    def needs_a_control(self) -> bool:
        return True

    def faults(self) -> list[Bug]:
        return [self] if self.shown.timing else []

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        counting = replace(replayer.launcher, probe=counting_calls)
        trial = counting.run("counting its calls", Plan(untouched=True, seconds=replayer.seconds), seconds=2 * seconds)
        entries = Recording(trial).entries("counted")
        replays = [Replay([variations.with_random_values(entry.call)]) for entry in entries]
        answers = replayer.run("timing each call", replays)
        if NOT_REACHED in answers:
            raise SearchTimedOut
        timings = [answer.entry.timing if answer.entry else None for answer in answers]
        timed = [(entry, timing) for entry, timing in zip(entries, timings, strict=True) if timing]
        for is_op in (True, False):
            if culprit := self.taking_the_time([each for each in timed if each[0].call.is_op == is_op]):
                return [culprit.on_random_values()]
        raise NoSingleCall("no single op accounts for the time, and is slow when it runs alone")

    def taking_the_time(self, timed: TimedCalls) -> Culprit | None:
        """Finds the op whose slow calls take most of the time. A slow call is about as far behind as the program."""
        program = self.shown.timing
        if program is None:
            return None
        slow_calls = defaultdict(list)
        for entry, timing in timed:
            if timing.slowdown >= max(program.ratio / TIMING_SLACK, LEAST_RATIO):
                slow_calls[entry.call.op].append((entry, timing))
        worst = max(slow_calls.values(), key=_time_of, default=[])
        least = max(ACCOUNTS_FOR * _time_of(timed), program.seconds / TIMING_SLACK)
        if not worst or not least <= _time_of(worst) <= TIMING_SLACK * program.seconds:
            return None
        entry, timing = max(worst, key=lambda each: _time_of([each]))
        return Culprit(entry.call, entry.within, seconds=timing.seconds, slowdown=timing.slowdown)

    def twin_of(self, call: RecordedCall) -> RecordedCall:
        """For a bug of the CPU, that is the call in plain float32."""
        if self.backend.is_gpu:
            return call
        return variations.with_plain_layout(variations.other_dtypes(call).get("float32", call))

    def judge_replay(self, entry: ReplayEntry, call: RecordedCall, culprit: Culprit | None) -> Replayed:
        """A slow call is both far behind its twin and about as long as the culprit.

        Neither suffices: on a GPU every small call is behind the CPU, and on any device a large call is long.
        """
        answer, timing = super().judge_replay(entry, call, culprit), entry.timing
        if answer.outcome != "clear" or timing is None or culprit is None:
            return answer
        is_behind = timing.slowdown >= _least_slowdown(culprit)
        is_long = timing.seconds >= STILL_SLOW * culprit.seconds * max(relative_size(call, culprit.call), 1)
        if is_behind and is_long:
            return Replayed("shows", f"it is {timing.slowdown:,.0f} times too slow")
        return Replayed("unsure", "its timing says neither") if is_behind or is_long else answer

    def isolated_program(self, culprit: Culprit, spelling: Spelling) -> tuple[str, dict[str, object]]:
        twin = replace(spelling, call=self.twin_of(spelling.call)).source()
        return "race", {"twin": twin, "least_slowdown": round(_least_slowdown(culprit))}

    def program_checks(self, seen: Seen) -> Iterator[Check]:
        """Each limit lies halfway between the bad build and the good one, as a ratio."""
        bad, good = self.shown.timing, seen.good and seen.good.timing
        if bad is None:
            return
        failure = "AssertionError.*it is (too slow|slower)"
        limit = math.sqrt(bad.ratio * max(good.ratio if good else 1, 1))
        places = _printed_pair(seen)
        if places:
            slow, fast, units = places
            values = {"slow": slow, "fast": fast, "limit": limit * units, "number": NUMBER}
            yield Check("own_timings", seen.tree(), failure, values)
        if self.backend.is_gpu:
            yield Check("time_against_cpu", WithDevice("target").visit(seen.tree()), failure, {"limit": limit})
        if good:
            yield Check("time_limit", seen.tree(), failure, {"limit": math.sqrt(bad.seconds * good.seconds)})


def _time_of(calls: TimedCalls) -> float:
    return sum(entry.calls_per_iteration * timing.seconds for entry, timing in calls)


def _least_slowdown(culprit: Culprit) -> float:
    """Halfway on a log scale, so that the noise of a timing puts neither a slow call nor a mended one past it."""
    return max(math.sqrt(culprit.slowdown), LEAST_RATIO)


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
