"""From a trial's samples to one curve for each run of a loop."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from repro_runner.judge.events import BranchMet, LoopBegan, LoopEnded, LoopReached
from repro_runner.judge.trial import Trial
from repro_runner.probe.journal import SAMPLE
from repro_runner.probe.memory.marking import FEWEST_ITERATIONS
from repro_runner.records.base import COUNTERS, MAX_CURVE_POINTS, Counter
from repro_runner.records.evidence import Curve

Column = NDArray[np.int64]
MAX_LOOPS = 64
JUDGED_POINTS = 4096
JUDGEABLE = 20  # iterations; growth in fewer may be warm-up


@dataclass(frozen=True, eq=False)
class LoopCurve:
    began: LoopBegan
    occurrence: int
    """A loop in a function runs once for each call."""
    exhausted_at: int | None
    """Where the reporter's own loop ended, if we let it."""
    ended: LoopEnded | None
    """None if the process died in this loop."""
    iterations: Column
    counters: dict[Counter, Column]
    lap_starts: list[int]
    """Where each turn of a short outer loop began."""
    branches: list[BranchMet]
    unit: Literal["step", "epoch", "iteration"] = "step"
    """What one iteration is to the reporter."""
    rate_varies_from: int | None = None
    """Where, past its cut, a scheduler would begin to change a learning rate at each step."""

    @property
    def key(self) -> tuple[int, int]:
        return self.began.line, self.occurrence

    @property
    def count(self) -> int:
        return self.ended.iterations if self.ended else int(self.iterations[-1])

    @property
    def stopped_by(self) -> str | None:
        return self.ended.stopped_by if self.ended else None

    @property
    def repeated_from(self) -> int | None:
        return self.exhausted_at if self.exhausted_at and self.exhausted_at < self.count else None

    @property
    def was_cut(self) -> bool:
        """We ended it before the reporter's loop would have ended."""
        is_at_its_end = self.count == self.began.length and self.iterations_per_turn == 1
        is_whole = self.exhausted_at is not None or is_at_its_end
        return self.stopped_by is not None and self.began.line > 0 and not is_whole

    @property
    def is_set_up(self) -> bool:
        return self.ended is not None and self.ended.is_set_up

    @property
    def iterations_per_turn(self) -> float:
        """The batches in an epoch, where batches are the iterations."""
        return max(self.count / self.ended.turns, 1) if self.ended and self.ended.turns else 1

    @property
    def own_length(self) -> float:
        """The iterations that the reporter's loop has when nothing cuts or lengthens it."""
        if self.ended and not self.was_cut:
            return self.exhausted_at or self.count
        return self.began.length * self.iterations_per_turn if self.began.length else math.inf

    def evenly(self, points: int = JUDGED_POINTS, until: int | None = None, start: int = 0) -> NDArray[np.intp]:
        """Positions of evenly spaced samples. The probe samples long loops ever more sparsely."""
        last = min(until or self.count, int(self.iterations[-1]))
        grid = np.linspace(start, last, min(points, max(last - start, 0) + 1))
        return np.unique(np.searchsorted(self.iterations, grid.round()).clip(max=len(self.iterations) - 1))

    def for_the_result(self) -> Curve:
        kept = self.evenly(MAX_CURVE_POINTS)
        return Curve(
            line=self.began.line,
            iterations=self.iterations[kept].tolist(),
            counters={name: values[kept].tolist() for name, values in self.counters.items()},
            repeated_from=self.repeated_from,
        )


def read_curves(trial: Trial) -> list[LoopCurve]:
    whole = len(trial.samples) // SAMPLE.size * SAMPLE.size
    table = np.frombuffer(trial.samples[:whole], "<i8").reshape(-1, 2 + len(COUNTERS))
    ends = {event.number: event for event in trial.all(LoopEnded)}
    reached = {(event.number, event.event): event.iterations for event in trial.all(LoopReached)}
    laps = [event for event in trial.all(LoopReached) if event.event == "lap"]
    curves = []
    seen: dict[int, int] = defaultdict(int)
    for began in trial.all(LoopBegan)[:MAX_LOOPS]:
        rows, ended = table[table[:, 0] == began.number], ends.get(began.number)
        counters = {name: rows[:, at] for at, name in enumerate(COUNTERS, 2) if (rows[:, at] >= 0).all()}
        is_sound = len(rows) and rows[0, 1] == 0 and (np.diff(rows[:, 1]) > 0).all() and counters
        if is_sound and not (ended and ended.is_set_up and ended.iterations < FEWEST_ITERATIONS):
            starts = [lap.iterations for lap in laps if lap.number == began.number][:MAX_LOOPS]
            branches = [branch for branch in trial.all(BranchMet) if branch.loop == began.number]
            end, late = (reached.get((began.number, event)) for event in ("loop_exhausted", "late_schedule"))
            unit, occurrence = began.unit(trial.all(LoopReached)), seen[began.line]
            curves.append(LoopCurve(began, occurrence, end, ended, rows[:, 1], counters, starts, branches, unit, late))
        seen[began.line] += 1
    return curves
