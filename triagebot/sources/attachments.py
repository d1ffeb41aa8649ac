"""Fetching the gists and files that a thread links to: from GitHub's own hosts only, and with no credentials."""

import json
import time
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING

from triagebot.decoding import decoded
from triagebot.errors import BadInput
from triagebot.report import parse
from triagebot.report.thread import MAX_NOTEBOOK, MAX_TEXT, Attachment, Thread, check_size
from triagebot.sources.links import Link, links_in

if TYPE_CHECKING:
    import httpx

_HOSTS = {
    "github.com",
    "api.github.com",
    "gist.github.com",
    "gist.githubusercontent.com",
    "raw.githubusercontent.com",
    "objects.githubusercontent.com",
}
_MOST_LINKS, _MOST_FILES_IN_A_GIST, _MOST_REDIRECTS = 5, 5, 3
_SECONDS_IN_ALL = 15  # a verdict should not wait long on a link
_RATE_LIMITED = (403, 429)  # what is private or gone gives 404
_TIMEOUTS = {"connect": 3, "read": 5, "write": 5, "pool": 5}


class _NotNow(Exception):
    """The link may work later."""


def with_attachments(thread: Thread, client: "httpx.Client | None" = None) -> Thread:
    """The thread with the code that it links to. A link that cannot be fetched is left out."""
    return fetch_attachments(thread, client)[0]


def fetch_attachments(thread: Thread, client: "httpx.Client | None" = None) -> tuple[Thread, list[str]]:
    """As `with_attachments`, with the links that were left out for a reason that may pass, such as a rate limit."""
    links = _wanted(thread)
    if not links:
        return thread, []
    import httpx  # most reports have no links, and this takes a tenth of a second

    deadline = time.monotonic() + _SECONDS_IN_ALL
    unavailable: list[str] = []
    with nullcontext(client) if client else httpx.Client() as fetcher:
        for place, link in enumerate(links):
            try:
                thread = _extended(thread, _files(link, _fetch(fetcher, link, deadline)))
            except (httpx.ConnectError, httpx.ConnectTimeout):  # with no network, the next link would fail as slowly
                return thread, unavailable + [rest.url for rest in links[place:]]
            except (httpx.TransportError, _NotNow, json.JSONDecodeError):
                unavailable.append(link.url)
            except (httpx.HTTPError, httpx.InvalidURL, ValueError, RecursionError, BadInput):
                continue
    return thread, unavailable


def _wanted(thread: Thread) -> list[Link]:
    """The body's links matter only if its own code cannot run. A maintainer may ask for any comment's."""
    have = {file.url for file in thread.attachments}
    people = [comment for comment in thread.comments if not comment.is_by_a_bot]
    in_body, in_comments = links_in(thread.body), [link for comment in people for link in links_in(comment.body)]
    if in_body and _needs_no_code(thread):
        in_body = []
    return [link for link in dict.fromkeys(in_body + in_comments) if link.url not in have][:_MOST_LINKS]


def _needs_no_code(thread: Thread) -> bool:
    try:
        spec = parse(thread)
    except BadInput:
        return True
    return spec.runnable or spec.test is not None


def _extended(thread: Thread, files: list[Attachment]) -> Thread:
    extended = thread.model_copy(update={"attachments": [*thread.attachments, *files]})
    check_size(extended)
    return extended


def _fetch(client: "httpx.Client", link: Link, deadline: float) -> bytes:
    import httpx

    url = httpx.URL(link.address)
    for _ in range(_MOST_REDIRECTS + 1):
        if url.scheme != "https" or url.host not in _HOSTS or url.port or url.userinfo:
            break
        if time.monotonic() > deadline:
            raise _NotNow
        # Built apart from the client, so that none of its headers, cookies or credentials go along.
        headers = {"User-Agent": "triagebot", "Accept-Encoding": "identity"}
        request = httpx.Request("GET", url, headers=headers, extensions={"timeout": _TIMEOUTS})
        with closing(client.send(request, stream=True, auth=None, follow_redirects=False)) as response:
            if response.is_server_error or response.status_code in _RATE_LIMITED:
                raise _NotNow
            if not response.has_redirect_location:
                return _capped(
                    response.raise_for_status(),
                    MAX_TEXT if (link.name or "").endswith(".py") else MAX_NOTEBOOK,
                    deadline,
                )
            url = url.join(response.headers["Location"])
    raise BadInput("the link leads away from GitHub")


def _capped(response: "httpx.Response", limit: int, deadline: float) -> bytes:
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise BadInput("a compressed answer could unpack to any size")
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit:
            raise BadInput("the file is too large")
        if time.monotonic() > deadline:
            raise _NotNow
    return bytes(data)


def _files(link: Link, data: bytes) -> list[Attachment]:
    if link.name:
        text = decoded(data)
        return [Attachment(name=link.name, text=text, url=link.url)] if text else []
    gist = json.loads(data)
    files = gist.get("files") if isinstance(gist, dict) else None
    whole = [
        (name, file.get("content"))
        for name, file in (files.items() if isinstance(files, dict) else [])
        if isinstance(file, dict) and not file.get("truncated")
    ]
    code = [
        (name, text)
        for name, text in whole
        if isinstance(text, str) and (name.endswith((".py", ".ipynb")) or "import torch" in text)
    ]
    return [Attachment(name=name, text=text, url=link.url) for name, text in code[:_MOST_FILES_IN_A_GIST]]
