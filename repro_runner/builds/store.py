"""Turns a request for a build into an interpreter with that torch."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from repro_runner.builds.build import Build
from repro_runner.builds.interpreter import inspect_interpreter
from repro_runner.contract import BuildRequest
from repro_runner.errors import BuildUnavailable


def default_folder() -> Path:
    return Path(os.environ.get("TRIAGEBOT_DATA_DIR") or platformdirs.user_data_path("triagebot")).expanduser()


class BuildStore:
    def __init__(
        self,
        folder: Path,
        wheels: Path | None = None,
        progress: Callable[[str], None] = lambda message: None,
        extra_packages: Sequence[str] = (),
    ) -> None:
        self._folder = folder

    @contextmanager
    def provide(self, request: BuildRequest, packages: Sequence[str] = ()) -> Iterator[Build]:
        if request.python is None:
            raise BuildUnavailable(f"torch {request.version} is not installed: name an interpreter that has it")
        interpreter = inspect_interpreter(Path(request.python))
        if "torch" not in interpreter.modules:
            raise BuildUnavailable(f"{interpreter.python} has no torch")
        yield Build(request.name, interpreter.python, interpreter.torch_version, interpreter.read_paths)
