"""Fills a folder with what a program needs of one model. Every refusal comes before the first byte of its weights."""

import json
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from repro_runner.models import cutting, selection
from repro_runner.models.refusal import ModelRefused, check_size
from repro_runner.models.repositories import ModelRepository, Tensors
from repro_runner.records.requests import ModelRequest

MOST_FILES = 500  # each costs a request or two
MOST_CONFIGURATION_BYTES = 32 * 2**20  # in all; they are read into the runner's memory


class Fetch:
    """`loads` all name the same model and revision."""

    def __init__(
        self, repository: ModelRepository, loads: Sequence[ModelRequest], folder: Path, limit_bytes: int
    ) -> None:
        self._repository, self._folder, self._limit_bytes = repository, folder, limit_bytes
        self._model = loads[0].id
        self._configurations: dict[str, Any] = {}
        files = selection.plain_files(repository.files)
        self._read([file for file in files if file in (selection.PIPELINE_INDEX, selection.MODULE_INDEX)])
        folders = {folder for load in loads for folder in selection.folders_of(load, self._configurations)}
        self._small = selection.small_files(files, folders)
        self._read([file for file in self._small if selection.is_configuration(file)])
        selection.refuse_remote_code(self._model, files, self._configurations)
        chosen = [selection.weight_files(files, load, self._configurations) for load in loads if load.weights]
        self._weights = sorted({file for own in chosen for file in own})
        if not self._small and not self._weights:
            raise ModelRefused(self._model, "missing", "has no configuration or tokenizer where the code looks")

    def whole(self) -> None:
        files = self._small + self._weights
        check_size(self._model, self._size_of(files), self._limit_bytes)
        self._copy(files)

    def cut_down(self) -> None:
        stand_ins: dict[str, Tensors] = {}
        for file in self._weights:
            if file.endswith(".safetensors"):
                stand_ins.setdefault(selection.unsharded(file), {}).update(self._repository.tensors_in(file))
        counts = {folder: self._cut_configuration(folder) for folder in set(map(posixpath.dirname, stand_ins))}
        stand_ins = {file: cutting.cut_tensors(own, counts[posixpath.dirname(file)]) for file, own in stand_ins.items()}
        if self._size_of(self._small) + sum(map(cutting.size_of, stand_ins.values())) > self._limit_bytes:
            raise ModelRefused(self._model, "too_large", "is over the runner's limit even with its layers cut down")
        self._copy(self._small)
        for file, tensors in stand_ins.items():
            cutting.write_random_weights(self._folder / file, tensors)

    def _cut_configuration(self, folder: str) -> set[int]:
        """Returns the counts of layers that it had."""
        file, counts = posixpath.join(folder, "config.json"), set[int]()
        configuration = self._configurations.get(file)
        if not isinstance(configuration, dict) or "quantization_config" in configuration:
            raise ModelRefused(self._model, "too_large", "is over the runner's limit, and cannot be cut down")
        (self._folder / file).write_text(json.dumps(cutting.cut_configuration(configuration, counts), indent=2))
        return counts

    def _read(self, files: list[str]) -> None:
        if self._size_of(files) > MOST_CONFIGURATION_BYTES:
            raise ModelRefused(self._model, "unavailable", "has configuration files too large to read")
        self._copy(files)
        for file in files:
            path = self._folder / file
            published = json.loads(path.read_bytes())
            self._configurations[file] = selection.without_needless_code(published)
            if self._configurations[file] != published:  # or else `trust_remote_code` would look for that code
                path.write_text(json.dumps(self._configurations[file], indent=2))

    def _size_of(self, files: list[str]) -> int:
        if len(files) > MOST_FILES:
            raise ModelRefused(self._model, "unavailable", f"has more than {MOST_FILES} files")
        return sum(map(self._repository.size_of, files))

    def _copy(self, files: list[str]) -> None:
        for file in files:
            if file not in self._configurations:
                self._repository.copy(file, self._folder)
