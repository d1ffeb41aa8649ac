"""GitHub's failures, sorted by what the caller should do next."""

import json
import re
import time
from collections.abc import Mapping

from triagebot.errors import TriageError

# GitHub's advice for a secondary limit that names no time.
_UNSTATED_WAIT_SECONDS = 60
# What a 422 says when the request was sound, but came too soon after others or after the issue was opened.
_PASSING = re.compile(r"submitted too quickly|\babuse\b|could not resolve to a node", re.IGNORECASE)


class GitHubError(TriageError):
    """The root of GitHub's failures."""

    status: int | None = None
    """Of GitHub's answer, if there was one."""


class Unavailable(GitHubError):
    """Try again later. A write may or may not have taken effect."""


class NoAnswer(Unavailable):
    """The server was out of reach, or broke off."""


class RateLimited(GitHubError):
    """The request had no effect, and none should be sent before `until`."""

    def __init__(self, until: float) -> None:
        super().__init__("GitHub's rate limit was reached")
        self.until = until


class Refused(GitHubError):
    """The request had no effect, and sending it again will not help."""


class NotFound(Refused):
    """It does not exist, or the App may not see it."""


class Gone(Refused):
    """It was deleted, or has expired."""


class Moved(Refused):
    """It was transferred or renamed."""


class NotInstalled(Refused):
    """The installation was removed or suspended. The App may have been installed anew, under another id."""


def error_for(status: int, headers: Mapping[str, str], body: str, has_fixed_token: bool = False) -> GitHubError:
    """`headers` are looked up in lower case."""
    error = _sorted_error(status, headers, body, has_fixed_token)
    error.status = status
    return error


def _sorted_error(status: int, headers: Mapping[str, str], body: str, has_fixed_token: bool) -> GitHubError:
    message = f"GitHub answered {status}: {_message(body)}".removesuffix(": ")
    if status in (403, 429) and (until := _limited_until(status, headers, message)):
        return RateLimited(until)
    # For the App, a 401 is an expired token or a key being replaced, and both pass.
    if status >= 500 or status == 408 or (status == 401 and not has_fixed_token):
        return Unavailable(message)
    if status == 422 and _PASSING.search(message):
        return Unavailable(message)
    if status < 400:
        return Moved(message)
    return {404: NotFound, 410: Gone}.get(status, Refused)(message)


def _limited_until(status: int, headers: Mapping[str, str], message: str) -> float | None:
    now = time.time()
    if (wait := headers.get("retry-after", "")).isdecimal():
        return now + int(wait)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset), now + 1)
    if status == 429 or "rate limit" in message.lower():
        return now + _UNSTATED_WAIT_SECONDS
    return None


def _message(body: str) -> str:
    """With the entries of `errors`, since the message of a 422 is only "Validation Failed"."""
    try:
        answer = json.loads(body)
        parts = [answer["message"], *map(_detail, answer.get("errors") or [])]
    except (ValueError, KeyError, TypeError):
        return ""
    return " ".join(": ".join(map(str, parts)).split())[:300]


def _detail(error: object) -> str:
    if not isinstance(error, dict):
        return str(error)
    return " ".join(str(error[key]) for key in ("field", "code", "message") if error.get(key))
