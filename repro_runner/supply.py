"""A job's builds, held on disk until the job ends. None is handed out before the sandbox has passed its self-test."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from repro_runner.bench import Workshop
from repro_runner.builds import Build, BuildStore
from repro_runner.contract import BuildRequest, BuildResult
from repro_runner.errors import BuildUnavailable
from repro_runner.sandbox import self_test


class Supply:
    def __init__(self, workshop: Workshop, store: BuildStore, held: ExitStack) -> None:
        self._workshop, self.store, self._held = workshop, store, held
        self._is_tested = False

    def provide(self, requests: Sequence[BuildRequest]) -> list[Build | BuildResult]:
        """A build that cannot be had is a `not_run` row."""
        provided = [self._provide(request) for request in requests]
        self._test_sandbox([build for build in provided if isinstance(build, Build)])
        return provided

    def _provide(self, request: BuildRequest) -> Build | BuildResult:
        try:
            return self._held.enter_context(self.store.provide(request, self._workshop.job.packages))
        except BuildUnavailable as error:
            self._workshop.progress(f"{request.name}: {error}")
            return BuildResult(name=request.name, outcome="not_run", reason=str(error))

    def _test_sandbox(self, builds: list[Build]) -> None:
        workshop = self._workshop
        if builds and workshop.sandbox.confines and not self._is_tested:
            workshop.progress("testing the sandbox")
            started = time.monotonic()
            self_test(workshop.sandbox, builds, workshop.job.device)
            workshop.trial_seconds += time.monotonic() - started
            self._is_tested = True
