"""The runner's cache of models. Each is whole or absent, and stays while any job uses it."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from repro_runner import variables
from repro_runner.builds.cache import SIZE_FILE, Cache, gigabytes, size_of
from repro_runner.models.fetching import Fetch
from repro_runner.models.refusal import ModelRefused, check_size
from repro_runner.models.repositories import CachedRepository, HubRepository, ModelRepository
from repro_runner.records.requests import ModelRequest
from repro_runner.records.result import ModelResult

MODEL_GB = 5  # a 16 GB Mac has room for it on the GPU and again on the CPU, which it is compared with
CACHE_GB = 40
FILES = "files"


@dataclass(frozen=True)
class StoredModel:
    result: ModelResult
    revision: str
    """As the program asks for it."""
    folder: Path


class ModelStore:
    """A model that it hands out stays on disk until `held` is closed."""

    def __init__(self, folder: Path, held: ExitStack, progress: Callable[[str], None] = lambda message: None) -> None:
        self._held, self._progress = held, progress
        self._limit_bytes = gigabytes(variables.MAX_MODEL_GB, MODEL_GB)
        self._cache = Cache(folder.resolve(), gigabytes(variables.MODEL_CACHE_GB, CACHE_GB), _is_unchanged)
        self._repositories: dict[tuple[str, str], HubRepository] = {}

    def provide(self, loads: Sequence[ModelRequest], *, may_cut_down: bool = False) -> StoredModel:
        """`loads` all name the same model and revision. Raises ModelRefused."""
        try:
            return self._provide(loads, is_cut_down=False)
        except ModelRefused as refused:
            if not may_cut_down or refused.result.refusal != "too_large":
                raise
        return self._provide(loads, is_cut_down=True)

    def _provide(self, loads: Sequence[ModelRequest], is_cut_down: bool) -> StoredModel:
        model, revision = loads[0].id, loads[0].revision
        try:
            key = self._fetched(loads, is_cut_down)
            size_bytes = size_of(self._cache.path(key))
        except (OSError, ValueError, KeyError, RecursionError) as error:
            raise ModelRefused(model, "unavailable", f"could not be prepared ({str(error)[:200]})") from error
        check_size(model, size_bytes, self._limit_bytes)  # the limit may have been higher when it was fetched
        result = ModelResult(id=model, commit=key.partition("-")[2], size_bytes=size_bytes, is_cut_down=is_cut_down)
        return StoredModel(result, revision, self._cache.path(key) / FILES)

    def _fetched(self, loads: Sequence[ModelRequest], is_cut_down: bool) -> str:
        """The key of the Hub's current commit.

        With the Hub out of reach, it is that of the copy which was last used, or else of one from the user's client.
        """
        model, revision = loads[0].id, loads[0].revision
        wanted = sorted({load.model_dump_json() for load in loads}), is_cut_down
        try:
            return self._stored(_prefix(wanted), self._on_the_hub(model, revision), loads, is_cut_down)
        except ModelRefused as refused:
            if refused.result.refusal != "unavailable":
                raise
            if key := self._last_used(_prefix(wanted)):
                return key
            cached = CachedRepository.find(model, revision)
            if cached is None:
                raise
        # A client keeps only the files that it was asked for, so its copy must never pass for the Hub's.
        return self._stored(_prefix((wanted, cached.files)), cached, loads, is_cut_down)

    def _stored(
        self, prefix: str, repository: ModelRepository, loads: Sequence[ModelRequest], is_cut_down: bool
    ) -> str:
        def fill(entry: Path) -> None:
            self._progress(f"fetching {loads[0].id}")
            (entry / FILES).mkdir(parents=True)
            fetch = Fetch(repository, loads, entry / FILES, self._limit_bytes)
            if is_cut_down:
                fetch.cut_down()
            else:
                fetch.whole()
            for file in filter(Path.is_file, (entry / FILES).rglob("*")):
                file.chmod(0o444)  # for runs with --no-sandbox

        key = prefix + repository.commit
        self._held.enter_context(self._cache.hold(key))
        self._cache.make(key, fill)
        self._cache.evict()
        return key

    def _on_the_hub(self, model: str, revision: str) -> HubRepository:
        """The Hub is asked once, so that all of a job's programs get the same commit."""
        if (model, revision) not in self._repositories:
            self._repositories[model, revision] = HubRepository(model, revision)
        return self._repositories[model, revision]

    def _last_used(self, prefix: str) -> str | None:
        for key in self._cache.recent():
            if key.startswith(prefix):
                self._held.enter_context(self._cache.hold(key))
                if self._cache.has(key):  # another job may have evicted it just before
                    return key
        return None


def _is_unchanged(entry: Path) -> bool:
    """Tells whether no file was written to after it was checked. To hash gigabytes for each job would be too slow."""
    checked_at = (entry / SIZE_FILE).stat().st_mtime_ns
    return all(file.stat().st_mtime_ns <= checked_at for file in (entry / FILES).rglob("*") if file.is_file())


def _prefix(wanted: object) -> str:
    """A key is this, and then a commit."""
    return hashlib.sha256(repr(wanted).encode()).hexdigest()[:16] + "-"
