"""A leak: the calls that account for its growth, each in a loop of its own."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from repro_runner.isolation.bugs.base import Bug, is_within
from repro_runner.isolation.culprit import CallLeak, Culprit, NoSingleCall, SearchTimedOut
from repro_runner.isolation.recording import CallEntry, Recording
from repro_runner.isolation.replays import Replayed, ReplayEntry, Replayer, relative_size
from repro_runner.isolation.variations import with_random_values
from repro_runner.isolation.writing.body import loops_from, sample_in
from repro_runner.isolation.writing.isolated import Spelling
from repro_runner.isolation.writing.seen import Check, LeakLimit, Seen, leak_limit
from repro_runner.judge.conclusion import Cause
from repro_runner.judge.events import Allocated, CallsWatched
from repro_runner.judge.examiner import probe_of
from repro_runner.judge.experiments.relief import relief_among
from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.leak.observation import Effort, Observation
from repro_runner.judge.trial import Trial
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.source import wait_source
from repro_runner.probe.calls.stepping import range_of_steps
from repro_runner.probe.leaks.allocations import AllocationWatcher
from repro_runner.probe.leaks.causes import ACCOUNTS_FOR
from repro_runner.probe.leaks.watcher import LeakingCallsWatcher
from repro_runner.probe.plan import Plan
from repro_runner.records.base import COUNTERS, Counter, Outcome, Relief
from repro_runner.records.evidence import BuildResult, IsolatedCall, LeakingOp, Memory

WATCHED_ITERATIONS = 16  # of a leaking loop: enough that what only the first one calls counts for little
LOOKING_SHARE = 6  # of a time budget, for a pass in which memory has yet to grow, and for tracking allocations
TRACKED_BYTES = 2**24  # of growth are tracked, which stands out of what one iteration leaves alive
OVERSHOOT = 4  # calls that leak this many times the program's growth are not doing what they do in the program
MOST_OPS = 20
# A cut may keep one of several layers that leak. A rate far below that is a lesser leak, and one above it a new one.
RATES_OF_A_CUT = (1 / 8, 2)
RATES_OF_ONE_LEAK = (0.8, 1.25)  # on two builds
STILL_LEAKING = 0.1  # of the culprit's rate, scaled to the call's size
STILL_CACHING = 0.5  # of a cache's; a sound op may keep a small plan for each shape, up to a bound
LEAST_LEAK = 16  # bytes for each call, the smallest block that malloc gives
LEAKED_BYTES = 2**27  # what the loop of isolated.py aims at: plain to see, and harmless
JUDGED_BYTES = 2**28  # that loop is lengthened until it leaks this much when it is judged
LOOP_SHARE = 4  # and gets this fraction of a trial's time
MEASURING_SLACK = 4  # the judge and the replay measure a rate within this factor of each other


class Leak(Bug):
    needs_a_loop = True
    prints_steadily = False  # a test cuts its loop short
    has_conditions_measured = True
    is_named_on_each_build = True
    varies_its_function = False
    test_suffix = "leak"

    @property
    def _memory(self) -> Memory:
        return self.shown.memory or Memory()

    @property
    def _rates(self) -> dict[Counter, float]:
        """The bytes for each iteration on each counter that grew, the most specific counter first."""
        memory = self._memory
        if not (memory.counter and memory.curve and memory.bytes_per_iteration and memory.bytes_per_iteration > 0):
            return {}
        rates = {**memory.rates, memory.counter: memory.bytes_per_iteration}
        return {counter: rates[counter] for counter in COUNTERS if rates.get(counter, 0) > 0}

    @property
    def _line(self) -> int:
        return self._memory.curve.line if self._memory.curve else 0

    @property
    def _own_iterations(self) -> int:
        """How far the loop grew. A cache levels off where we repeat the reporter's loop."""
        memory = self._memory
        if memory.curve and memory.curve.repeated_from and memory.pattern in ("keyed_by_shape", None):
            return max(memory.curve.repeated_from, 4)
        return max(memory.iterations, 4)

    def is_shown_by(self, cut: BuildResult) -> bool:
        ours, theirs = self._memory, cut.memory
        if ours.counter is None:  # it ran out of memory before a curve could say more
            return super().is_shown_by(cut)
        if cut.outcome != "shows" or theirs is None or theirs.counter != ours.counter:
            return False
        return is_within(RATES_OF_A_CUT, theirs.bytes_per_iteration or 0, ours.bytes_per_iteration or 0)

    def has_the_calls_of(self, other: Bug) -> bool:
        """Whether the same loop grows on the same counters at the same rates."""
        if not isinstance(other, Leak) or other._line != self._line or other._rates.keys() != self._rates.keys():
            return False
        return all(is_within(RATES_OF_ONE_LEAK, rate, other._rates[counter]) for counter, rate in self._rates.items())

    def is_absent_from_a_control(self, outcome: Outcome) -> bool:
        """The CPU's only counter is the noisy one, and an unsure curve is no leak."""
        return outcome in ("clear", "unsure")

    def faults(self) -> list[Bug]:
        return [self] if self._rates else []

    def locate(self, replayer: Replayer, seconds: float) -> list[Culprit]:
        if not self._rates:
            raise NoSingleCall("the leak has no steady rate for a call to account for")
        recording = Recording(self._one_pass(replayer.launcher, seconds))
        if recording.ran_out_of_time or any(event.status for event in recording.trial.raised("exit")):
            raise SearchTimedOut
        if not recording.trial.finished and not recording.entries("leaks"):
            raise NoSingleCall("its calls could not be recorded")
        return self.accounting_for_it(recording.entries("leaks"), recording.entries("leaks_elsewhere"))

    def _one_pass(self, launcher: Launcher, seconds: float) -> Trial:
        """Finds the suspects, proves them and tells their causes apart, all in one process."""
        task = {
            "line": self._line,
            "rates": self._rates,
            "most_iterations": self._own_iterations,
            "seconds_to_look": seconds / LOOKING_SHARE,
        }
        plan = Plan(
            iterations=min(WATCHED_ITERATIONS, self._own_iterations), seconds=seconds, settle_seconds=0, task=task
        )
        watched, purpose = replace(launcher, probe=LeakingCallsWatcher), "finding the op that leaks, and why"
        return watched.once(purpose, lambda: watched.run(purpose, plan, seconds=2 * seconds))

    def accounting_for_it(self, in_its_loop: Sequence[CallEntry], elsewhere: Sequence[CallEntry]) -> list[Culprit]:
        """Returns one call for each leaking op, if those in the loop that grew account for its growth between them."""
        growth, found = max(self._rates.values()), sum(entry.bytes_per_iteration for entry in in_its_loop)
        culprits = culprits_of([*in_its_loop, *elsewhere])
        if ACCOUNTS_FOR * growth <= found <= OVERSHOOT * growth:
            return culprits
        suspects = [entry.call.op for entry in in_its_loop if entry.bytes_per_iteration > growth / 10]
        partial = culprits if found < growth else []
        raise NoSingleCall("no ops account for the growth when each runs alone", suspects, partial)

    def cause_on(self, own: Launcher, seen: BuildResult, traced: Launcher, culprits: Sequence[Culprit]) -> Cause:
        memory, leaks = seen.memory or Memory(), [culprit.leak for culprit in culprits if culprit.leak]
        waits = waits_worth_trying(memory, leaks, is_their_build=own is traced) if self.backend.is_gpu else []
        relief = own.context.answer(lambda: relief_among(waits, own, memory))
        if relief == "synchronize" and not leaks:
            return Cause(relief=relief)
        is_on_the_host = memory.counter == "process" or (memory.counter == "allocated" and not leaks)
        allocated = self._allocations(traced, _lines_of(culprits)) if is_on_the_host else None
        if allocated is None:
            return Cause(leaking_ops(culprits), relief)
        return Cause(leaking_ops(culprits), relief, allocated.allocated_in, allocated.piling_up)

    def _allocations(self, launcher: Launcher, op_lines: list[int]) -> Allocated | None:
        """Runs the program with its objects counted, and under memray if that can be had for its Python."""
        seconds, rate = self.job.limits.seconds, self._memory.bytes_per_iteration or 1
        watched = self._one_pass(launcher, seconds).first(CallsWatched)
        if watched is None:
            return None
        memray = launcher.context.memray_for(watched.python) if "process" in self._rates else None
        build = replace(launcher.build, read_paths=(*launcher.build.read_paths, *filter(None, [memray])))
        tracked = replace(launcher, build=build, probe=AllocationWatcher)
        task = {"line": self._line, "rate": rate, "op_lines": op_lines, "memray": memray and str(memray)}
        iterations = int(min(max(TRACKED_BYTES / rate, 40), 2000, self._own_iterations))
        plan = Plan(iterations=iterations, seconds=seconds / LOOKING_SHARE, settle_seconds=0, task=task)
        purpose = "finding where the memory is allocated"
        trial = tracked.once(purpose, lambda: tracked.run(purpose, plan, seconds=seconds))
        return trial.first(Allocated)

    def replay_options(self, call: RecordedCall, culprit: Culprit | None) -> dict[str, object]:
        if culprit is None or culprit.leak is None:
            return {}
        leak = culprit.leak
        return {
            "leak": {
                "counter": leak.counter,
                "rate": _expected_rate(call, culprit),
                "on_new_inputs": leak.on_new_inputs,
            },
            "manner": {"tolerates_errors": leak.raises, "wait": wait_source(leak.wait, self.job.device)},
        }

    def judge_replay(self, entry: ReplayEntry, call: RecordedCall, culprit: Culprit | None) -> Replayed:
        answer, growth = super().judge_replay(entry, call, culprit), entry.growth
        if growth is None or culprit is None:
            return answer
        share = STILL_CACHING if call.is_stepped else STILL_LEAKING
        if growth.bytes_per_call >= max(share * _expected_rate(call, culprit), LEAST_LEAK):
            return Replayed("shows", f"it leaks {growth.bytes_per_call:,.0f} bytes a call", mistake=answer.mistake)
        if answer.outcome == "clear" and not growth.is_telling:
            return Replayed("unsure", "its loop was too short to show a leak of that size")
        return answer

    def completed(self, call: IsolatedCall, culprit: Culprit) -> IsolatedCall:
        leak = culprit.leak
        assert leak
        wait = wait_source(leak.wait, self.job.device)
        call = replace(call, bytes_per_call=leak.bytes_per_call, leak_cause=leak.cause, wait=wait)
        return replace(call, leaks_its_inputs=leak.on_new_inputs, raises=leak.raises)

    def isolated_program(self, culprit: Culprit, spelling: Spelling) -> tuple[str, dict[str, object]]:
        assert culprit.leak
        steps = min(max(LEAKED_BYTES / max(culprit.leak.bytes_per_call, 1), 20), 1000)
        allowed = range_of_steps(spelling.call)
        steps = min(steps, allowed["last"]) if allowed else steps
        counter = self.backend.public_counters.get(culprit.leak.counter)
        return "leaking", {"steps": int(float(f"{steps:.1g}")), "counter": counter}

    def run_isolated(
        self, launcher: Launcher, call: IsolatedCall, files: dict[str, bytes]
    ) -> tuple[Trial, BuildResult | None]:
        limits, rate = self.job.limits, call.bytes_per_call or 1
        effort = Effort(int(min(max(JUDGED_BYTES / rate, 100), 100_000)), limits.seconds / LOOP_SHARE)
        trial = replace(launcher, probe=probe_of("leak")).run(
            "running the isolated program",
            Plan(iterations=effort.iterations, seconds=effort.seconds, settle_seconds=0),
            seconds=limits.seconds + limits.stall_seconds,
            files=files,
        )
        for loop in Observation(effort, trial).leaking:
            if loop.trend.bytes_per_iteration * MEASURING_SLACK >= rate:
                return trial, BuildResult(name=self.shown.name, outcome="shows", memory=loop.memory())
        return trial, None

    def program_checks(self, seen: Seen) -> Iterator[Check]:
        curve, limit = self._memory.curve, leak_limit(self._memory)
        if limit is None or curve is None:  # it ran out of memory before a curve could say more
            yield Check("plain", seen.tree(), self.failure_pattern())
            return
        values = {"leak": limit, "reading": limit.reading(self.backend), "line": curve.line}
        loops = loops_from(seen.tree(), curve.line)
        # The batches within an epoch may be what was counted.
        has_batches = len(loops) > 1 and not isinstance(getattr(loops[1], "iter", None), ast.List | ast.Tuple)
        for depth in [1, 0] if has_batches else [0]:
            tree = seen.tree()
            if loops:
                sample_in(tree, curve.line, depth, repeats=curve.repeated_from is not None)
            yield Check("leak", tree, LeakLimit.FAILURE, values)

    def limit_of_a_call(self, isolated: BuildResult | None) -> LeakLimit | None:
        return leak_limit(isolated.memory) if isolated else None

    @property
    def test_repeats(self) -> int:
        """A leak that its short screening missed is slow, not flaky."""
        return 1


def culprits_of(entries: Sequence[CallEntry]) -> list[Culprit]:
    """Returns each op's leakiest call, made often enough to stand for all the op's calls. The largest leak is first."""
    by_op = defaultdict(list)
    for entry in entries:
        if entry.bytes_per_iteration > 0:
            by_op[entry.call.op].append(entry)
    culprits = []
    for calls in by_op.values():
        worst = max(calls, key=lambda entry: entry.bytes_per_call)
        frequency = sum(entry.bytes_per_iteration for entry in calls) / worst.bytes_per_call
        manner = {"on_new_inputs", "raises", "wait", "cause", "freed_by", "line"}
        leak = CallLeak(worst.counter, worst.bytes_per_call, frequency, **worst.model_dump(include=manner))
        culprit = Culprit(worst.call, worst.within, worst.forward and with_random_values(worst.forward), leak)
        culprits.append((leak.bytes_per_iteration, culprit.on_random_values()))
    culprits.sort(key=lambda pair: -pair[0])
    return [culprit for _, culprit in culprits[:MOST_OPS]]


def _lines_of(culprits: Sequence[Culprit]) -> list[int]:
    """Lists the lines in which the calls run, if all are known. A backward op has only its forward call's."""
    lines = [each.leak.line for each in culprits if each.leak and not (each.forward or each.call.with_backward)]
    return list(filter(None, lines)) if all(lines) and len(lines) == len(culprits) else []


def leaking_ops(culprits: Sequence[Culprit]) -> list[LeakingOp]:
    leaks = [(culprit.call.op, culprit.leak) for culprit in culprits if culprit.leak]
    total = sum(leak.bytes_per_iteration for _, leak in leaks)
    ops = []
    for op, leak in leaks:
        rate = leak.bytes_per_iteration
        ops.append(LeakingOp(op, leak.counter, rate, rate / total, leak.cause, leak.bytes_per_call, leak.line))
    return ops


def waits_worth_trying(memory: Memory, leaks: Sequence[CallLeak], is_their_build: bool) -> list[Relief]:
    """Lists the waits that might keep the program level, since each costs a trial.

    Whether `empty_cache` drops a cache depends on the release, so another build's calls do not rule it out.
    """
    came_back = 2 * (memory.returned_bytes or 0) > (memory.grown_bytes or 0)
    if not leaks:
        return ["synchronize", "empty_cache"] if came_back or memory.returned_bytes is None else []
    if all(leak.freed_by == "synchronize" for leak in leaks):
        return ["synchronize", "empty_cache"]
    may_be_freed = all(leak.freed_by or (leak.cause != "per_call" and not is_their_build) for leak in leaks)
    return ["empty_cache"] if may_be_freed or came_back else []


def _expected_rate(call: RecordedCall, culprit: Culprit) -> float:
    """A leak may be a copy of a tensor, and then a smaller call leaks less. A cached graph is as large at any size."""
    assert culprit.leak
    if call.is_stepped:
        return culprit.leak.bytes_per_call
    return culprit.leak.bytes_per_call * min(relative_size(call, culprit.call), 1)
