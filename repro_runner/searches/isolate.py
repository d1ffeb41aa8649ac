"""Finds a build that shows the bug, and has `repro_runner.isolation` look for the one call that has it."""

from collections.abc import Callable
from dataclasses import replace

from repro_runner.isolation import isolate
from repro_runner.kernels import with_kernels, with_overload
from repro_runner.records.evidence import BuildResult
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

    def publish(finding: Isolated) -> None:
        # A sparse call is dispatched by other keys than the device's.
        if finding.call and not any("sparse" in tensor for tensor in finding.call.inputs):
            _note_the_kernels(session, found, with_overload(finding.call.op, finding.call.overload))
        session.publish(finding)

    def describe(row: BuildResult) -> None:
        session.rows[row.name] = replace(row, kernel=session.rows[row.name].kernel)

    publish(_isolate_on(found, publish, describe))


def _note_the_kernels(session: Session, found: Lineup, op: str) -> None:
    builds = [examination.launcher.build for examination in found.results]
    rows = with_kernels(list(session.rows.values()), builds, session.job.device, op)
    session.rows.update({row.name: row for row in rows})


def _isolate_on(
    found: Lineup, publish: Callable[[Isolated], None], describe: Callable[[BuildResult], None] | None = None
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
