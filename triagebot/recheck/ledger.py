"""The results of earlier rechecks. One is used again only for the same job, on the same builds and machine."""

import hashlib
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from repro_runner.builds import BuildStore, inspect_interpreter
from repro_runner.errors import BuildUnavailable
from repro_runner.machine import describe_machine
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from repro_runner.runner import RunnerOptions

_WHERE_IS_TORCH = "import importlib.util; print(importlib.util.find_spec('torch').origin)"


def pinned(requests: Sequence[BuildRequest], options: RunnerOptions) -> list[BuildRequest]:
    """`stable` and `nightly` as today's versions, so that one table never mixes two nightlies."""
    store = BuildStore(options.data_dir, options.wheels)
    listings = {"stable": store.releases, "nightly": store.nightlies}

    def pin(request: BuildRequest) -> BuildRequest:
        with suppress(BuildUnavailable, KeyError, IndexError):  # then its rows say why it cannot be had
            return request.model_copy(update={"version": listings[request.version or ""]()[-1]})
        return request

    return [*map(pin, requests)]


class Ledger:
    def __init__(self, folder: Path, builds: Sequence[BuildRequest], options: RunnerOptions) -> None:
        self._folder = folder
        wheels = _stamps(options.wheels.glob("*.whl")) if options.wheels else None
        interpreters = [_torch_of(Path(build.python)) for build in builds if build.python]
        interpreters += _stamps(Path(build.wheel.location) for build in builds if build.wheel)
        self._setting = ascii([describe_machine(str(options.sandbox)), wheels, interpreters])

    def find(self, job: Job) -> Result | None:
        try:
            return Result.model_validate_json(self._path(job).read_bytes())
        except (OSError, ValidationError):
            return None

    def add(self, job: Job, result: Result) -> None:
        """Not if a build could not be had, since that may be different next time."""
        if all(build.version or build.outcome != "not_run" for build in result.builds):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(job).write_text(result.model_dump_json(), "utf-8")

    def _path(self, job: Job) -> Path:
        key = hashlib.sha256((self._setting + job.model_dump_json(exclude={"id"})).encode())
        return self._folder / f"{key.hexdigest()[:32]}.json"


def _torch_of(python: Path) -> object:
    """A checkout is rebuilt in place, often under the same version."""
    asked = subprocess.run([python, "-I", "-c", _WHERE_IS_TORCH], capture_output=True, text=True, check=False)
    origin = Path(asked.stdout.strip())
    files = [origin, *origin.parent.glob("version.py"), *origin.parent.glob("lib/*")] if origin.is_absolute() else []
    return inspect_interpreter(python).torch_version, _stamps(files)


def _stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file())
