"""The models of one job's programs, and what they mean for its Result."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from repro_runner.builds import Build
from repro_runner.models.offline import lay_out_cache, with_cache
from repro_runner.models.refusal import ModelRefused
from repro_runner.models.store import ModelStore, StoredModel
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job
from repro_runner.records.requests import ModelRequest
from repro_runner.records.result import ModelResult, Result
from repro_runner.sandbox import Command, Sandbox, scratch_folder

NOT_PROVED = "a model that is cut down and has random weights can show a bug, but cannot clear a build"
_UNTAGGED_TIMM_MODEL = re.compile(r"timm/\w+")
_PRINT_TIMM_ID = "import sys, timm; print(timm.models.get_pretrained_cfg(sys.argv[1]).hf_hub_id)"
_TIMM_SECONDS, _TIMM_MEMORY_BYTES = 120, 4 * 2**30


class JobModels:
    """Each program's models are fetched, or refused, once. So every build gets the same files."""

    def __init__(
        self, job: Job, sandbox: Sandbox, folder: Path, held: ExitStack, progress: Callable[[str], None]
    ) -> None:
        self._job, self._sandbox, self._folder, self._held, self._progress = job, sandbox, folder, held, progress
        self._stored: dict[tuple[ModelRequest, ...], StoredModel | ModelRefused] = {}
        self._caches: dict[tuple[StoredModel, ...], Path] = {}
        self._timm_ids: dict[str, str] = {}

    @cached_property
    def _store(self) -> ModelStore:
        return ModelStore(self._folder, self._held, self._progress)

    def fetch_ahead(self, loads: Sequence[ModelRequest]) -> None:
        """Raises ModelRefused before any build is installed in vain, for all models whose id is known by then."""
        self._fetch([load for load in loads if not _UNTAGGED_TIMM_MODEL.fullmatch(load.id)])

    def shown_to(self, build: Build, loads: Sequence[ModelRequest]) -> Build:
        """The build, with these models in its sandbox. Raises ModelRefused."""
        if not loads:
            return build
        models = self._fetch([self._tagged(load, build) for load in loads])
        if models not in self._caches:
            self._caches[models] = self._held.enter_context(scratch_folder())
            lay_out_cache(self._caches[models], models)
        return with_cache(build, self._caches[models], models)

    def applied_to(self, result: Result) -> Result:
        """The Result names its models. Where one was cut down, no build is clear and no symptom is explained away."""
        models: list[ModelResult] = [stored.result for stored in self._stored.values()]
        result = result.model_copy(update={"models": list(dict.fromkeys(models))})
        if not any(model.is_cut_down for model in models):
            return result
        cases = [case.model_copy(update={"builds": _all_unproved(case.builds, case.control)}) for case in result.cases]
        return result.model_copy(update={"builds": _all_unproved(result.builds, result.control), "cases": cases})

    def _fetch(self, loads: Sequence[ModelRequest]) -> tuple[StoredModel, ...]:
        by_model: dict[tuple[str, str], list[ModelRequest]] = {}
        for load in loads:
            by_model.setdefault((load.id, load.revision), []).append(load)
        return tuple(self._fetch_one(tuple(own)) for own in by_model.values())

    def _fetch_one(self, loads: tuple[ModelRequest, ...]) -> StoredModel:
        if loads not in self._stored:
            # A search goes by which builds are clear, and a model that is cut down cannot tell.
            may_cut_down = self._job.cut_down_models and self._job.search is None
            try:
                self._stored[loads] = self._store.provide(loads, may_cut_down=may_cut_down)
            except ModelRefused as refused:
                self._stored[loads] = refused
        stored = self._stored[loads]
        if isinstance(stored, ModelRefused):
            raise stored
        return stored

    def _tagged(self, load: ModelRequest, build: Build) -> ModelRequest:
        """Only timm knows that `resnet18` means `resnet18.a1_in1k`, so the build's own is asked, in the sandbox."""
        if not _UNTAGGED_TIMM_MODEL.fullmatch(load.id):
            return load
        if load.id not in self._timm_ids:
            argv = [str(build.python), "-c", _PRINT_TIMM_ID, load.id.removeprefix("timm/")]
            with scratch_folder() as folder:
                command = Command(argv, folder, build.read_paths, {}, _TIMM_SECONDS, _TIMM_MEMORY_BYTES)
                answer = self._sandbox.run(command).stdout.strip()
            if not re.fullmatch(r"timm/\w[\w.-]{0,95}", answer, re.ASCII):
                raise ModelRefused(load.id, "missing", "is not one whose weights this build's timm finds on the Hub")
            self._timm_ids[load.id] = answer
        return load.model_copy(update={"id": self._timm_ids[load.id]})


def _all_unproved(rows: Sequence[BuildResult], control: BuildResult | None) -> list[BuildResult]:
    return [_unproved(row, shows_on_the_cpu=control is not None and control.outcome == "shows") for row in rows]


def _unproved(row: BuildResult, shows_on_the_cpu: bool) -> BuildResult:
    changes: dict[str, Any] = {"explanation": None}
    if row.outcome == "shows" and (row.explanation or (shows_on_the_cpu and not row.divergence)):
        changes |= {"outcome": "unsure", "reason": "what it shows may come from the cut-down model, and not from torch"}
    if row.outcome == "clear":
        changes |= {"outcome": "unsure", "reason": NOT_PROVED}
    return replace(row, **changes)
