"""One commit of a model's repository: on the Hub, or in the cache that the user's own client has filled.

`huggingface_hub` is imported only when it is needed, since most jobs load no model.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from repro_runner.builds.index import without_credentials
from repro_runner.models.refusal import ModelRefused

Tensors = dict[str, tuple[str, list[int]]]
"""Each tensor's dtype, as safetensors names it, and shape."""

LISTING_SECONDS = 60
MOST_HEADER_BYTES = 25 * 10**6  # the client's own limit
_COMMIT = re.compile(r"[0-9a-f]{40}")
_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_GATED = "is gated, and the runner holds no token"
_MISSING = "is not on the Hugging Face Hub, or is private"


class ModelRepository(Protocol):
    commit: str
    files: list[str]

    def size_of(self, file: str) -> int: ...

    def copy(self, file: str, folder: Path) -> None: ...

    def tensors_in(self, file: str) -> Tensors:
        """Reads only the header of a safetensors file."""


class HubRepository:
    """Every request is made without a token, whatever the environment holds."""

    def __init__(self, model: str, revision: str) -> None:
        from huggingface_hub import HfApi, constants

        self._model, self._api = model, HfApi(token=False)
        if constants.HF_HUB_OFFLINE:
            raise ModelRefused(model, "unavailable", "is not cached, and HF_HUB_OFFLINE is set")
        with self._asking():
            listing = self._api.model_info(model, revision=revision, files_metadata=True, timeout=LISTING_SECONDS)
        if listing.gated:
            raise ModelRefused(model, "gated", _GATED)
        if not _COMMIT.fullmatch(listing.sha or ""):
            raise ModelRefused(model, "unavailable", "has no revision that could be pinned")
        self.commit = str(listing.sha)
        listed = listing.siblings or []
        self._sizes = {file.rfilename: file.size for file in listed}
        self._digests = {file.rfilename: file.lfs.sha256 if file.lfs else file.blob_id for file in listed}
        self.files = list(self._sizes)

    def size_of(self, file: str) -> int:
        """A mirror may leave the sizes out of its listing, and is then asked about each file."""
        from huggingface_hub import hf_hub_url

        size = self._sizes[file]
        if size is None:
            with self._asking():
                url = hf_hub_url(self._model, file, revision=self.commit)
                size = self._sizes[file] = self._api.get_hf_file_metadata(url=url, token=False).size
        if size is None:
            raise ModelRefused(self._model, "unavailable", "has a file whose size the Hub does not tell")
        return size

    def copy(self, file: str, folder: Path) -> None:
        with self._asking():
            self._api.hf_hub_download(self._model, file, revision=self.commit, local_dir=folder, token=False)
        shutil.rmtree(folder / ".cache", ignore_errors=True)  # the client's notes on the download
        if (folder / file).stat().st_size > self.size_of(file):
            raise ModelRefused(self._model, "unavailable", "has a file that is larger than the Hub said")
        _check_copy(self._model, folder / file, self.size_of(file), self._digests[file])

    def tensors_in(self, file: str) -> Tensors:
        with self._asking():
            header = self._api.parse_safetensors_file_metadata(self._model, file, revision=self.commit, token=False)
        return {name: (tensor.dtype, tensor.shape) for name, tensor in header.tensors.items()}

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except errors.GatedRepoError:
            raise ModelRefused(self._model, "gated", _GATED) from None
        except errors.RevisionNotFoundError:
            raise ModelRefused(self._model, "missing", "has no such revision as the code asks for") from None
        except (errors.RepositoryNotFoundError, errors.DisabledRepoError, errors.HFValidationError):
            raise ModelRefused(self._model, "missing", _MISSING) from None
        except Exception as error:  # each major version of the client raises the errors of another HTTP library
            if getattr(getattr(error, "response", None), "status_code", None) in (401, 404):
                raise ModelRefused(self._model, "missing", _MISSING) from None
            detail = without_credentials(" ".join(str(error).split()))[:200] or type(error).__name__
            raise ModelRefused(self._model, "unavailable", f"could not be fetched ({detail})") from error


class CachedRepository:
    """A snapshot below HF_HUB_CACHE. It is only read, and the same rules choose among its files."""

    def __init__(self, model: str, snapshot: Path) -> None:
        self._model, self._snapshot, self.commit = model, snapshot, snapshot.name
        self.files = sorted(path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file())

    @classmethod
    def find(cls, model: str, revision: str) -> "CachedRepository | None":
        from huggingface_hub import constants

        folder = Path(constants.HF_HUB_CACHE) / cache_folder_name(model)
        reference = folder / "refs" / revision
        commit = reference.read_text().strip() if reference.is_file() else revision
        snapshot = folder / "snapshots" / commit
        return cls(model, snapshot) if _COMMIT.fullmatch(commit) and snapshot.is_dir() else None

    def size_of(self, file: str) -> int:
        return (self._snapshot / file).stat().st_size

    def copy(self, file: str, folder: Path) -> None:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._snapshot / file, folder / file)
        # A snapshot's file is a link to a blob, which is named by its digest.
        _check_copy(self._model, folder / file, self.size_of(file), (self._snapshot / file).resolve().name)

    def tensors_in(self, file: str) -> Tensors:
        with (self._snapshot / file).open("rb") as stream:
            length = int.from_bytes(stream.read(8), "little")
            header = json.loads(stream.read(min(length, MOST_HEADER_BYTES)))
        return {name: (entry["dtype"], entry["shape"]) for name, entry in header.items() if name != "__metadata__"}


def _check_copy(model: str, path: Path, size: int, digest: str | None) -> None:
    """Refuses a file that is cut short or corrupt. The Hub gives a large file's SHA-256, and git's id of any other."""
    is_sound = path.stat().st_size == size
    if is_sound and digest and _DIGEST.fullmatch(digest):
        start = hashlib.sha256() if len(digest) == 64 else hashlib.sha1(b"blob %d\0" % size)
        with path.open("rb") as content:
            is_sound = hashlib.file_digest(content, lambda: start).hexdigest() == digest
    if not is_sound:
        raise ModelRefused(model, "unavailable", "has a file that arrived cut short or corrupt")


def cache_folder_name(model: str) -> str:
    return "models--" + model.replace("/", "--")
