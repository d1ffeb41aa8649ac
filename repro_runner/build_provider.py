"""A job's builds, held on disk until the job ends. None is handed out before the sandbox has passed its self-test."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from repro_runner.builds import Build, BuildStore
from repro_runner.contract import BuildRequest, BuildResult
from repro_runner.errors import BuildUnavailable
from repro_runner.launcher import JobContext
from repro_runner.sandbox import self_test


class BuildProvider:
    def __init__(self, context: JobContext, store: BuildStore, held: ExitStack) -> None:
        self._context, self.store, self._held = context, store, held
        self._is_tested = False

    def provide(self, requests: Sequence[BuildRequest]) -> list[Build | BuildResult]:
        """A build that cannot be had is a `not_run` row."""
        provided = [self._provide(request, self._context.job.packages) for request in requests]
        self._test_sandbox([build for build in provided if isinstance(build, Build)])
        return provided

    def with_packages(
        self, builds: Sequence[Build | BuildResult], packages: Sequence[str]
    ) -> list[Build | BuildResult]:
        """The job's builds again, for a further case. A package that cannot be had then costs only that case."""
        job = self._context.job
        provided = []
        for request, build in zip(job.builds, builds, strict=True):
            if isinstance(build, Build) and not request.python and not set(packages) <= set(job.packages):
                # `nightly` may have moved on since.
                same_version = BuildRequest(name=request.name, version=(build.version or "").partition("+")[0])
                build = self._provide(request if request.wheel else same_version, packages)
            provided.append(build)
        return provided

    def _provide(self, request: BuildRequest, packages: Sequence[str]) -> Build | BuildResult:
        try:
            return self._held.enter_context(self.store.provide(request, packages))
        except BuildUnavailable as error:
            self._context.progress(f"{request.name}: {error}")
            return BuildResult(name=request.name, position=request.position, outcome="not_run", reason=str(error))

    def _test_sandbox(self, builds: list[Build]) -> None:
        context = self._context
        if builds and context.sandbox.confines and not self._is_tested:
            context.progress("testing the sandbox")
            started = time.monotonic()
            self_test(context.sandbox, builds, context.job.device)
            context.trial_seconds += time.monotonic() - started
            self._is_tested = True
