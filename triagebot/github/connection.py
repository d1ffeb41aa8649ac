"""Requests under one identity. Each is sent once: only the caller knows whether a repeat is safe."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx
from github import Auth, Github, GithubException
from github.Requester import Requester

from triagebot.github.errors import RateLimited, Refused, Unavailable, error_for

API_VERSION = "2022-11-28"
HEADERS = {"Accept": "application/vnd.github+json", "User-Agent": "triagebot", "X-GitHub-Api-Version": API_VERSION}
TIMEOUT_SECONDS = 15  # GitHub itself gives up after 10


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Connection:
    def __init__(self, url: str, auth: Callable[[], Auth.Auth], http: httpx.Client, write_interval: float) -> None:
        self._url, self._auth, self._http, self._write_interval = url.rstrip("/"), auth, http, write_interval
        self._local = threading.local()  # PyGithub keeps a request's state on its connection
        self._limited_until = 0.0

    def send(self, verb: str, path: str, body: object = None, **query: object) -> Any:
        return self._exchange(verb, path, body, query)[0]

    def pages(self, path: str, key: str | None = None, **query: object) -> Iterator[list[Any]]:
        following: dict[str, object] | None = {"per_page": 100, **query}
        while following is not None:
            data, headers = self._exchange("GET", path, None, following)
            yield data[key] if key else data
            link = re.search(r'<([^>]+)>; rel="next"', headers.get("link", ""))
            following = dict(parse_qsl(urlsplit(link[1]).query)) if link else None

    def items(self, path: str, key: str | None = None, **query: object) -> Iterator[Any]:
        for page in self.pages(path, key, **query):
            yield from page

    def download(self, path: str, *, max_bytes: int, follow_redirects: bool) -> bytes:
        """Through httpx, since PyGithub takes no binary body and follows a 301 without saying so."""
        with self._translating_errors():
            auth = self._requester().auth
            assert auth is not None
            headers = {**HEADERS, "Authorization": f"{auth.token_type} {auth.token}"}
            with self._http.stream(
                "GET", self._url + path, headers=headers, follow_redirects=follow_redirects
            ) as reply:
                if not reply.is_success:
                    raise error_for(reply.status_code, reply.headers, reply.read().decode(errors="replace"))
                return _read_at_most(reply, max_bytes)

    def _exchange(self, verb: str, path: str, body: object, query: dict[str, object]) -> tuple[Any, Mapping[str, str]]:
        with self._translating_errors():
            status, headers, text = self._requester().requestJson(verb, path, query or None, input=body)
            if status >= 300:
                raise error_for(status, headers, text)
            return json.loads(text) if text else None, headers

    def _requester(self) -> Requester:
        if getattr(self._local, "requester", None) is None:
            self._local.requester = Github(
                auth=self._auth(),
                base_url=self._url,
                user_agent=HEADERS["User-Agent"],
                api_version=API_VERSION,
                timeout=TIMEOUT_SECONDS,
                retry=None,  # the default repeats a POST after a 502
                lazy=True,
                seconds_between_requests=None,
                seconds_between_writes=self._write_interval,
            ).requester
        requester: Requester = self._local.requester
        return requester

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        if time.time() < self._limited_until:
            raise RateLimited(self._limited_until)
        try:
            try:
                yield
            except GithubException as error:  # from fetching the installation's token
                raise error_for(error.status, error.headers or {}, json.dumps(error.data)) from None
            except (OSError, httpx.HTTPError, json.JSONDecodeError) as error:
                raise Unavailable(f"no usable answer from GitHub ({type(error).__name__})") from None
        except RateLimited as limit:
            self._limited_until = limit.until
            raise
        except Unavailable:
            self._local.requester = None  # the next request gets a new socket and a new token
            raise


def _read_at_most(reply: httpx.Response, max_bytes: int) -> bytes:
    data = bytearray()
    for chunk in reply.iter_bytes():
        data += chunk
        if len(data) > max_bytes:
            raise Refused(f"the download is larger than {max_bytes:,} bytes")
    return bytes(data)
