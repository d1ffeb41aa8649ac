"""Which builds a run gets. Names from GitHub never become paths; only the operator's `--build` values do."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from repro_runner.records.base import Outcome
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from triagebot.app.issue.config import BUILD_NAME, RepositoryConfig
from triagebot.jobs import build_requests
from triagebot.report.spec import ReproSpec
from triagebot.store.tables import Run

_NIGHTLY_LIFETIME_SECONDS = 50 * 24 * 3600  # the index keeps 60 nightlies


def is_build_name(word: str, operator: list[str]) -> bool:
    return bool(re.fullmatch(BUILD_NAME, word)) or word in _by_name(operator)


@dataclass(frozen=True)
class Builds:
    spec: ReproSpec
    config: RepositoryConfig
    operator: list[str]

    def defaults(self) -> list[BuildRequest]:
        names = self.config.builds or list(_by_name(self.operator))
        known = self.spec.reported.torch or "=" in _by_name(self.operator).get("reported", "")
        return self.named([name for name in names if name != "reported" or known])

    def named(self, names: Sequence[str]) -> list[BuildRequest]:
        own = _by_name(self.operator)
        return build_requests([own.get(name, name) for name in names], self.spec)

    def with_baseline(self, names: Sequence[str], history: Sequence[Run]) -> list[BuildRequest]:
        """Adds the build that last showed the bug: only a run that shows it again can call it fixed."""
        asked = self._with_first_baseline(self.named(names) if names else self.defaults(), history)
        further = self.last_failing_in_a_case(history)
        if further and not any((further.version, further.python) == (each.version, each.python) for each in asked):
            asked.insert(0, further if further.python else further.model_copy(update={"name": "case-baseline"}))
        return asked

    def last_failing_in_a_case(self, history: Sequence[Run]) -> BuildRequest | None:
        """The newest build on which a further case showed, from the latest run that had one."""
        runs = [run for run in history if not run.retracted_by]
        return next((build for run in runs for build in self._with_outcome("shows", run, in_cases=True)), None)

    def _with_first_baseline(self, asked: list[BuildRequest], history: Sequence[Run]) -> list[BuildRequest]:
        failing = [build for run in history if not run.retracted_by for build in self._failing_in(run)]
        pinned = {build.version for build in asked} - {None, "stable", "nightly"}
        if any(build.version in pinned for build in failing):
            return asked
        # With no failure on record, the first default, which is the reporter's version, is the best hope of one.
        taken = {build.name for build in asked}
        return [build for build in failing + self.defaults()[:1] if build.name not in taken][:1] + asked

    def last(
        self,
        outcome: Outcome,
        history: Sequence[Run],
        runner: str | None = None,
        other_than: BuildRequest | None = None,
    ) -> BuildRequest | None:
        """The newest build with that outcome, from the latest run that had one."""
        found = (build for run in history for build in self._with_outcome(outcome, run, runner))
        return next((build for build in found if build != other_than), None)

    def again(self, build: BuildResult, job: Job) -> BuildRequest | None:
        """A request for the very same build, since `stable` and `nightly` move on."""
        if _had_own_interpreter(build, job):
            return self.named([build.name])[0] if build.name in _by_name(self.operator) else None
        version = _version(build)
        if version is None or not re.fullmatch(BUILD_NAME, version.public):
            return None
        return BuildRequest(name=version.public, version=version.public)

    def _failing_in(self, run: Run) -> Iterator[BuildRequest]:
        for build in self._with_outcome("shows", run):
            yield build if build.python else build.model_copy(update={"name": "baseline"})

    def _with_outcome(
        self, outcome: Outcome, run: Run, runner: str | None = None, in_cases: bool = False
    ) -> Iterator[BuildRequest]:
        """Newest first."""
        found = [
            (version, build, execution.job)
            for execution in run.executions
            for build in _rows(execution.result, in_cases)
            if build.outcome == outcome and runner in (None, execution.runner) and (version := _version(build))
        ]
        for version, build, job in sorted(found, key=lambda each: each[0], reverse=True):
            expired = version.is_devrelease and time.time() - run.created_at > _NIGHTLY_LIFETIME_SECONDS
            if (request := self.again(build, job)) and (request.python or not expired):
                yield request


def _rows(result: Result | None, in_cases: bool) -> list[BuildResult]:
    if result is None:
        return []
    return [build for case in result.cases for build in case.builds] if in_cases else result.builds


def _by_name(operator: list[str]) -> dict[str, str]:
    return {value.partition("=")[0]: value for value in operator}


def _had_own_interpreter(build: BuildResult, job: Job) -> bool:
    return any(request.name == build.name and request.python for request in job.builds)


def _version(build: BuildResult) -> Version | None:
    try:
        return Version(build.version or "")
    except InvalidVersion:
        return None
