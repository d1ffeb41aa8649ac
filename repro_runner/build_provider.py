"""A job's builds, with the packages and models that its programs need, held on disk until the job ends.

None is handed out before the sandbox has passed its self-test.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from repro_runner.builds import Build, BuildStore, default_folder
from repro_runner.errors import BuildUnavailable
from repro_runner.launcher import JobContext
from repro_runner.models import JobModels, LibraryPins
from repro_runner.models.libraries import oldest_first
from repro_runner.records.evidence import BuildResult
from repro_runner.records.requests import BuildRequest, ModelRequest
from repro_runner.records.result import Result
from repro_runner.sandbox import self_test


class BuildProvider:
    def __init__(self, context: JobContext, store: BuildStore, held: ExitStack, data_dir: Path | None = None) -> None:
        self._context, self.store, self._held = context, store, held
        self._is_tested = False
        self._libraries = LibraryPins()
        models_folder = (data_dir or default_folder()) / "models"
        self._models = JobModels(context.job, context.sandbox, models_folder, held, context.progress)
        self._without_models: dict[Build, Build] = {}

    def provide(self, requests: Sequence[BuildRequest]) -> list[Build | BuildResult]:
        """A build that cannot be had, or whose program's model cannot, is a `not_run` row."""
        job = self._context.job
        try:
            self._models.fetch_ahead(job.models)
        except BuildUnavailable as error:
            return [self._not_run(request, error) for request in requests]
        provided = {request: self._provide(request, job.packages) for request in oldest_first(requests)}
        self._test_sandbox([build for build in provided.values() if isinstance(build, Build)])
        return [self._with_models(request, provided[request], job.models) for request in requests]

    def with_packages(
        self, builds: Sequence[Build | BuildResult], packages: Sequence[str], models: Sequence[ModelRequest] = ()
    ) -> list[Build | BuildResult]:
        """The job's builds again, for a further case. A package or model that cannot be had costs only that case."""
        job = self._context.job
        provided = dict(zip(job.builds, builds, strict=True))
        for request in oldest_first(job.builds):
            build = provided[request]
            if not isinstance(build, Build):
                continue
            if request.python or set(packages) <= set(job.packages):
                build = self._without_models.get(build, build)
                self._libraries.note(build, packages)
            else:
                # `nightly` may have moved on since.
                same_version = BuildRequest(name=request.name, version=(build.version or "").partition("+")[0])
                build = self._provide(request if request.wheel else same_version, packages)
            provided[request] = self._with_models(request, build, models)
        return [provided[request] for request in job.builds]

    def completed(self, result: Result) -> Result:
        """With the models and the libraries that the builds ran with."""
        return self._models.applied_to(result.model_copy(update={"libraries": list(self._libraries.seen)}))

    def _provide(self, request: BuildRequest, packages: Sequence[str]) -> Build | BuildResult:
        try:
            build = self._install(request, packages)
        except BuildUnavailable as error:
            return self._not_run(request, error)
        self._libraries.note(build, packages)
        return build

    def _install(self, request: BuildRequest, packages: Sequence[str]) -> Build:
        """With the other builds' libraries if those suit this one, and else with its own."""
        if pins := self._libraries.pins_for(packages):
            with suppress(BuildUnavailable):
                return self._held.enter_context(self.store.provide(request, [*packages, *pins]))
        return self._held.enter_context(self.store.provide(request, packages))

    def _with_models(
        self, request: BuildRequest, build: Build | BuildResult, models: Sequence[ModelRequest]
    ) -> Build | BuildResult:
        if not isinstance(build, Build):
            return build
        try:
            shown = self._models.shown_to(build, models)
        except BuildUnavailable as error:
            return self._not_run(request, error)
        self._without_models[shown] = build
        return shown

    def _not_run(self, request: BuildRequest, error: BuildUnavailable) -> BuildResult:
        self._context.progress(f"{request.name}: {error}")
        return BuildResult(name=request.name, position=request.position, outcome="not_run", reason=str(error))

    def _test_sandbox(self, builds: list[Build]) -> None:
        context = self._context
        if builds and context.sandbox.confines and not self._is_tested:
            context.progress("testing the sandbox")
            if builds[0].is_trusted and not context.job.models:  # a model would change what the build is shown
                context.start_ahead_on(builds[0])
            started = time.monotonic()
            self_test(context.sandbox, builds, context.job.device)
            context.trial_seconds += time.monotonic() - started
            self._is_tested = True
