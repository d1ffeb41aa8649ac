"""Finds a build that shows the bug, and has `repro_runner.isolation` look for the one call that has it."""

from collections.abc import Callable

from repro_runner.isolation import isolate
from repro_runner.judge.conclusion import Cause, Conclusion, Location
from repro_runner.kernels import kernel_of, with_overload
from repro_runner.records.findings import Isolated
from repro_runner.records.requests import Isolate
from repro_runner.searches.lineup import Lineup, line_up_builds
from repro_runner.searches.session import Session

ISOLATING_SHARE = 0.5  # of what is left of the budget of a search that only builds on the call


def run(search: Isolate, session: Session) -> None:
    session.publish(Isolated())
    found = line_up_builds(session)
    if found.bad is None:
        return
    session.publish(Isolated(build=found.bad.launcher.build.name))
    conclusions = {examination.launcher.build: Conclusion(row) for examination, row in found.results.items()}
    showing = conclusions[found.bad.launcher.build]

    def publish(finding: Isolated) -> None:
        # A sparse call is dispatched by other keys than the device's.
        if finding.call and not any("sparse" in tensor for tensor in finding.call.inputs):
            op = with_overload(finding.call.op, finding.call.overload)
            for build, conclusion in conclusions.items():
                conclusion.kernel = kernel_of(build, op, session.job.device)
        session.rows.update({build.name: conclusion.result() for build, conclusion in conclusions.items()})
        session.publish(finding)

    def describe(cause: Cause) -> None:
        showing.location = Location(cause)

    publish(_isolate_on(found, publish, describe))


def _isolate_on(
    found: Lineup, publish: Callable[[Isolated], None], describe: Callable[[Cause], None] | None = None
) -> Isolated:
    """On the lineup's bad build, with its good one as the control."""
    assert found.bad
    clear = found.good.launcher if found.good else None
    return isolate(found.bad.launcher, found.results[found.bad], clear, publish, describe)


class _Proved(Exception):
    """Ends an isolation before it varies the call's conditions."""

    def __init__(self, finding: Isolated) -> None:
        self.finding = finding


def isolated_for(session: Session, found: Lineup) -> Isolated:
    """For the searches that build on the call, and need none of its conditions. It is empty if time runs out."""

    def stop(finding: Isolated) -> None:
        raise _Proved(finding)

    try:
        with session.budget.limited_to(ISOLATING_SHARE):
            return _isolate_on(found, stop)
    except _Proved as proved:
        return proved.finding
    return Isolated()
