"""What repeated runs of one build add up to, in a verdict and in a bisection."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count

from repro_runner.judge.comparison import fisher_p
from repro_runner.judge.examiner import TrialOutcome
from repro_runner.records.base import Outcome

FLUKE_AFTER = 5  # one showing in this many runs is taken for a fluke, until there is a second
FLUKE_PROVEN = 14  # a bug that shows in half of its runs shows only once in this many, one time in a thousand
_WORST_FIRST: tuple[Outcome, ...] = ("shows", "not_run", "other_failure", "unsure", "clear")


@dataclass
class Tally:
    findings: list[TrialOutcome] = field(default_factory=list)
    blind: int = 0
    """How many of them passed in a kind of run in which the bug was never seen. Those are not counted."""

    @property
    def shown(self) -> int:
        return self._count("shows")

    @property
    def trials(self) -> int:
        return len(self.findings) - self._count("not_run") - self.blind

    @property
    def decisive(self) -> int:
        return self.shown + self._count("clear") - self.blind

    @property
    def worst(self) -> TrialOutcome:
        """Gives what a verdict goes by, since one run with the bug is enough to deny "fixed"."""
        return min(self.findings, key=lambda finding: _WORST_FIRST.index(finding.outcome))

    @property
    def prevailing(self) -> Outcome:
        """Gives what a bisection goes by, which has to outlive a fluke.

        A flaky bug often hides and is seldom faked, so `shows` needs no majority.
        """
        failures = [each.outcome for each in self.findings if each.outcome not in ("shows", "clear")]
        if not self.decisive or len(failures) > self.decisive + 1:
            return failures[-1]
        return "shows" if self.shown > (1 if self.decisive >= FLUKE_AFTER else 0) else "clear"

    @property
    def has_unproven_fluke(self) -> bool:
        return self.prevailing == "clear" and self.shown > 0 and self.decisive < FLUKE_PROVEN

    def _count(self, outcome: Outcome) -> int:
        return [finding.outcome for finding in self.findings].count(outcome)


def chance_of_luck(showing: Tally, clear: Tally) -> float:
    """Returns how often two equal builds would split their showings at least this unevenly."""
    return fisher_p(showing.shown, showing.decisive, clear.shown, clear.decisive)


def runs_to_convince(significance: float) -> int:
    """Returns the fewest runs of each build in which `always` and `never` differ at this level."""
    return next(runs for runs in count(1) if fisher_p(runs, runs, 0, runs) < significance)
