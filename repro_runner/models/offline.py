"""What a trial sees of its models: a client's cache that holds only them, with the client switched offline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from repro_runner.builds import Build
from repro_runner.models.repositories import cache_folder_name
from repro_runner.models.store import StoredModel


def lay_out_cache(folder: Path, models: Sequence[StoredModel]) -> None:
    """Each revision that the program names leads to its pinned commit, whose files are links into the store."""
    (folder / "version.txt").write_text("1")  # or else transformers 4 tries to migrate the cache
    for model in models:
        own, commit = folder / cache_folder_name(model.result.id), str(model.result.commit)
        reference = own / "refs" / model.revision
        reference.parent.mkdir(parents=True, exist_ok=True)
        reference.write_text(commit)
        for file in filter(Path.is_file, model.folder.rglob("*")):
            link = own / "snapshots" / commit / file.relative_to(model.folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():  # two revisions may name one commit
                link.symlink_to(file)


def with_cache(build: Build, folder: Path, models: Sequence[StoredModel]) -> Build:
    # The builds of an old torch get old libraries, which know these settings by their former names.
    variables = dict.fromkeys(["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"], str(folder))
    variables |= dict.fromkeys(["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_PROGRESS_BARS"], "1")
    read_paths = (*build.read_paths, folder, *(model.folder for model in models))
    return replace(build, read_paths=read_paths, variables=(*build.variables, *variables.items()))
