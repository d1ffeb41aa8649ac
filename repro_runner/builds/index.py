"""Reads a package index and downloads from it."""

import functools
import hashlib
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from repro_runner.builds.wheels import Wheel, local_path, usable_wheels
from repro_runner.errors import BuildUnavailable

if TYPE_CHECKING:
    import httpx

# A firewall that drops packets must cost seconds, and only once for all the builds of a job.
CONNECT_SECONDS = 4
PAGE_SECONDS = 10
SILENCE_REMEMBERED_SECONDS = 120
DOWNLOAD_STALL_SECONDS = 60

Download = Callable[[str], Iterator[bytes]]
"""From a link to its file's bytes, in chunks. It raises BuildUnavailable for a file that cannot be had."""


class Listing:
    """A page or folder that lists torch wheels."""

    def __init__(self, location: str, index: str | None = None) -> None:
        self._location = location
        self._index = index
        self._silent_until = 0.0

    @classmethod
    def of_index(cls, url: str) -> "Listing":
        return cls(project_page(url, "torch"), url)

    def wheels(self) -> list[Wheel]:
        return usable_wheels(self.links(), self._index)

    def links(self) -> list[str]:
        path = local_path(self._location)
        return self._remote_links() if path is None else _local_links(path)

    def _remote_links(self) -> list[str]:
        began = time.monotonic()
        if began < self._silent_until:
            raise BuildUnavailable(f"{without_credentials(self._location)} is out of reach: it does not answer")
        try:
            with _get(self._location, PAGE_SECONDS) as response:
                return _links_in(response.read(), str(response.url))
        except BuildUnavailable:
            if time.monotonic() - began >= CONNECT_SECONDS:
                self._silent_until = time.monotonic() + SILENCE_REMEMBERED_SECONDS
            raise


def project_page(index: str, project: str) -> str:
    return f"{index.rstrip('/')}/{project}/"


def download(wheel: Wheel, destination: Path) -> None:
    digest = hashlib.sha256()
    with _get(wheel.url, DOWNLOAD_STALL_SECONDS) as response, destination.open("wb") as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            digest.update(chunk)
    algorithm, _, promised = urlsplit(wheel.url).fragment.partition("=")
    if algorithm == "sha256" and promised.lower() != digest.hexdigest():
        raise BuildUnavailable(f"{wheel.filename} does not have the SHA-256 that its index gives")


def plain_download(link: str) -> Iterator[bytes]:
    """A Download with no credentials. Its errors never quote the link, whose signature is a key to the file."""
    try:
        with _get(link, DOWNLOAD_STALL_SECONDS) as response:
            yield from response.iter_bytes()
    except BuildUnavailable as error:
        status = re.search(r"HTTP (\d+)$", str(error))
        if status and status[1] == "410":
            raise BuildUnavailable("its artifact, or the link to it, has expired") from None
        raise BuildUnavailable(f"its wheel could not be downloaded: {status[0] if status else 'no answer'}") from None


def certificate_files() -> list[str]:
    named = (os.environ.get(variable, "") for variable in ("PIP_CERT", "REQUESTS_CA_BUNDLE"))
    return [file for file in named if Path(file).is_file()]


def without_credentials(text: str) -> str:
    """Reasons end up in public comments, and a private index's URL may hold a password."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


@contextmanager
def _get(url: str, stall_seconds: float) -> Iterator["httpx.Response"]:
    import httpx  # slow to import, and most runs need no index

    timeout = httpx.Timeout(stall_seconds, connect=CONNECT_SECONDS)
    headers = {"Accept": "text/html, */*;q=0.1"}
    try:
        with httpx.stream(
            "GET", url, headers=headers, timeout=timeout, follow_redirects=True, verify=_certificates()
        ) as response:
            if not response.is_success:
                raise BuildUnavailable(without_credentials(f"{url} is out of reach: HTTP {response.status_code}"))
            yield response
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = str(error) or type(error).__name__
        raise BuildUnavailable(without_credentials(f"{url} is out of reach: {reason}")) from None


@functools.cache
def _certificates() -> ssl.SSLContext:
    """httpx's roots, the system's, and those that pip was told about."""
    import httpx

    context = httpx.create_ssl_context()
    context.load_default_certs()
    for file in certificate_files():
        context.load_verify_locations(file)
    return context


def _local_links(path: Path) -> list[str]:
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        return _links_in(page.read_bytes(), page.as_uri())
    if not path.is_dir():
        raise BuildUnavailable(f"there is no folder {path}")
    return [file.as_uri() for file in sorted(path.iterdir())]


def _links_in(html: bytes, page_url: str) -> list[str]:
    """Returns the files that are not yanked. A remote page may not name a file on this machine."""
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError  # slow to import, as httpx is

    try:
        page = RepositoryPage.from_html(html, page_url)
    except (UnsupportedRepoVersionError, ValueError) as error:
        raise BuildUnavailable(without_credentials(f"{page_url} cannot be read: {error}")) from None
    links = [link.url for link in page.links if "data-yanked" not in link.attrs]
    is_remote = local_path(page_url) is None
    return [link for link in links if not (is_remote and local_path(link))]
