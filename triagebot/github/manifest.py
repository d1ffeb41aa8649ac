"""Creating an App from a manifest."""

from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from pydantic import SecretStr

from triagebot.github.connection import HEADERS, TIMEOUT_SECONDS
from triagebot.github.errors import Unavailable, error_for
from triagebot.github.models import Model

_MAX_NAME_CHARACTERS = 34
_RUNNER_SUFFIX = "-runners"


class Owner(Model):
    login: str = ""
    """An enterprise has none."""


class Credentials(Model):
    id: int
    html_url: str
    owner: Owner | None = None
    pem: SecretStr
    webhook_secret: SecretStr | None = None


def manifest(
    name: str, *, homepage: str, redirect_url: str, webhook_url: str | None, actions: bool, pull_requests: bool = False
) -> dict[str, Any]:
    """Describes the App that comments, or with `actions` the one that starts jobs.

    They are two because every repository that installs an App grants all of its permissions and sends all its events.
    With `pull_requests`, the one that comments may also do so on pull requests, and download the wheels of their CI.
    """
    hook: dict[str, Any] = {}
    if actions:
        description = "Starts triagebot's jobs in its runner repository."
        permissions = {"actions": "write", "metadata": "read"}
    else:
        description = "Reproduces MPS bug reports on several builds of PyTorch."
        # Contents is for .github/triagebot.yml and the fixing commits, and metadata for a commenter's permission.
        permissions = {"issues": "write", "contents": "read", "metadata": "read"}
        if pull_requests:
            permissions |= {"pull_requests": "write", "actions": "read"}
        if webhook_url:
            hook = {
                "hook_attributes": {"url": webhook_url},
                "default_events": ["issues", "issue_comment", "repository"],
            }
    return {
        "name": name,
        "description": description,
        "url": homepage,
        "redirect_url": redirect_url,
        "public": False,
        "default_permissions": permissions,
        **hook,
    }


def runner_app_name(name: str) -> str:
    return name[: _MAX_NAME_CHARACTERS - len(_RUNNER_SUFFIX)] + _RUNNER_SUFFIX


def web_url(api_url: str) -> str:
    url = urlsplit(api_url)
    return f"{url.scheme}://{url.netloc.removeprefix('api.')}"


def registration_url(api_url: str, organization: str | None, state: str) -> str:
    owner = f"/organizations/{quote(organization, safe='')}" if organization else ""
    return f"{web_url(api_url)}{owner}/settings/apps/new?state={state}"


def convert(api_url: str, code: str) -> Credentials:
    """Trades the code that the browser came back with for the new App's credentials."""
    url = f"{api_url.rstrip('/')}/app-manifests/{quote(code, safe='')}/conversions"
    try:
        reply = httpx.post(url, headers=HEADERS, timeout=TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        raise Unavailable(f"no answer from GitHub ({type(error).__name__})") from None
    if not reply.is_success:
        raise error_for(reply.status_code, reply.headers, reply.text)
    return Credentials.model_validate_json(reply.content)
