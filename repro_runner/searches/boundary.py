"""Find the two builds between which a bug was fixed or came in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from repro_runner.judge.comparison import SIGNIFICANT
from repro_runner.judge.examiner import TrialOutcome
from repro_runner.judge.tally import Tally
from repro_runner.records.base import Outcome
from repro_runner.searches.bisection import WORKING, Bisection
from repro_runner.searches.history import SearchHistory

Change = Literal["fixed", "regressed", "none"]


@dataclass(frozen=True)
class Boundary:
    change: Change
    before: str | None
    after: str | None
    releases: tuple[str, str] | None
    """The two releases that differ, once that is confirmed."""
    confirmed: bool
    """Retests bore this out. A `none` that is not confirmed means that too few builds worked to tell."""
    finished: bool
    """No further run would help."""
    tried: dict[str, Outcome]
    """Each distinct build that ran, in version order."""
    unresolved: list[str]
    """The builds between `before` and `after` that are broken or untried. With any, the answer is a range."""


def find_boundary(
    versions: Iterable[str],
    outcome_of: Callable[[str], Outcome],
    *,
    reported: str | None = None,
    significance: float = SIGNIFICANT,
) -> Iterator[Boundary]:
    """Yield the best answer so far, at the start and after each run. Stop reading at any point to end the search.

    `outcome_of` runs a build, independently of its earlier runs.
    A boundary is confirmed when Fisher's p between its two builds is under `significance`. At 0.01, one build has
    to show the bug in 4 runs and the other be clear in 5. At 0.2, which suits runs that rest on several trials each,
    two runs of each build are enough.
    `reported` is a version said to show the bug, and is tried when both ends are clear.
    """
    if not 0 < significance < 1:
        raise ValueError(f"significance must be between 0 and 1, not {significance}")
    history = SearchHistory(versions)
    tallies: dict[int, Tally] = {}
    while True:
        bisection = Bisection(history, tallies, reported, significance)
        yield _boundary(history, tallies, bisection)
        build = bisection.next_build
        if build is None:
            return
        outcome = outcome_of(history.names[build])
        tallies.setdefault(build, Tally()).findings.append(TrialOutcome(outcome))


def _boundary(history: SearchHistory, tallies: dict[int, Tally], bisection: Bisection) -> Boundary:
    names, finished = history.names, bisection.next_build is None
    tried = {names[build]: tallies[build].prevailing for build in sorted(tallies)}
    if bisection.range is None:
        return Boundary("none", None, None, None, bisection.confirmed, finished, tried, [])
    before, after = bisection.range
    on_main = history.is_nightly(before) and history.is_nightly(after)
    between = [names[build] for build in range(before + 1, after) if history.is_nightly(build) or not on_main]
    return Boundary(
        change="fixed" if bisection.is_fix else "regressed",
        before=names[before],
        after=names[after],
        releases=(names[bisection.releases[0]], names[bisection.releases[1]]) if bisection.releases else None,
        confirmed=bisection.confirmed,
        finished=finished,
        tried=tried,
        unresolved=[name for name in between if tried.get(name) not in WORKING],
    )
