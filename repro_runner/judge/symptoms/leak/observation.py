"""One leak trial: how hard it tried, and what its loops did."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from repro_runner.judge.completion import is_out_of_memory
from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.leak.curves import read_curves
from repro_runner.judge.symptoms.leak.growth import LoopGrowth
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan

_NOTHING_ALLOCATED = re.compile(r"MPS allocated: 0 bytes, other allocations: (0|[\d.]+ (bytes|Ki?B))")
LOOP_BUDGETS = 5  # a trial may hold several loops, each with its own time budget
UNKNOWN_LENGTH = 100_000  # iterations; a loop that does not say how long it is counts as a long one
SETTLE_SECONDS = 6  # how long Metal was seen to take to give memory back


@dataclass(frozen=True)
class EarlyEnd:
    """The loop at this line is cut after so many iterations, if it has gained `rate` bytes in each."""

    line: int
    iterations: int
    rate: float


@dataclass(frozen=True)
class Effort:
    iterations: int
    seconds: float
    to_end: bool = False
    repeat_program: bool = False
    confirms: bool = False
    """It is a second look at growth, and waits afterwards to see how much comes back."""
    relief: tuple[str, ...] = ()
    """The waits that an experiment adds to each iteration."""
    early_end: EarlyEnd | None = None

    def run(self, launcher: Launcher, purpose: str) -> Observation:
        settle_seconds = min(SETTLE_SECONDS, launcher.context.job.limits.seconds / 10) if self.confirms else 0
        plan = Plan(
            iterations=self.iterations,
            seconds=self.seconds,
            to_end=self.to_end,
            repeat_program=self.repeat_program,
            settle_seconds=settle_seconds,
            task={"relief": self.relief, "early_end": self.early_end and asdict(self.early_end)},
        )
        length = "to the end of the loop" if self.to_end else f"{self.iterations:,} iterations"
        if self.early_end:
            length = f"{self.early_end.iterations:,} iterations if it grows, and else {length}"
        trial = launcher.trial(f"{purpose}, {length} or {self.seconds:g} s", plan, seconds=self.seconds * LOOP_BUDGETS)
        seen = Observation(replace(self, early_end=None), trial)
        if self.early_end and any(loop.curve.was_cut and loop.curve.stopped_by == "iterations" for loop in seen.loops):
            return Observation(replace(seen.effort, to_end=False), trial)
        return seen


@dataclass(frozen=True)
class Observation:
    effort: Effort
    trial: Trial

    @cached_property
    def hit_memory_error(self) -> bool:
        trial = self.trial
        errors = [event.failure for event in trial.raised("caught") + trial.raised("repetition_failed")]
        # A virtual machine's broken GPU runs out of memory with nothing allocated.
        return any(
            is_out_of_memory(error) and not _NOTHING_ALLOCATED.search(error.message)
            for error in filter(None, [trial.failure, *errors])
        )

    @cached_property
    def loops(self) -> list[LoopGrowth]:
        curves, exit = read_curves(self.trial), self.trial.exit
        died = (
            self.hit_memory_error or exit.stopped_by == "memory" or (exit.signal == "SIGKILL" and not exit.stopped_by)
        )
        return [LoopGrowth(curve, curve.stopped_by == "memory" or (died and curve is curves[-1])) for curve in curves]

    @property
    def leaking(self) -> list[LoopGrowth]:
        """The fastest first, and the reporter's own loops before our repetition of the program."""
        leaking = [loop for loop in self.loops if loop.trend.kind == "leak"]
        return sorted(leaking, key=lambda loop: (not loop.curve.began.line, -loop.rate))

    @property
    def measured(self) -> list[LoopGrowth]:
        """The loops that ran for as long as was asked. The others are covered by repeating the whole program."""
        return [loop for loop in self.loops if loop.curve.stopped_by or loop.curve.count >= self.effort.iterations]

    @property
    def repetition_broke_it(self) -> bool:
        """The program failed in iterations that we added, which a loop that is not made for it may do."""
        last = self.loops[-1].curve if self.loops else None
        is_ours = (
            last is not None and last.exhausted_at is not None and last not in (loop.curve for loop in self.measured)
        )
        return is_ours and self.trial.failure is not None and not self.effort.repeat_program

    def was_stopped_by(self, bound: str) -> bool:
        return any(loop.curve.stopped_by == bound for loop in self.loops)

    @property
    def was_cut(self) -> bool:
        return any(loop.curve.was_cut for loop in self.loops)

    @property
    def total_bytes(self) -> float:
        """Sums all growth that is not ruled out. Its weights come from the source, so they are alike on every build."""
        leaking = self.leaking
        if leaking and not leaking[0].curve.began.line:
            loops = leaking
        else:  # our repetition of the program would count its loops' growth again
            loops = [loop for loop in self.loops if loop.curve.began.line]
        total = 0.0
        for loop in loops:
            began = loop.curve.began
            length = began.length if began.length and not began.has_inner else UNKNOWN_LENGTH
            # Doubtful growth in a brief loop is warm-up, unless the loop was long enough to show a leak.
            kinds = ("leak", "unsure") if loop in self.measured or loop in leaking else ("leak",)
            total += length * sum(max(t.bytes_per_iteration, 0) for t in loop.trends.values() if t.kind in kinds)
        return total
