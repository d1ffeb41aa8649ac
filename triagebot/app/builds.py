"""Which builds a run gets. Names from GitHub never become paths; only the operator's `--build` values do."""

import re
import time
from collections.abc import Iterator, Sequence

from packaging.version import Version

from repro_runner.contract import BuildRequest, BuildResult, Job
from triagebot.app.config import BUILD_NAME, RepositoryConfig
from triagebot.jobs import build_requests
from triagebot.report.spec import ReproSpec
from triagebot.store.tables import Run

_NIGHTLY_LIFETIME_SECONDS = 50 * 24 * 3600  # the index keeps 60 nightlies


def named_builds(names: Sequence[str], spec: ReproSpec, operator: list[str]) -> list[BuildRequest]:
    return build_requests(_meanings(names, operator), spec)


def default_builds(spec: ReproSpec, config: RepositoryConfig, operator: list[str]) -> list[BuildRequest]:
    values = _meanings(config.builds, operator) if config.builds else operator
    return build_requests([value for value in values if value != "reported" or spec.reported.torch], spec)


def is_build_name(word: str, operator: list[str]) -> bool:
    return bool(re.fullmatch(BUILD_NAME, word)) or any(word == value.partition("=")[0] for value in operator)


def with_baseline(
    asked: list[BuildRequest], history: Sequence[Run], defaults: list[BuildRequest]
) -> list[BuildRequest]:
    """Adds the build that last showed the bug: only a run that shows it again can call it fixed."""
    failing = list(_failing_builds(history))
    pinned = {build.version for build in asked} - {None, "stable", "nightly"}
    if any(build.version in pinned for build in failing):
        return asked
    taken = {build.name for build in asked}
    fresh = [build for build in failing if build.name not in taken]
    # With no failure on record, the reporter's own version is the best hope of one.
    oldest = [] if not defaults or defaults[0].name in taken else defaults[:1]
    return [*(fresh[:1] or oldest), *asked]


def _meanings(names: Sequence[str], operator: list[str]) -> list[str]:
    own = {value.partition("=")[0]: value for value in operator}
    return [own.get(name, name) for name in names]


def _failing_builds(history: Sequence[Run]) -> Iterator[BuildRequest]:
    """The latest run first, and in it the newest build."""
    for run in history:
        found = [
            (version, request)
            for execution in ([] if run.retracted_by else run.executions)
            for build in (execution.result.builds if execution.result else [])
            if build.outcome == "shows" and (version := _version(build))
            if (request := _request_for(build, version, execution.job, run))
        ]
        yield from (request for _, request in sorted(found, key=lambda pair: pair[0], reverse=True))


def _version(build: BuildResult) -> Version | None:
    try:
        return Version(build.version or "")
    except ValueError:
        return None


def _request_for(build: BuildResult, version: Version, job: Job, run: Run) -> BuildRequest | None:
    """The same build again, although `stable` and `nightly` may have moved on."""
    request = next((request for request in job.builds if request.name == build.name), None)
    if request is None or request.python:
        return request
    expired = version.is_devrelease and time.time() - run.created_at > _NIGHTLY_LIFETIME_SECONDS
    if expired or not re.fullmatch(BUILD_NAME, version.public):
        return None
    return BuildRequest(name="baseline", version=version.public)
