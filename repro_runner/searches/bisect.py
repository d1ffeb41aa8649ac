"""A bisection on real trials."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from packaging.version import InvalidVersion, Version

from repro_runner.builds import Build
from repro_runner.errors import BuildUnavailable, RunnerError
from repro_runner.judge.comparison import SIGNIFICANT, build_order
from repro_runner.judge.examiner import Examination, TrialOutcome
from repro_runner.judge.investigation import AnyExamination, read_by_running
from repro_runner.judge.tally import Tally
from repro_runner.probe.plan import Plan
from repro_runner.records.base import Outcome
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Bisected
from repro_runner.records.requests import Bisect, BuildRequest
from repro_runner.searches.assessor import Assessor
from repro_runner.searches.boundary import Boundary, find_boundary
from repro_runner.searches.session import Session

# One run of a leak or a timing is a whole curve or several trials, so two runs on each build are enough to confirm it.
SIGNIFICANT_FOR_LONG_RUNS = 0.2


def run(search: Bisect, session: Session) -> None:
    session.publish(Bisected())
    history, left_out = (_given(session), "") if search.among_given else _available(session)
    runs = _Runs(session, history)
    significance = SIGNIFICANT_FOR_LONG_RUNS if runs.assessor.examiner.trials_to_assess > 1 else SIGNIFICANT
    runs.start_with_the_ends()
    # Runs are judged beside one that shows. When the first such turns up, the earlier ones are read again.
    is_settled = False
    while not is_settled:
        reference, said = runs.assessor.reference, None
        for found in find_boundary(
            history, runs.reader(), reported=_public(search.reported), significance=significance
        ):
            finding = _finding(found, history, left_out)
            session.publish(finding)
            if finding.before and said != (finding.before, finding.after):
                said = finding.before, finding.after
                session.say(f"{finding.change} between {finding.before} and {finding.after}, so far")
            if runs.assessor.reference is not reference:
                break
        else:
            is_settled = True


History = dict[str, BuildRequest | Build]
"""By a version that puts each build in its place."""


def _public(version: str | None) -> str | None:
    try:
        return Version(version or "").public
    except InvalidVersion:
        return None


def _available(session: Session) -> tuple[History, str]:
    store, versions, problems = session.provider.store, [], []
    for listing in (store.releases, store.nightlies):
        try:
            versions += listing()
        except BuildUnavailable as error:
            problems.append(str(error))
    if len(versions) < 2:
        raise RunnerError(problems[0] if problems else f"a bisection needs two builds, and {len(versions)} can be had")
    return {version: BuildRequest(name=version, version=version) for version in versions}, "; ".join(problems)


def _given(session: Session) -> History:
    """Builds of one version, such as two checkouts, stay in the order in which they were given."""
    history: History = {}
    for number, request in enumerate(session.job.builds):
        if request.position is not None:  # a CI wheel, which is downloaded only if it is tried
            _, place = build_order(request.name, None, request.position)
            history[f"{place}+{number}"] = request
            continue
        is_exact = not request.python and not request.nearest and _public(request.version)
        build = request if is_exact else session.provider.provide([request])[0]
        if isinstance(build, BuildResult):
            session.rows[build.name] = build
            continue
        version = _public(build.version)
        if version is None and isinstance(build, Build):
            version = _own_version(session, build)
        if version:
            history[f"{version}+{number}"] = build
        else:
            session.rows[build.name] = BuildResult(name=build.name, outcome="not_run", reason="it names no version")
    return history


def _own_version(session: Session, build: Build) -> str | None:
    torch = (
        session.launcher(build, "pass\n").run("reading its version", Plan(), seconds=session.job.limits.seconds).torch
    )
    return _public(torch.version if torch else build.name)


def _finding(found: Boundary, history: History, left_out: str) -> Bisected:
    return Bisected(
        change=found.change,
        before=found.before and history[found.before].name,
        after=found.after and history[found.after].name,
        releases=found.releases and (history[found.releases[0]].name, history[found.releases[1]].name),
        confirmed=found.confirmed,
        unresolved=len(found.unresolved),
        left_out=left_out,
    )


class _Runs:
    """Every run so far. Each is an examination of its own, so that a retest is independent of the runs before it."""

    def __init__(self, session: Session, history: History) -> None:
        self._session, self._history = session, history
        self._builds: dict[str, Build | BuildResult] = {}
        self._examinations: defaultdict[str, list[AnyExamination]] = defaultdict(list)
        self._results: defaultdict[str, dict[int, BuildResult]] = defaultdict(dict)
        self.assessor = Assessor(session.context)

    def start_with_the_ends(self) -> None:
        """Side by side: a clear build alone has to run a leak's loop to its end, and a timing has no baseline."""
        ordered = sorted(self._history, key=Version)
        examinations = {version: self._examination(version, 0) for version in ordered[:1] + ordered[-1:]}
        ends = {
            version: examination
            for version, examination in examinations.items()
            if isinstance(examination, Examination)
        }
        read_by_running(self._session.context, list(ends.values()))
        self.assessor = Assessor(self._session.context)  # the job may have another symptom now
        for version, result in zip(ends, self.assessor.assess_all(list(ends.values())), strict=True):
            self._note(version, 0, result)
        self.assessor.peers += ends.values()

    def reader(self) -> Callable[[str], Outcome]:
        """Gives a build's runs in turn, and runs it again when they are used up."""
        read: Counter[str] = Counter()

        def next_outcome(version: str) -> Outcome:
            # A leak that no build has shown has had its longest loop already, so it is not run again.
            if self.assessor.examiner.counts_trials or not read[version] or self.assessor.reference:
                read[version] += 1
            return self._outcome(version, read[version] - 1)

        return next_outcome

    def _outcome(self, version: str, number: int) -> Outcome:
        examination = self._examination(version, number)
        if isinstance(examination, BuildResult):
            return self._note(version, number, examination)
        result = self.assessor.assess(examination) if number else self.assessor.assess_briefly(examination)
        return self._note(version, number, result)

    def _examination(self, version: str, number: int) -> AnyExamination | BuildResult:
        if version not in self._builds:
            self._session.budget.check()
            one = self._history[version]
            self._builds[version] = one if isinstance(one, Build) else self._session.provider.provide([one])[0]
        build, examinations = self._builds[version], self._examinations[version]
        if isinstance(build, BuildResult):
            return build
        if number == len(examinations):
            launcher = self._session.launcher(build)
            examinations.append(
                Examination(replace(launcher, label=f"{build.name}, retest {number}") if number else launcher)
            )
        return examinations[number]

    def _note(self, version: str, number: int, result: BuildResult) -> Outcome:
        """A build's row is its last run of the prevailing outcome, with the counts of them all."""
        self._results[version][number] = result
        results = list(self._results[version].values())
        outcome = Tally([TrialOutcome(each.outcome) for each in results]).prevailing
        counts: dict[str, Any] = {
            "shown": sum(each.shown for each in results),
            "trials": sum(each.trials for each in results),
        }
        typical = next((each for each in reversed(results) if each.outcome == outcome), result)
        self._session.rows[result.name] = replace(typical, **counts)
        return result.outcome
