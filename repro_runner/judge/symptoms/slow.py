"""Slowness: the reporter's own comparison if the script prints one, else MPS against the CPU and the other builds."""

from __future__ import annotations

import re
import statistics
from dataclasses import dataclass, replace

from repro_runner.judge.completion import doubt
from repro_runner.judge.counting import Attempt, Cases, CountingExaminer
from repro_runner.judge.events import Timed
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.launching import Launcher
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan
from repro_runner.probe.timing.clocks import ClockWatcher
from repro_runner.records.evidence import Timing

LEAST_RATIO = 2
TIMING_COST = 4  # a slow program and its warm-up get this many time budgets
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "seconds": 1.0}
_NUMBER = re.compile(r"(?<![\w.])(\d{1,12}(?:\.\d+)?(?:e[-+]?\d{1,2})?)(?![\d.]) ?([^\W\d]+\b|%|\u00d7)?")
_NOT_TIMES = {"x", "times", "%", "\u00d7", "mb", "gb", "mib", "gib"}


def printed_timings(text: str) -> list[float]:
    """Numbers with a unit of time, or else all those with decimals."""
    numbers = _NUMBER.findall(text[:100_000].lower())
    with_unit = [float(number) * _UNITS[unit] for number, unit in numbers if unit in _UNITS]
    return with_unit or [float(number) for number, unit in numbers if "." in number and unit not in _NOT_TIMES]


def reported_pairs(timings: list[float]) -> list[tuple[int, int]]:
    """The slowest timing and those like it, each with the nearest one that it is clearly slower than."""
    slowest = max(timings, default=0)
    slow = [at for at, seconds in enumerate(timings) if seconds * LEAST_RATIO > slowest]
    fast = [at for at, seconds in enumerate(timings) if 0 < seconds * LEAST_RATIO <= slowest]
    slow.sort(key=lambda at: -timings[at])
    return [(one, min(fast, key=lambda at: (abs(at - one), -timings[at]))) for one in slow if fast]


def reported_pair(timings: list[float]) -> tuple[int, int] | None:
    return next(iter(reported_pairs(timings)), None)


@dataclass(frozen=True)
class Ratio:
    value: float
    compared: str
    slow_seconds: float


def _seconds(trial: Trial) -> float | None:
    timed = trial.first(Timed)
    return timed.seconds if timed else None


def _typical_seconds(examination: Examination[Attempt]) -> float | None:
    seconds = [value for attempt in examination.evidence if (value := _seconds(attempt[0]))]
    return statistics.median(seconds) if seconds else None


class SlowExaminer(CountingExaminer):
    measures_time = True
    prints_measurements = True
    trials_to_assess = 3  # for a median
    least_showing_trials = 4  # the range of four holds the true median seven times in eight

    @property
    def _pasted(self) -> list[float]:
        return printed_timings(self.claim.output or "")

    @property
    def _pasted_ratio(self) -> float | None:
        pair = reported_pair(self._pasted)
        return self._pasted[pair[0]] / self._pasted[pair[1]] if pair else None

    @property
    def _reported_ratio(self) -> float | None:
        return self._pasted_ratio or self.claim.slowdown

    @property
    def _threshold(self) -> float:
        return max((self._reported_ratio or 0) / 2, LEAST_RATIO)

    def attempt(self, launcher: Launcher, purpose: str) -> Attempt:
        trial = self._time(launcher, purpose)
        if launcher.device == "cpu" or not trial.finished or self._own_ratio(trial):
            return (trial,)
        return trial, self._time(replace(launcher, device="cpu"), f"{purpose}, on the CPU")

    def _time(self, launcher: Launcher, purpose: str) -> Trial:
        """A program that cannot run twice in one process, such as one that registers an op, gets no warm-up."""
        plan, seconds = Plan(seconds=self.limits.seconds), self.limits.seconds * TIMING_COST
        trial = launcher.trial(purpose, plan, seconds=seconds)
        if trial.was_warmed_up and trial.exceptions:
            return launcher.trial(f"{purpose}, with no warm-up", replace(plan, untouched=True), seconds=seconds)
        return trial

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        """Judged on the build's median, since one timing on a busy machine proves nothing."""
        ratio, typical = self._ratio(attempt, examination, examinations), self._typical(examination, examinations)
        if ratio and typical and min(ratio.value, typical) >= self._threshold:
            return None if doubt(attempt[0], examination.launcher.program, attempt[:1]) else TrialOutcome("shows")
        return None

    def without_symptom(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]
    ) -> TrialOutcome:
        finding, typical = (
            super().without_symptom(attempt[:1], examination, examinations, showing),
            self._typical(examination, examinations),
        )
        if finding.outcome != "clear" or (typical is None and self.is_control(examination.launcher)):
            return finding
        if typical is None:
            return TrialOutcome("unsure", "there is no timing to compare this one with")
        slowest = max(self._typical(other, examinations) or 0 for other in examinations)
        # Going from 50 times to 20 is no fix. A clear build is nearer to 1 than to the slow ratio, on a log scale.
        # That ratio has to be a measured one: a figure in the prose may be an exaggeration.
        if typical >= LEAST_RATIO and typical**2 > max(slowest, self._pasted_ratio or 0):
            return TrialOutcome("unsure", "slow, though by less than half of what the report says")
        if (
            showing
            and not self.is_control(examination.launcher)
            and self._slow_side(examination, examinations)
            > max(self._slow_side(other, examinations) for other in examinations) / 2
        ):
            return TrialOutcome("unsure", "the ratio fell, but only because its baseline got slower")
        return finding

    def details(self, examination: Examination[Attempt], examinations: Cases) -> dict[str, object]:
        ratios, seconds = self._ratios(examination, examinations), _typical_seconds(examination)
        if not ratios or not seconds:
            return {}
        values = [ratio.value for ratio in ratios]
        timing = Timing(
            ratio=statistics.median(values),
            interval=(min(values), max(values)),
            seconds=seconds,
            compared=ratios[0].compared,
            reported_ratio=self._reported_ratio,
        )
        return {"timing": timing}

    def _own_ratio(self, trial: Trial) -> Ratio | None:
        """The worst of the reporter's comparisons: mending one of two is no fix."""
        ours, pairs = printed_timings(trial.exit.stdout), reported_pairs(self._pasted)
        if not pairs or len(ours) != len(self._pasted) or not 0 < max(ours) < 1e12:
            return None
        # A timing may be rounded to 0.
        ratio, seconds = max((ours[slow] / max(ours[fast], 1e-6), ours[slow]) for slow, fast in pairs)
        return Ratio(ratio, "the script's own baseline", seconds)

    def _ratio(self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases) -> Ratio | None:
        own, seconds = self._own_ratio(attempt[0]), _seconds(attempt[0])
        if own or seconds is None:
            return own
        baselines = {"the CPU": _seconds(attempt[1]) if attempt[1:] else None}
        alike = [
            other
            for other in examinations
            if (other.launcher.device, other.launcher.program)
            == (examination.launcher.device, examination.launcher.program)
        ]
        times = [typical for other in alike if (typical := _typical_seconds(other))]
        # Builds that are equally fast could be equally slow, so they are a baseline only where they differ.
        if times and max(times) >= self._threshold * min(times):
            baselines["the fastest build"] = min(times)
        ratios = [Ratio(seconds / baseline, name, seconds) for name, baseline in baselines.items() if baseline]
        return max(ratios, key=lambda ratio: ratio.value, default=None)

    def _ratios(self, examination: Examination[Attempt], examinations: Cases) -> list[Ratio]:
        return [ratio for attempt in examination.evidence if (ratio := self._ratio(attempt, examination, examinations))]

    def _typical(self, examination: Examination[Attempt], examinations: Cases) -> float | None:
        ratios = self._ratios(examination, examinations)
        return statistics.median(ratio.value for ratio in ratios) if ratios else None

    def _slow_side(self, examination: Examination[Attempt], examinations: Cases) -> float:
        return statistics.median([ratio.slow_seconds for ratio in self._ratios(examination, examinations)] or [0])


EXAMINER = SlowExaminer
PROBE = ClockWatcher
