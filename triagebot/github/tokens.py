"""Connections under a person's token, or under none: for the command line, and for another repository's artifacts."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from triagebot.errors import BadInput
from triagebot.github.connection import TIMEOUT_SECONDS, Connection, Contact, Token
from triagebot.github.errors import GitHubError, RateLimited
from triagebot.settings import Settings

CONNECT_SECONDS = 5


def token_connection(api_url: str, token: str, http: httpx.Client) -> Connection:
    """With an empty token, the requests are anonymous."""
    return Connection(api_url, lambda: Token(token, math.inf), http, 0, Contact())


@contextmanager
def personal_connection(token: str | None = None, *, seconds: float = TIMEOUT_SECONDS) -> Iterator[Connection]:
    """To the API address in the settings. The token defaults to GITHUB_TOKEN or GH_TOKEN, and may be absent."""
    api_url = Settings.load().github_api_url
    timeout = httpx.Timeout(seconds, connect=CONNECT_SECONDS)
    # A moved issue redirects. httpx drops the token if that leaves the host.
    with httpx.Client(timeout=timeout, follow_redirects=True) as http:
        yield token_connection(api_url, token or token_in_environment(), http)


def explained(error: GitHubError) -> str:
    """The failure, with what a person at the command line can do about it."""
    if isinstance(error, RateLimited):
        return "GitHub's rate limit is used up; set GITHUB_TOKEN or wait"
    if error.status == 401:
        return "GitHub refused the token in GITHUB_TOKEN or GH_TOKEN"
    if error.status in (403, 404):
        return f"{error}; a private repository and a higher rate limit need GITHUB_TOKEN"
    return str(error)


def token_in_environment() -> str:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]*", token):  # httpx would quote it in its own error
        raise BadInput("GITHUB_TOKEN or GH_TOKEN holds characters that no token has")
    return token
