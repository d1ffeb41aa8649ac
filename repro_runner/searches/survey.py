"""How a sweep, a reduction and a drafted test begin: which of the job's builds show the bug, and which are clear."""

from dataclasses import dataclass

from repro_runner.builds import Build
from repro_runner.comparison import build_order
from repro_runner.contract import BuildResult
from repro_runner.searches.assessor import AnyCase, Assessor
from repro_runner.searches.session import Session
from repro_runner.symptoms import Case

STEADY_AFTER = 4  # trials; the fewest that a verdict takes from a build that shows


@dataclass(frozen=True)
class Survey:
    assessor: Assessor
    results: dict[AnyCase, BuildResult]
    """Oldest first."""

    @property
    def bad(self) -> AnyCase | None:
        """The newest build that shows."""
        return next((case for case, row in reversed(self.results.items()) if row.outcome == "shows"), None)

    @property
    def good(self) -> AnyCase | None:
        """The clear build nearest to the bad one, a later one if possible."""
        cases, bad = list(self.results), self.bad
        nearest_first = cases[cases.index(bad) :] + cases[cases.index(bad) :: -1] if bad else []
        return next((case for case in nearest_first if self.results[case].outcome == "clear"), None)

    @property
    def newest_that_ran(self) -> AnyCase | None:
        return next((case for case, row in reversed(self.results.items()) if row.outcome != "not_run"), None)


def survey(session: Session) -> Survey:
    provided = session.supply.provide(session.job.builds)
    session.rows.update({row.name: row for row in provided if isinstance(row, BuildResult)})
    cases: list[AnyCase] = [Case(session.bench(build)) for build in provided if isinstance(build, Build)]
    assessor = Assessor(session.job)
    results = assessor.look_at_all(cases)
    if assessor.reference is None:
        results = assessor.examine(*cases)  # it may be flaky
    session.rows.update({row.name: row for row in results})
    ordered = sorted(zip(cases, results, strict=True), key=lambda pair: build_order(pair[1].name, pair[1].version))
    found = Survey(assessor, dict(ordered))
    if found.bad:
        assessor.refer_to(found.bad)
        assessor.peers += filter(None, [found.good])  # a slow build may be slow only beside a fast one
    return found


def establish(session: Session, found: Survey) -> BuildResult:
    """The bad build's result, after enough trials to know whether the bug comes and goes."""
    assert found.bad
    row = session.rows[found.bad.bench.build.name] = found.assessor.repeat(found.bad, STEADY_AFTER)
    return row


def is_flaky(row: BuildResult) -> bool:
    """A leak that its short screen missed is slow, not flaky."""
    return row.memory is None and row.shown < row.trials
