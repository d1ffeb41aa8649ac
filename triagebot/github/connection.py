"""Requests under one identity. Each is sent once: only the caller knows whether a repeat is safe."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx

from triagebot.github.errors import Gone, Moved, NoAnswer, NotFound, RateLimited, Refused, Unavailable, error_for
from triagebot.github.right_of_way import RightOfWay

API_VERSION = "2022-11-28"
HEADERS = {"Accept": "application/vnd.github+json", "User-Agent": "triagebot", "X-GitHub-Api-Version": API_VERSION}
TIMEOUT_SECONDS = 15  # GitHub itself gives up after 10
PAGE_SIZE = 100  # the most that GitHub gives
_LAST_PAGE = 100  # GitHub refuses later page numbers
_RENEWAL_SECONDS = 120  # before a token expires


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Token:
    text: str
    expires_at: float
    """Infinite for a person's, since we cannot renew it."""


@dataclass
class Contact:
    """How this process's calls to GitHub have gone. An answer that something is missing or has moved is neither."""

    succeeded_at: float | None = None
    refused_at: float | None = None
    """When a call last failed: by a refusal, a rate limit, a server error or no answer."""
    refusal: str = ""


class Connection:
    """It follows the API's redirects only if `http` does. One makes a request about an issue be about another."""

    def __init__(
        self,
        url: str,
        new_token: Callable[[], Token],
        http: httpx.Client,
        write_interval: float,
        contact: Contact,
        right_of_way: RightOfWay | None = None,
    ) -> None:
        self.url = url.rstrip("/")
        self._new_token, self._http, self._write_interval, self._contact = new_token, http, write_interval, contact
        self._token: Token | None = None
        self._limited_until = 0.0
        self._next_write = 0.0
        self._write_turn = threading.Lock()
        self._right_of_way = right_of_way or RightOfWay()

    def send(self, verb: str, path: str, body: object = None, **query: Any) -> Any:
        return self._exchange(verb, path, body, query)[0]

    def pages(self, path: str, key: str | None = None, /, **query: Any) -> Iterator[list[Any]]:
        """Only the query of a Link header is used, so that none can send the token elsewhere."""
        following: dict[str, Any] | None = {"per_page": PAGE_SIZE, **query}
        while following is not None:
            data, reply = self._exchange("GET", path, None, following)
            page = data.get(key) if key and isinstance(data, dict) else data
            if not isinstance(page, list):
                raise Unavailable("GitHub's answer is not a list")
            yield page
            following = _query_of_next_page(reply, following, len(page))

    def items(self, path: str, key: str | None = None, /, **query: Any) -> Iterator[Any]:
        for page in self.pages(path, key, **query):
            yield from page

    @contextmanager
    def stream(self, path: str) -> Iterator[Iterator[bytes]]:
        """The chunks of a file, which is on another host. httpx does not take the token there."""
        with ExitStack() as held:
            with self.recording():
                request = self._http.stream("GET", self.url + path, headers=self._headers(), follow_redirects=True)
                reply = held.enter_context(request)
                self._raise_for(reply)
                if reply.headers.get("content-type", "").startswith("text/html"):
                    raise Unavailable("GitHub answered with a web page in place of a file")
            yield self._chunks(reply)

    def download(self, path: str, *, max_bytes: int) -> bytes:
        data = bytearray()
        with self.stream(path) as chunks:
            for chunk in chunks:
                data += chunk
                if len(data) > max_bytes:
                    raise Refused(f"the download is larger than {max_bytes:,} bytes")
        return bytes(data)

    def _chunks(self, reply: httpx.Response) -> Iterator[bytes]:
        with self.recording():
            yield from reply.iter_bytes()

    def _exchange(self, verb: str, path: str, body: object, query: dict[str, Any]) -> tuple[Any, httpx.Response]:
        content = None if body is None else json.dumps(body)
        with self.recording():
            headers = {**self._headers(), "Content-Type": "application/json"}
            if verb != "GET":
                self._wait_to_write()
            reply = self._http.request(verb, self.url + path, params=query, content=content, headers=headers)
            self._raise_for(reply)
            is_bare = reply.status_code in (202, 204) and not reply.content
            return None if is_bare else reply.json(), reply

    def _raise_for(self, reply: httpx.Response) -> None:
        if not reply.is_success:
            has_fixed_token = self._token is not None and self._token.expires_at == math.inf
            raise error_for(reply.status_code, reply.headers, reply.read().decode(errors="replace"), has_fixed_token)

    def _headers(self) -> dict[str, str]:
        token = self._token
        if token is None or token.expires_at < time.time() + _RENEWAL_SECONDS:
            token = self._token = self._new_token()
        return {**HEADERS, "Authorization": f"Bearer {token.text}"} if token.text else HEADERS

    def _wait_to_write(self) -> None:
        """Takes the next turn to write. No turn is booked ahead, so an answer to a command gets the first one."""
        while True:
            self._right_of_way.give_way()
            with self._write_turn:
                wait = self._next_write - time.monotonic()
                if wait <= 0:
                    self._next_write = time.monotonic() + self._write_interval
                    return
            time.sleep(wait)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Surrounds a request: keeps to a rate limit, turns httpx's errors into ours, and notes how it went."""
        if time.time() < self._limited_until:
            raise RateLimited(self._limited_until)
        try:
            try:
                yield
            except (OSError, httpx.HTTPError, httpx.InvalidURL) as error:
                raise NoAnswer(f"no usable answer from GitHub ({type(error).__name__})") from None
            except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
                raise Unavailable("no usable answer from GitHub (it is not JSON)") from None
        except (NotFound, Gone, Moved):
            raise
        except (Refused, RateLimited, Unavailable) as failure:
            self._contact.refused_at, self._contact.refusal = time.time(), str(failure)
            if isinstance(failure, RateLimited):
                self._limited_until = failure.until
            else:
                self._token = None  # it may have been revoked, or lack a permission that has been granted since
            raise
        self._contact.succeeded_at = time.time()


def _query_of_next_page(reply: httpx.Response, query: dict[str, Any], count: int) -> dict[str, Any] | None:
    """As the Link header says. A proxy may drop that header, so a full page without one is followed by number."""
    if link := reply.links.get("next"):
        return dict(parse_qsl(urlsplit(link["url"]).query))
    number = int(query.get("page", 1))
    is_numbered = not reply.url.path.endswith("/hook/deliveries")  # those have a cursor
    if count == PAGE_SIZE and not reply.links and is_numbered and number < _LAST_PAGE:
        return {**query, "page": number + 1}
    return None
