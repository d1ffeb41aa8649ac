"""Made-up histories of torch: main changes on one day, and releases branch off it."""

import random
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise

from packaging.version import Version


def nightly(minor, day):
    return f"2.{minor}.0.dev{date(2024, 1, 1) + timedelta(days=day):%Y%m%d}"


@dataclass
class MadeHistory:
    random: random.Random
    change: str
    changed: dict[str, bool]
    """In version order: whether each build has the change."""
    broken: dict[str, str] = field(default_factory=dict)
    misses: dict[str, float] = field(default_factory=dict)
    false_alarms: float = 0

    def has_bug(self, version):
        return self.changed[version] == (self.change == "regressed")

    def run(self, version):
        if version in self.broken:
            return self.broken[version]
        chance = 1 - self.misses.get(version, 0) if self.has_bug(version) else self.false_alarms
        return "shows" if self.random.random() < chance else "clear"

    def is_right(self, found):
        if found.change == "none":
            working = [changed for version, changed in self.changed.items() if version not in self.broken]
            return not working or working[0] == working[-1]
        return found.change == self.change and not self.changed[found.before] and self.changed[found.after]

    def is_narrowest(self, found):
        if found.change == "none":
            return self.is_right(found)
        working = [version for version in self.changed if version not in self.broken]
        on_main = [version for version in working if "dev" in version]
        neighbours = {*pairwise(working), *pairwise(on_main)}
        return self.is_right(found) and (found.before, found.after) in neighbours


def clean_history(seed, *, branches=False):
    """With `branches`, a release is cut some days before its nightlies end, and may take the change as a backport."""
    rng = random.Random(seed)
    series, days = rng.randint(2, 14), rng.randint(3, 60)
    first_kept = rng.choice([0, rng.randrange(series * days), max(0, series * days - 60), series * days])
    lands = rng.randrange(days, (series - 1) * days + 1) if rng.random() < 0.5 else rng.randrange(days, series * days)
    changed = {}
    for minor in range(series):
        last = (minor + 1) * days - 1
        changed |= {nightly(minor, day): day >= lands for day in range(max(minor * days, first_kept), last + 1)}
        if minor < series - 1 or first_kept == series * days:
            cut = last - (rng.randint(0, days // 4) if branches else 0)
            backported_to = rng.randint(0, 3) if branches and minor and cut < lands <= last + days // 2 else 9
            changed |= {
                f"2.{minor}.{patch}": cut >= lands or patch >= backported_to for patch in range(rng.randint(1, 3))
            }
    ordered = {version: changed[version] for version in sorted(changed, key=Version)}
    return MadeHistory(rng, rng.choice(["fixed", "regressed"]), ordered)


def messy_history(seed):
    """A tenth of the builds are broken, as are up to two spans. Some builds, or all, miss the bug in many runs."""
    history = clean_history(seed, branches=True)
    rng, versions = history.random, list(history.changed)
    broken = [version for version in versions if rng.random() < 0.1]
    boundary = sum(not changed for changed in history.changed.values())
    for _ in range(rng.randint(0, 2)):
        start = rng.choice([rng.randrange(len(versions)), max(0, boundary - rng.randint(0, 6))])
        broken += versions[start : start + rng.randint(2, 8)]
    history.broken = {version: rng.choice(["other_failure", "not_run", "unsure"]) for version in broken}
    flaky = rng.choice([0.1, 0.3, 1])
    history.misses = {version: rng.uniform(0.1, 0.4) for version in versions if rng.random() < flaky}
    history.false_alarms = rng.choice([0, 0.01])
    return history
