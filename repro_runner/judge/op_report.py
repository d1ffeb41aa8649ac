"""Runs the op check on a build, and reads what it found."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Sequence

from repro_runner.judge.events import Diverged, OpRan
from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import operator_in
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan
from repro_runner.records.claims import Claim
from repro_runner.records.evidence import Divergence

CHECKING_COST = 3  # checked trials get this many time budgets
DOUBTFUL_REASON = "a result is further off than rounding explains, though not by much"
MOST_SKIPPED_OPS = 3
ABOUT_AS_LARGE = 10  # one fault's error varies this much with random inputs
ORDERS_OF_MAGNITUDE = 100  # rounding does not differ this much between two kernels for one op


def run_checked(launcher: Launcher, purpose: str, plan: Plan, seconds: float) -> Trial:
    """A reference that kills the trial is no failure of the build's, so the trial runs again without that op."""
    skipped: list[str] = []
    while True:
        trial = launcher.trial(purpose, replace(plan, skip_op=tuple(skipped)), seconds=seconds)
        if not trial.reference or trial.finished or not (trial.exit.signal or trial.exit.stopped_by):
            return replace(trial, checks_ops=True)
        if len(skipped) == MOST_SKIPPED_OPS or trial.exit.stopped_by == "time":
            # It counts as out of time, and so as unsure.
            return replace(trial, checks_ops=True, exit=replace(trial.exit, stopped_by="time"))
        skipped.append(trial.reference)


def _bare(name: str | None) -> str:
    return (name or "").rpartition(":")[2].rpartition(".")[2].replace("_", "").lower()


def is_named_in(claim: Claim, op: str, caller: str | None) -> bool:
    """Whether the report speaks of this op. That is a guess from its words, so it may only hold a verdict back."""
    names = [name for name in (_bare(op), _bare(caller)) if name]
    subjects = [_bare(subject) for subject in [*claim.subjects, operator_in(claim.error_message or "")]]
    return any(subject == name or (len(subject) > 3 and subject in name) for subject in subjects for name in names)


def _size(divergence: Divergence) -> float:
    """An error that has no size, such as a NaN or a missing refusal, is the largest."""
    return math.inf if divergence.relative_error is None else divergence.relative_error


@dataclass(frozen=True)
class OpReport:
    trial: Trial

    @cached_property
    def divergences(self) -> list[Divergence]:
        return [event.divergence for event in self.trial.all(Diverged)]

    @property
    def checked(self) -> set[str]:
        return {event.op for event in self.trial.all(OpRan) if event.status == "checked"}

    @property
    def unchecked(self) -> list[OpRan]:
        """An op is among them if any one of its calls could not be checked."""
        return [event for event in self.trial.all(OpRan) if event.status != "checked"]

    @property
    def got_through(self) -> set[str]:
        """The ops that returned, checked or not."""
        return {event.op for event in self.trial.all(OpRan)}

    def wrong(self, others: Sequence[OpReport] = ()) -> list[Divergence]:
        """Errors far outside the allowance, and those just outside it on an op that another build gets far better."""
        return [
            divergence
            for divergence in self.divergences
            if divergence.certain or any(other._is_far_better(divergence) for other in others)
        ]

    def doubtful(self, others: Sequence[OpReport] = ()) -> list[Divergence]:
        """The remaining errors just outside the allowance, unless another build gets that op far worse."""
        wrong_ops = {divergence.op for divergence in self.wrong(others)}
        return [
            divergence
            for divergence in self.divergences
            if divergence.op not in wrong_ops and not any(other._is_far_worse(divergence) for other in others)
        ]

    def shares(self, divergence: Divergence) -> bool:
        """Whether this build has that error too, and about as large."""
        own = [each for each in self.divergences if (each.op, each.kind) == (divergence.op, divergence.kind)]
        own = [each for each in own if each.certain or not divergence.certain]
        return any(_size(divergence) <= ABOUT_AS_LARGE * _size(each) for each in own)

    def _is_far_better(self, divergence: Divergence) -> bool:
        if any(own.op == divergence.op for own in self.divergences):
            return False
        errors = [event.relative_error for event in self.trial.all(OpRan) if event.op == divergence.op]
        worst = max((error for error in errors if error is not None), default=None)
        return worst is not None and 0 < worst * ORDERS_OF_MAGNITUDE <= _size(divergence)

    def _is_far_worse(self, divergence: Divergence) -> bool:
        own = [each for each in self.divergences if each.op == divergence.op and each.certain]
        size = _size(divergence)
        return math.isfinite(size) and any(_size(each) >= ORDERS_OF_MAGNITUDE * size for each in own)
