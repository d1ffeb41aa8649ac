"""How every search but a bisection begins: which of the job's builds show the bug, and which are clear."""

from dataclasses import dataclass

from repro_runner.builds import Build
from repro_runner.judge.comparison import build_order
from repro_runner.judge.examiner import Examination
from repro_runner.judge.investigation import AnyExamination, read_by_running
from repro_runner.records.evidence import BuildResult
from repro_runner.searches.assessor import Assessor
from repro_runner.searches.session import Session

STEADY_AFTER = 4  # trials; the fewest that a verdict takes from a build that shows


@dataclass(frozen=True)
class Lineup:
    assessor: Assessor
    results: dict[AnyExamination, BuildResult]
    """Oldest first."""

    @property
    def bad(self) -> AnyExamination | None:
        """The newest build that shows."""
        showing = [examination for examination, row in self.results.items() if row.outcome == "shows"]
        return showing[-1] if showing else None

    @property
    def good(self) -> AnyExamination | None:
        """The clear build nearest to the bad one, a later one if possible."""
        examinations, bad = list(self.results), self.bad
        if bad is None:
            return None
        position = examinations.index(bad)
        nearest_first = examinations[position:] + examinations[:position][::-1]
        clear = [examination for examination in nearest_first if self.results[examination].outcome == "clear"]
        return clear[0] if clear else None

    @property
    def newest_that_ran(self) -> AnyExamination | None:
        ran = [examination for examination, row in self.results.items() if row.outcome != "not_run"]
        return ran[-1] if ran else None


def line_up_builds(session: Session) -> Lineup:
    """Judges each of the job's builds, with as few trials as it takes to find one that shows the bug."""
    provided = session.provider.provide(session.job.builds)
    session.rows.update({row.name: row for row in provided if isinstance(row, BuildResult)})
    examinations: list[AnyExamination] = [
        Examination(session.launcher(build)) for build in provided if isinstance(build, Build)
    ]
    read_by_running(session.context, examinations)
    assessor = Assessor(session.context)
    results = assessor.assess_all(examinations)
    if assessor.reference is None:
        results = assessor.examine(*examinations)  # it may be flaky
    session.rows.update({row.name: row for row in results})
    ordered = sorted(
        zip(examinations, results, strict=True),
        key=lambda pair: build_order(pair[1].name, pair[1].version, pair[1].position),
    )
    found = Lineup(assessor, dict(ordered))
    if found.bad:
        assessor.refer_to(found.bad)
        assessor.peers += filter(None, [found.good])  # a slow build may be slow only beside a fast one
    return found


def establish(session: Session, found: Lineup) -> BuildResult:
    """The bad build's result, after enough trials to know whether the bug comes and goes."""
    assert found.bad
    row = session.rows[found.bad.launcher.build.name] = found.assessor.repeat(found.bad, STEADY_AFTER)
    return row


def is_flaky(row: BuildResult) -> bool:
    """A leak that its short screen missed is slow, not flaky."""
    return row.memory is None and row.shown < row.trials
