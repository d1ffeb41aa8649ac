"""Makes a build's result from what the steps of a verdict have found. No step changes a result."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from repro_runner.judge.examiner import TrialOutcome
from repro_runner.records.base import LeakCause, Outcome, Relief
from repro_runner.records.evidence import (
    BuildResult,
    Conditions,
    Divergence,
    Explanation,
    Failure,
    IsolatedCall,
    Kernel,
    LeakingOp,
    Neighbour,
)

A_RESULT_IS_WRONG = "the reported symptom is gone, but a result is wrong"


@dataclass(frozen=True)
class Objection:
    """Why a build without the symptom is not clear. A check can give one, and has no way to clear a build."""

    outcome: Literal["other_failure", "unsure"]
    reason: str
    failure: Failure | None = None
    divergence: Divergence | None = None


@dataclass(frozen=True)
class CheckedValues:
    """What the proof of values found on a build without the symptom."""

    objection: Objection | None = None
    unchecked_ops: list[str] = field(default_factory=list)
    wrong_ops: list[Divergence] = field(default_factory=list)
    """Those that are no objection, because the baseline has them too or there is no baseline."""


@dataclass(frozen=True)
class Cause:
    """What experiments found behind a leak."""

    leaking_ops: list[LeakingOp] = field(default_factory=list)
    relief: Relief | None = None
    allocated_in: str | None = None
    piling_up: list[str] = field(default_factory=list)

    @property
    def kind(self) -> LeakCause | None:
        if self.leaking_ops:
            return self.leaking_ops[0].cause
        return "queued_work" if self.relief == "synchronize" else None


@dataclass(frozen=True)
class Location:
    """What the search for the faulty calls found on a build that shows."""

    cause: Cause = field(default_factory=Cause)
    conditions: Conditions | None = None
    note: str = ""
    """Why no op is named."""
    ran_out_of_time: bool = False


@dataclass
class TriedNeighbours:
    """What the faulty calls and their variations did on a clear build."""

    objection: Objection | None = None
    first_op: str | None = None
    neighbours: list[Neighbour] = field(default_factory=list)
    note: str = ""
    """Why some were not tried."""


@dataclass(eq=False)
class Conclusion:
    """All that is known of one build. Each step sets its own part, in this order, and `result` puts them together."""

    seen: BuildResult
    """What the trials say of the symptom alone."""
    values: CheckedValues = field(default_factory=CheckedValues)
    further_objection: Objection | None = None
    """From a check that only some callers of the trial loop make."""
    explanation: Explanation | None = None
    """The program's own mistake, without which the symptom goes away."""
    mistake_set_aside: Explanation | None = None
    """Such a mistake, in spite of which the build is clear."""
    location: Location = field(default_factory=Location)
    tried: TriedNeighbours = field(default_factory=TriedNeighbours)
    isolated: IsolatedCall | None = None
    kernel: Kernel | None = None

    @property
    def outcome(self) -> Outcome:
        return self._decision().outcome

    def result(self) -> BuildResult:
        seen, cause, decision = self.seen, self.location.cause, self._decision()
        return replace(
            seen,
            **vars(decision),
            shown=max(seen.shown, 1) if self.explanation else seen.shown,
            unchecked_ops=self.values.unchecked_ops or seen.unchecked_ops,
            other_divergences=self.values.wrong_ops or seen.other_divergences,
            explanation=self.explanation or self.mistake_set_aside,
            leaking_op=cause.leaking_ops[0].op if cause.leaking_ops else None,
            leaking_ops=cause.leaking_ops,
            leak_cause=cause.kind,
            relief=cause.relief,
            allocated_in=cause.allocated_in,
            piling_up=cause.piling_up,
            conditions=self.location.conditions,
            isolated=self.isolated,
            neighbours_of=self.tried.first_op,
            neighbours=self.tried.neighbours,
            isolation_note=self.location.note or self.tried.note,
            isolation_skipped=self.location.ran_out_of_time,
            kernel=self.kernel,
        )

    def _decision(self) -> TrialOutcome:
        """Takes what the trials say, unless an experiment has proved the symptom or a check objects."""
        seen = self.seen
        if self.explanation and seen.outcome != "shows":
            return TrialOutcome("shows", "its own comparison fails", seen.failure, seen.divergence)
        objection = self.values.objection or self.further_objection or self.tried.objection
        if objection is None:
            return TrialOutcome(seen.outcome, seen.reason, seen.failure, seen.divergence)
        if objection.failure or objection.divergence:
            return TrialOutcome(**vars(objection))
        return TrialOutcome(objection.outcome, objection.reason, seen.failure, seen.divergence)


def objection_to_any_wrong_op(conclusion: Conclusion) -> Objection | None:
    """A verdict calls a clear build with a wrong op partly fixed. A search and a script have no such answer."""
    wrong_ops = conclusion.values.wrong_ops
    return Objection("other_failure", A_RESULT_IS_WRONG, divergence=wrong_ops[0]) if wrong_ops else None
