"""What repeated runs of one build add up to."""

from dataclasses import dataclass, field
from itertools import count

from repro_runner.judge.comparison import fisher_p
from repro_runner.records.base import Outcome

FLUKE_AFTER = 5  # one showing in this many runs is taken for a fluke, until there is a second
FLUKE_PROVEN = 14  # a bug that shows in half of its runs shows only once in this many, one time in a thousand


@dataclass
class SearchTally:
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def shown(self) -> int:
        return self.outcomes.count("shows")

    @property
    def decisive(self) -> int:
        return self.shown + self.outcomes.count("clear")

    @property
    def has_unproven_fluke(self) -> bool:
        return self.outcome == "clear" and self.shown > 0 and self.decisive < FLUKE_PROVEN

    @property
    def outcome(self) -> Outcome:
        """A flaky bug often hides and is seldom faked, so `shows` needs no majority."""
        failures = [outcome for outcome in self.outcomes if outcome not in ("shows", "clear")]
        if not self.decisive or len(failures) > self.decisive + 1:
            return failures[-1]
        return "shows" if self.shown > (1 if self.decisive >= FLUKE_AFTER else 0) else "clear"


def chance_of_luck(showing: SearchTally, clear: SearchTally) -> float:
    """How often two equal builds would split their showings at least this unevenly."""
    return fisher_p(showing.shown, showing.decisive, clear.shown, clear.decisive)


def runs_to_convince(significance: float) -> int:
    """The fewest runs of each build in which `always` and `never` differ at this level."""
    return next(runs for runs in count(1) if fisher_p(runs, runs, 0, runs) < significance)
