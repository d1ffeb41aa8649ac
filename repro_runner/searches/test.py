"""Writes a regression test and runs it, as a maintainer would, on the bad build and on the good one."""

import re

from repro_runner.builds import Build
from repro_runner.isolation import Bug, bug_in
from repro_runner.isolation.writing.recorded import record_values
from repro_runner.isolation.writing.regression_test import RegressionTest, regression_tests
from repro_runner.isolation.writing.seen import Seen
from repro_runner.judge.investigation import AnyExamination
from repro_runner.judge.launching import START_UP_SECONDS
from repro_runner.records.findings import Drafted, DraftRuns, Isolated
from repro_runner.records.requests import DraftTest
from repro_runner.sandbox import Command, Exit, scratch_folder
from repro_runner.searches.isolate import isolated_for
from repro_runner.searches.lineup import Lineup, establish, line_up_builds
from repro_runner.searches.session import Session

FILE = "test_regression.py"
RUNS = 3  # on each build; the test itself repeats a flaky bug
TEST_COST = 3  # time budgets, as for a checked or a timed trial
_PASSED = re.compile(r"^Ran 1 test in .*\n+OK$", re.M)
_ERROR_LINE = re.compile(r"^(?:[\w.]+(?:Error|Exception)\b|Timeout \(|OK \(skipped).*", re.M)


def run(search: DraftTest, session: Session) -> None:
    """Writes are tried in turn, until one fails on the bad build and passes on the good one."""
    session.publish(Drafted())
    found = line_up_builds(session)
    bad, good = found.bad, found.good
    if bad is None:
        return
    session.publish(Drafted())  # now with the builds' rows
    tried = []
    bug = bug_in(session.job, establish(session, found))
    for test in regression_tests(search, bug, _seen(session, found, bug)):
        finding = _try(session, test, bad.launcher.build, good.launcher.build if good else None)
        if finding.discriminates or (finding.fails_on_bad and not good):
            return
        tried.append(finding)
    session.publish(max(tried, key=lambda each: each.fails_on_bad, default=Drafted()))


def _seen(session: Session, found: Lineup, bug: Bug) -> Seen:
    good = found.good
    isolated = isolated_for(session, found) if bug.is_tested_by_its_call else Isolated()
    recorded = record_values(isolated.call, good.launcher) if isolated.call and good else None
    good_row = found.results[good] if good else None
    return Seen(session.job, bug.shown, good_row, _output(found.bad), _output(good), isolated, recorded)


def _output(examination: AnyExamination | None) -> str:
    """What the program printed in its last counted trial. A wrong result's untouched run comes last in it."""
    attempt = examination.evidence[-1] if examination else None
    if not isinstance(attempt, tuple):
        return ""
    on_the_device = [trial for trial in attempt if trial.device == attempt[0].device]
    return str(on_the_device[-1].exit.stdout)


def _try(session: Session, test: RegressionTest, bad: Build, good: Build | None) -> Drafted:
    runs = {build: DraftRuns(build=build.name) for build in (bad, good) if build}

    def so_far() -> Drafted:
        return Drafted(
            test=test.text,
            op=test.call.op if test.call else None,
            files=test.call.files if test.call else {},
            lacks_value_check=not test.checks_values,
            bad=runs[bad],
            good=runs[good] if good else None,
        )

    session.publish(so_far())
    for build in list(runs) * RUNS:
        runs[build] = _counted(runs[build], _run(session, test, build), test)
        session.publish(so_far())
        as_wanted = runs[build].failed if build is bad else runs[build].passed
        if as_wanted < runs[build].runs:
            break
    return so_far()


def _run(session: Session, test: RegressionTest, build: Build) -> Exit:
    context, limits = session.context, session.job.limits
    session.budget.check()
    session.say(f"{build.name}: running the drafted test")
    seconds = TEST_COST * max(limits.seconds, limits.stall_seconds) + START_UP_SECONDS
    with scratch_folder() as folder:
        (folder / FILE).write_text(test.text, "utf-8")
        argv, environment = [str(build.python), FILE], {"MPLBACKEND": "agg", **dict(build.variables)}
        ended = context.sandbox.run(Command(argv, folder, build.read_paths, environment, seconds, context.memory_limit))
    context.record(f"{build.name}-drafted-test", [f"# replaced by {FILE}"], ended, "")
    return ended


def _counted(runs: DraftRuns, ended: Exit, test: RegressionTest) -> DraftRuns:
    """A failure counts only if it is the bug's, and a pass only if the test ran."""
    has_passed = ended.code == 0 and bool(_PASSED.search(ended.stderr))
    errors = [*_ERROR_LINE.findall(ended.stderr), ended.signal or f"exit status {ended.code}"]
    if ended.stopped_by:
        errors = [f"stopped at its {ended.stopped_by} limit"]
    own = [error for error in errors if re.search(test.failure, error)] if ended.code != 0 else []
    return DraftRuns(
        build=runs.build,
        runs=runs.runs + 1,
        failed=runs.failed + bool(own),
        passed=runs.passed + has_passed,
        message="" if has_passed else (own or errors)[0],
    )
