"""Writes what the op check finds into the journal, without saying anything twice."""

from __future__ import annotations

from dataclasses import asdict

from repro_runner.probe.failures import line_in_program
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.outcomes import OpMistake, OpOutcome

MOST_DIVERGING_OPS = 20
NOISE_STEP = 0.5  # how exactly the journal tells the nearest that an op came to its allowance


class OpLog:
    """`lists_checked_ops` is off for a person, who wants to read only of what is wrong or unchecked."""

    def __init__(self, journal: Journal, lists_checked_ops: bool) -> None:
        self._journal, self._lists_checked_ops = journal, lists_checked_ops
        self._noted_errors: dict[tuple[str, str, str | None], float | None] = {}
        self._noted_times_noise: dict[str, float] = {}
        self._is_certain: dict[str, bool] = {}

    def is_known_wrong(self, op: str) -> bool:
        return self._is_certain.get(op, False)

    def note(self, op: str, caller: str | None, outcome: OpOutcome, inputs: list[str]) -> None:
        if outcome.mistake:
            self._note_mistake(op, caller, outcome.mistake, inputs)
        key, error = (outcome.status, op, caller), outcome.relative_error
        is_nearer_the_limit = (outcome.times_noise or 0) > self._noted_times_noise.get(op, 0) + NOISE_STEP
        if key in self._noted_errors:
            noted = self._noted_errors[key]
            has_doubled = error is not None and (noted is None or (error >= 2 * noted and error > 0))
            if not has_doubled and not is_nearer_the_limit:
                return
            error = error if has_doubled else noted
        self._noted_errors[key] = error
        self._noted_times_noise[op] = max(self._noted_times_noise.get(op, 0), outcome.times_noise or 0)
        if outcome.status != "checked" or self._lists_checked_ops:
            facts = {"status": outcome.status, "op": op, "caller": caller, "reason": outcome.reason}
            self._journal.note("op", **facts, relative_error=error, times_noise=outcome.times_noise)

    def _note_mistake(self, op: str, caller: str | None, mistake: OpMistake, inputs: list[str]) -> None:
        """An op's first mistake, and its first certain one. Uncertain ones never use up the room of certain ones."""
        if op in self._is_certain and (self._is_certain[op] or not mistake.certain):
            return
        if list(self._is_certain.values()).count(mistake.certain) >= MOST_DIVERGING_OPS:
            return
        self._is_certain[op] = mistake.certain
        place = {"op": op, "caller": caller, "line": line_in_program(), "inputs": inputs[:16]}
        self._journal.note("divergence", **place, **asdict(mistake))
