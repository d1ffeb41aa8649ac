"""Which build a bisection needs next.

The reasoning starts afresh after every run, and goes as far as the runs so far allow. So a retest that overturns
an earlier outcome needs no undoing, and there is a best range at every moment.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from repro_runner.judge.tally import Tally, chance_of_luck, runs_to_convince
from repro_runner.records.base import Outcome
from repro_runner.searches.history import SearchHistory

Pair = tuple[int, int]

WORKING: tuple[Outcome, ...] = ("shows", "clear")
MAX_RUNS = 24  # of one build: enough to confirm a bug that shows in a third of its runs
MAX_BROKEN = 12  # with this many broken builds in a range, those between them are taken to be broken too


class _Needed(Exception):
    def __init__(self, build: int) -> None:
        self.build = build


class Bisection:
    def __init__(self, history: SearchHistory, tallies: Mapping[int, Tally], reported: str | None, significance: float):
        self._history, self._tallies, self._reported, self._significance = history, tallies, reported, significance
        self.is_fix = False
        self.range: Pair | None = None
        self.releases: Pair | None = None
        self.confirmed = False
        self.next_build: int | None = None
        try:
            self._search()
        except _Needed as needed:
            self.next_build = needed.build

    def _search(self) -> None:
        if (ends := self._differing_ends()) is None:
            return
        self.is_fix = self._outcome(ends[0]) == "shows"
        releases = [build for build in self._history.releases if ends[0] < build < ends[1]]
        # Each release is weighed by the nightlies around it, so that both stages together are one binary search.
        line = [ends[0], *releases, ends[1]]
        coarse = self._narrow(line, places=line)
        if not self._confirm(coarse):
            self.range = ends
            return
        if not any(map(self._history.is_nightly, coarse)):
            self.releases = coarse
        self._look_among_nightlies(*coarse)
        if not self._confirm(self.range or coarse):
            self.range = coarse
        self.confirmed = True

    def _differing_ends(self) -> Pair | None:
        builds = self._history.builds
        newest, oldest = self._outermost_working(builds[::-1]), self._outermost_working(builds)
        if newest is None or oldest is None:
            return None
        if self._outcome(oldest) != self._outcome(newest):
            return oldest, newest
        suspects = []
        if self._outcome(newest) == "clear" and self._reported:
            suspects = [build for build in self._history.nearest(self._reported) if oldest < build < newest]
        if (showing := next((build for build in suspects if self._outcome(build) == "shows"), None)) is not None:
            return showing, newest  # it came and went
        for build in (*suspects, newest, oldest):
            self._repeat(build)
        self.confirmed = oldest != newest
        return None

    def _outermost_working(self, inwards: Sequence[int]) -> int | None:
        found = self._gallop(inwards, WORKING)
        # The strides may have passed over working builds.
        passed = inwards if found is None else inwards[: found + 1]
        tried = [index for index, build in enumerate(passed) if build in self._tallies]
        if (index := _next_index(tried, range(len(passed)))) is not None:
            raise _Needed(passed[index])
        return None if found is None else inwards[found]

    def _gallop(self, line: Sequence[int], wanted: tuple[Outcome, ...]) -> int | None:
        """The index of the first build known to be as wanted, from trying the 1st, 2nd, 4th, 8th... and the last."""
        strides = {2**power - 1 for power in range(len(line).bit_length())} | {len(line) - 1}
        known = (index for index, build in enumerate(line) if index in strides or build in self._tallies)
        return next((index for index in known if self._outcome(line[index]) in wanted), None)

    def _look_among_nightlies(self, before: int, after: int) -> None:
        history = self._history
        low, high = self._narrow([before, *history.nightlies_between(before, after), after])
        # A release is no point on main. While one bounds the range, look beyond it for a nightly to take its place.
        if not history.is_nightly(high):
            later = [build for build in history.nightlies_past(high) if build > low]
            if (found := self._gallop(later, (self._outcome(high),))) is not None:
                low, high = self._narrow([low, *later[: found + 1]])
        if not history.is_nightly(low):
            earlier = history.nightlies_leading_to(low)
            if (found := self._gallop(earlier, (self._outcome(low),))) is not None:
                self._narrow([*earlier[found::-1], high])

    def _narrow(self, line: Sequence[int], places: Sequence[int] | None = None) -> Pair:
        """Close the range in on two builds that differ as the line's ends do. `places` spaces the builds out."""
        seen = {index: self._tallies[build].prevailing for index, build in enumerate(line) if build in self._tallies}
        # The range hangs on the showing side, as a flaky build that seemed clear may lie anywhere in it.
        showing = [index for index, outcome in seen.items() if outcome == "shows"]
        clear = [index for index, outcome in seen.items() if outcome == "clear"]
        if self.is_fix:
            low = max(showing)
            high = min(index for index in clear if index > low)
        else:
            high = min(showing)
            low = max(index for index in clear if index < high)
        if self._is_closer(line[low], line[high]):
            self.range = line[low], line[high]
        index = _next_index([index for index in seen if low <= index <= high], places or range(len(line)))
        if index is not None:
            raise _Needed(line[index])
        return line[low], line[high]

    def _is_closer(self, low: int, high: int) -> bool:
        on_main = self._history.is_nightly(low) and self._history.is_nightly(high)
        return self.range is None or on_main or self.range[0] <= low < high <= self.range[1]

    def _confirm(self, pair: Pair) -> bool:
        showing, clear = pair if self.is_fix else pair[::-1]
        if self._tallies[clear].has_unproven_fluke:
            self._run_again(clear)
        if chance_of_luck(self._tallies[showing], self._tallies[clear]) < self._significance:
            return True
        self._run_again(min(clear, showing, key=lambda build: len(self._tallies[build].findings)))
        return False

    def _repeat(self, build: int) -> None:
        """Before saying that nothing changed, give a flaky build the runs to show its other side."""
        tally = self._tallies[build]
        enough = 2 if tally.prevailing == "shows" else 1 + runs_to_convince(self._significance)
        count = tally.shown if tally.prevailing == "shows" else tally.decisive
        if tally.prevailing in WORKING and (count < enough or tally.has_unproven_fluke):
            self._run_again(build)

    def _run_again(self, build: int) -> None:
        if len(self._tallies[build].findings) < MAX_RUNS:
            raise _Needed(build)

    def _outcome(self, build: int) -> Outcome:
        if build not in self._tallies:
            raise _Needed(build)
        return self._tallies[build].prevailing


def _next_index(tried: list[int], places: Sequence[int]) -> int | None:
    """The middle of the widest untried gap. All of `tried` between the first and the last are broken."""
    gaps = [(low, high) for low, high in pairwise(tried) if high - low > 1]
    # Builds break in spans, so a gap between two broken ones comes last.
    outer = [(low, high) for low, high in gaps if low == tried[0] or high == tried[-1]]
    if not outer and (not gaps or len(tried) - 2 >= MAX_BROKEN):
        return None
    low, high = max(outer or gaps, key=lambda gap: places[gap[1]] - places[gap[0]])
    return min(range(low + 1, high), key=lambda index: abs(2 * places[index] - places[low] - places[high]))
