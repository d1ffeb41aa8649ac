"""How often a bisection is right, and how many builds it takes, on made-up histories."""

import math
import sys

from repro_runner.searches.boundary import Boundary, find_boundary
from tests.searches.histories import MadeHistory, clean_history, messy_history

SEEDS = range(500)
SPARE_BUILDS = 4  # over a plain binary search: both ends, and the step from releases to nightlies


def answer(history: MadeHistory, significance: float = 0.01) -> Boundary:
    return list(find_boundary(history.changed, history.run, significance=significance))[-1]


def over_the_bound(branches: bool) -> int:
    histories = [clean_history(seed, branches=branches) for seed in SEEDS]
    return sum(len(answer(one, 0.2).tried) > math.ceil(math.log2(len(one.changed))) + SPARE_BUILDS for one in histories)


def main() -> int:
    answers = [(history, answer(history)) for history in map(messy_history, SEEDS)]
    wrong = sum(not history.is_right(found) for history, found in answers)
    narrowest = sum(history.is_narrowest(found) for history, found in answers)
    linear, branched = over_the_bound(branches=False), over_the_bound(branches=True)
    print(f"of {len(SEEDS)} flaky and broken histories: {wrong} wrong, {narrowest} narrowest")
    print(f"clean histories over ceil(log2 n) + {SPARE_BUILDS} builds: {linear} linear, {branched} with branch cuts")
    return int(wrong >= 0.01 * len(SEEDS) or narrowest < 0.9 * len(SEEDS) or linear > 0)


if __name__ == "__main__":
    sys.exit(main())
