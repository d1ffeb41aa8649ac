"""One leak trial: how hard it tried, and what its loops did."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from repro_runner.judge.completion import is_out_of_memory
from repro_runner.judge.launching import Launcher
from repro_runner.judge.symptoms.leak.curves import read_curves
from repro_runner.judge.symptoms.leak.growth import LoopGrowth
from repro_runner.judge.trial import Trial

_NOTHING_ALLOCATED = re.compile(r"MPS allocated: 0 bytes, other allocations: (0|[\d.]+ (bytes|Ki?B))")
LOOP_BUDGETS = 5  # a trial may hold several loops, each with its own time budget
SETTLE_SECONDS = 6  # how long Metal was seen to take to give memory back


@dataclass(frozen=True)
class Effort:
    iterations: int
    seconds: float
    to_end: bool = False
    repeat_program: bool = False

    def run(self, launcher: Launcher, purpose: str, settle_seconds: float) -> Observation:
        flags: list[object] = ["--iterations", self.iterations, "--seconds", self.seconds]
        flags += ["--settle-seconds", settle_seconds, "--memory-bytes", launcher.context.ceiling]
        flags += ["--to-end"] * self.to_end + ["--repeat-program"] * self.repeat_program
        length = "to the end of the loop" if self.to_end else f"{self.iterations:,} iterations"
        trial = launcher.trial(
            f"{purpose}, {length} or {self.seconds:g} s", *flags, seconds=self.seconds * LOOP_BUDGETS
        )
        return Observation(self, trial)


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
        return sorted(leaking, key=lambda loop: (not loop.curve.began.line, -loop.trend.bytes_per_iteration))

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

    def is_worth_finishing(self, seconds: float) -> bool:
        """Whether a loop that we cut may do something else later on, or would end within this time anyway."""
        for curve in (loop.curve for loop in self.loops if loop.curve.was_cut and loop.curve.ended):
            assert curve.ended
            is_quick = (
                curve.began.length is not None and curve.ended.seconds * curve.began.length < seconds * curve.count
            )
            if curve.began.varies or curve.began.has_inner or is_quick:
                return True
        return False
