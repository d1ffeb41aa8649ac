"""A sweep on real trials: every point runs once, and those on either side of a boundary get further trials."""

from dataclasses import replace

from repro_runner.builds import Build
from repro_runner.errors import RunnerError
from repro_runner.judge.examiner import Examination
from repro_runner.judge.investigation import AnyExamination
from repro_runner.program.values import with_values
from repro_runner.records.base import MAX_POINTS
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Point, Swept
from repro_runner.records.requests import Sweep
from repro_runner.searches.assessor import Assessor
from repro_runner.searches.grid import Values, lines_of, name_of, planned_points, whole_number
from repro_runner.searches.lineup import establish, is_flaky, line_up_builds
from repro_runner.searches.session import Session


def run(search: Sweep, session: Session) -> None:
    try:
        planned = planned_points(session.job.program, search.vary)
    except ValueError as error:
        raise RunnerError(str(error)) from error
    session.publish(Swept(planned=len(planned)))
    found = line_up_builds(session)
    if (chosen := found.bad or found.newest_that_ran) is None:
        return
    is_steady = found.bad is None or not is_flaky(establish(session, found))
    points = _Points(session, chosen.launcher.build, found.bad, len(planned))
    for values in planned:
        points.run(values, thoroughly=not is_steady)
    while True:
        if not search.vary and (values_between := points.between_an_edge()):
            points.run(values_between, thoroughly=not is_steady)
        elif unconfirmed := points.unconfirmed_at_an_edge():
            points.run(unconfirmed, thoroughly=True)
        else:
            return


class _Points:
    def __init__(self, session: Session, build: Build, reference: AnyExamination | None, planned: int) -> None:
        self._session, self._build, self._planned = session, build, planned
        job = session.job
        # The values that the report expects are those of its own sizes.
        self._assessor = Assessor(session.context, job.model_copy(update={"claim": replace(job.claim, expected=[])}))
        if reference:
            self._assessor.refer_to(reference)
        self._examinations: dict[str, AnyExamination] = {}
        self._points: dict[str, Point] = {}
        self._confirmed: set[str] = set()

    def run(self, values: Values, thoroughly: bool) -> None:
        name, session = name_of(values), self._session
        if name not in self._examinations:
            self._examinations[name] = Examination(
                session.launcher(self._build, with_values(session.job.program, values), name)
            )
        examination = self._examinations[name]
        result = self._assessor.examine(examination)[0] if thoroughly else self._assessor.assess_briefly(examination)
        self._confirmed |= {name} if thoroughly else set()
        self._points[name] = Point(values=values, result=_without_bulk(result))
        planned = max(self._planned, len(self._points))
        session.publish(Swept(build=self._build.name, points=list(self._points.values()), planned=planned))
        session.say(f"{name}: {result.outcome.replace('_', ' ')}; {len(self._points)} of {planned} points")

    def between_an_edge(self) -> Values | None:
        """The sizes that we picked are far apart, so the gap at a boundary is halved until it is closed."""
        for line in lines_of(list(self._points.values())) if len(self._points) < MAX_POINTS else []:
            for edge in line.edges:
                low, high = (whole_number(point.values[line.variable]) for point in edge)
                if low is not None and high is not None and (middle := str((low + high) // 2)) not in line.values:
                    return {line.variable: middle}
        return None

    def unconfirmed_at_an_edge(self) -> Values | None:
        at_edges = (point for line in lines_of(list(self._points.values())) for edge in line.edges for point in edge)
        return next((point.values for point in at_edges if name_of(point.values) not in self._confirmed), None)


def _without_bulk(result: BuildResult) -> BuildResult:
    """Hundreds of curves would pass the limit on a Result's size."""
    return replace(result, memory=result.memory and replace(result.memory, curve=None))
