"""Reading an issue and its comments from GitHub's REST API."""

import os
import re
from typing import Any

import httpx

from triagebot.errors import BadInput
from triagebot.report.limits import MAX_PARTS
from triagebot.report.thread import Thread
from triagebot.sources.payloads import thread_from

_PAGE = 100  # the most that GitHub gives
_TIMEOUT = httpx.Timeout(20, connect=5)
_HINTS = {
    401: "GitHub refused the token in GITHUB_TOKEN or GH_TOKEN",
    403: "GitHub refused the request, perhaps for its rate limit; set GITHUB_TOKEN",
    404: "no such issue; a private repository needs GITHUB_TOKEN",
    410: "the issue was deleted",
    429: "GitHub's rate limit is used up; set GITHUB_TOKEN or wait",
}


def fetch_issue(repository: str, number: int) -> Thread:
    name, path = f"{repository}#{number}", f"repos/{repository}/issues/{number}"
    try:
        with github_client() as client:
            issue = _get(client, path, name)
            if not isinstance(issue, dict):
                raise BadInput(f"{name}: GitHub's answer is not an issue")
            comments = _comments(client, path, name) if issue.get("comments") != 0 else []
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise BadInput(f"cannot read {name} from {_api_url()}: {error or type(error).__name__}") from None
    return thread_from(issue | {"comments": comments}, name)


def _api_url() -> str:
    return os.environ.get("TRIAGEBOT_GITHUB_API_URL") or "https://api.github.com"


def github_client() -> httpx.Client:
    headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    if token := (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip():
        if not re.fullmatch(r"[!-~]+", token):  # httpx would quote it in its own error
            raise BadInput("GITHUB_TOKEN or GH_TOKEN holds characters that no token has")
        headers["Authorization"] = f"Bearer {token}"
    # A moved issue redirects. httpx drops the token if that leaves the host.
    return httpx.Client(base_url=_api_url(), headers=headers, timeout=_TIMEOUT, follow_redirects=True)


def _comments(client: httpx.Client, path: str, name: str) -> list[Any]:
    """Pages are asked for by number, so that no Link header can send the token elsewhere."""
    comments: list[Any] = []
    for page in range(1, MAX_PARTS // _PAGE + 2):
        response = _response(client, f"{path}/comments?per_page={_PAGE}&page={page}", name)
        if not isinstance(batch := _json(response, name), list):
            raise BadInput(f"{name}: GitHub's answer is not a list of comments")
        comments += batch
        if not batch or ("next" not in response.links and len(batch) != _PAGE):
            break
    return comments


def _get(client: httpx.Client, path: str, name: str) -> Any:
    return _json(_response(client, path, name), name)


def _response(client: httpx.Client, path: str, name: str) -> httpx.Response:
    response = client.get(path)
    if not response.is_success:
        raise BadInput(f"{name}: {_HINTS.get(response.status_code, f'GitHub answered {response.status_code}')}")
    return response


def _json(response: httpx.Response, name: str) -> Any:
    try:
        return response.json()
    except (ValueError, RecursionError):
        raise BadInput(f"{name}: GitHub's answer is not JSON") from None
