"""Takes CI's wheels from GitHub to the machine that runs them, which holds no token.

The App downloads each artifact into its cache. A stored Job names the artifact, and gets a path or a signed link in
that name's place only when it is handed over. So no link is ever stored, and none expires in the App's own queue.
"""

import hashlib
import hmac
import math
import time
import zipfile
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import structlog

from repro_runner.builds.cache import Cache
from repro_runner.builds.unpacking import MAX_PACKED_BYTES
from repro_runner.records.job import Job
from triagebot.app.engine.context import Context
from triagebot.errors import TriageError
from triagebot.github.errors import Refused
from triagebot.pulls.finding import KEPT_SECONDS, CiWheel

log = structlog.get_logger()

MAX_CACHE_BYTES = 10 * 2**30
NO_PUBLIC_URL = "TRIAGEBOT_PUBLIC_URL is not set, so a runner has no address at which to fetch the wheels from the App"
_SIGNATURE_BYTES = 16  # the links of a bisection among commits have to fit a workflow's input
_NO_DIGEST = "artifact"


class DamagedArtifact(TriageError):
    """What was downloaded is not what GitHub lists. Another download may be."""


@dataclass(frozen=True)
class ArtifactName:
    """All that any instance needs to download an artifact, should its own cache lack it."""

    installation_id: int
    repository: str
    artifact_id: int
    sha256: str | None

    @classmethod
    def of(cls, installation_id: int, repository: str, wheel: CiWheel) -> Self:
        return cls(installation_id, repository, wheel.artifact_id, wheel.sha256)

    @classmethod
    def parse(cls, text: str) -> Self:
        installation_id, owner, name, artifact_id, file = text.split("/")
        stem = file.removesuffix(".zip")
        return cls(int(installation_id), f"{owner}/{name}", int(artifact_id), None if stem == _NO_DIGEST else stem)

    @property
    def file(self) -> str:
        """Its name in the cache."""
        return f"{self.artifact_id}-{self.sha256 or _NO_DIGEST}.zip"

    def __str__(self) -> str:
        return f"{self.installation_id}/{self.repository}/{self.artifact_id}/{self.sha256 or _NO_DIGEST}.zip"


class WheelRelay:
    def __init__(self, context: Context, secret: bytes, own_url: str) -> None:
        """All instances share `secret`, from which the key for links is derived. `own_url` reaches this one locally."""
        self._context, self._settings, self._own_url = context, context.settings, own_url
        self._key = hmac.digest(secret, b"links to wheels", "sha256")
        self._cache = Cache(context.settings.app_dir / "wheels", MAX_CACHE_BYTES, zipfile.is_zipfile)

    def cached(self, name: ArtifactName) -> Path | None:
        """The artifact's zip file, which then counts as just used."""
        if not self._cache.has(name.file):
            return None
        self._cache.touch(name.file)
        return self._cache.path(name.file)

    def fetch(self, name: ArtifactName, deadline: float = math.inf) -> None:
        """Brings the artifact into the cache, unless it is there or has not all arrived by the deadline."""
        if self.cached(name):
            return
        with closing(self.download(name)) as chunks:
            for _ in chunks:
                if time.time() > deadline:
                    break

    def download(self, name: ArtifactName) -> Generator[bytes, None, None]:
        """Yields the artifact as it arrives. The cache gets it once it is whole and checked, and never unpacks it."""
        digest = hashlib.sha256()
        artifacts = self._context.ci_artifacts(name.repository, name.installation_id)
        with self._cache.filling(name.file) as partial:
            with artifacts.stream(name.artifact_id) as chunks, partial.open("wb") as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
                    if file.tell() > MAX_PACKED_BYTES:
                        raise Refused(f"the artifact is larger than the limit of {MAX_PACKED_BYTES:,} bytes")
                    yield chunk
            if name.sha256 not in (None, digest.hexdigest()):
                raise DamagedArtifact("the downloaded artifact does not match its digest")
            if not zipfile.is_zipfile(partial):
                raise Refused("the artifact is not a zip file")
        log.info("wheel_fetched", artifact=name.artifact_id)
        self.prune()

    def forget(self, name: ArtifactName) -> None:
        self._cache.remove(name.file)

    def with_paths(self, job: Job) -> Job:
        """For a runner on this machine. An artifact that is not cached gets a link, since the job may never need it."""
        return _relocated(job, lambda name: str(self.cached(name) or self._link(self._own_url, name)))

    def with_links(self, job: Job) -> Job:
        """For a runner elsewhere."""
        return _relocated(job, lambda name: self._link(self._settings.public_url, name))

    def admits(self, name: str, expires: str, signature: str) -> bool:
        """Whether these are the parts of a link that the App has signed, and that has not expired."""
        is_signed = hmac.compare_digest(self._signature(name, expires).encode(), signature.encode(errors="replace"))
        return is_signed and int(expires) > time.time()

    def prune(self) -> None:
        """Drops what has gone unused for long, and then the least recently used until the rest fits."""
        self._cache.evict(unused_since=time.time() - KEPT_SECONDS)

    def _link(self, address: str | None, name: ArtifactName) -> str:
        """It lasts for as long as its job may wait and run."""
        if not address:
            raise Refused(NO_PUBLIC_URL)
        expires = str(math.ceil(time.time() + self._settings.runner_wait_seconds + self._settings.job_seconds))
        signature = self._signature(str(name), expires)
        return f"{address.rstrip('/')}/wheels/{name}?expires={expires}&signature={signature}"

    def _signature(self, name: str, expires: str) -> str:
        signed = f"{name}\n{expires}".encode(errors="replace")
        return hmac.digest(self._key, signed, "sha256")[:_SIGNATURE_BYTES].hex()


def with_artifacts_in(job: Job, installation_id: int, repository: str) -> Job:
    """Names a stored job's artifacts anew, since their repository may have been renamed or the App reinstalled."""
    return _relocated(job, lambda name: str(replace(name, installation_id=installation_id, repository=repository)))


def _relocated(job: Job, locate: Callable[[ArtifactName], str]) -> Job:
    builds = []
    for build in job.builds:
        if build.wheel:
            location = locate(ArtifactName.parse(build.wheel.location))
            build = build.model_copy(update={"wheel": build.wheel.model_copy(update={"location": location})})
        builds.append(build)
    return job.model_copy(update={"builds": builds})
