"""GitHub as the App sees it: its installations and its webhook's deliveries."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth

from triagebot.errors import BadInput
from triagebot.github.actions import Workflow
from triagebot.github.commits import Commits
from triagebot.github.connection import TIMEOUT_SECONDS, Connection
from triagebot.github.errors import Refused
from triagebot.github.issues import Issues
from triagebot.github.models import HookDelivery, Installation, Repository


class GitHubApp:
    def __init__(self, api_url: str, app_id: str, private_key: str, *, write_interval: float = 1) -> None:
        _check_key(private_key)
        self._url, self._write_interval = api_url, write_interval
        self._http = httpx.Client(timeout=TIMEOUT_SECONDS)
        self._auth = Auth.AppAuth(app_id, private_key)
        self._connection = self._connect(lambda: self._auth)
        self._installations: dict[int, Connection] = {}
        self._slug: str | None = None

    def slug(self) -> str | None:
        """The name by which people mention the App."""
        if self._slug is None:
            with suppress(Refused):
                self._slug = self._connection.send("GET", "/app").get("slug")
        return self._slug

    def installation_id(self, repository: str) -> int:
        return Installation.model_validate(self._connection.send("GET", f"/repos/{repository}/installation")).id

    def issues(self, repository: str, installation_id: int) -> Issues:
        return Issues(self._installation(installation_id), repository)

    def commits(self, repository: str, installation_id: int) -> Commits:
        return Commits(self._installation(installation_id), repository)

    def workflow(self, repository: str, installation_id: int, file: str) -> Workflow:
        return Workflow(self._installation(installation_id), repository, file)

    def repositories(self) -> Iterator[tuple[Installation, Repository]]:
        for installation in map(Installation.model_validate, self._connection.items("/app/installations")):
            if not installation.suspended_at:
                for found in self._installation(installation.id).items("/installation/repositories", "repositories"):
                    yield installation, Repository.model_validate(found)

    def failed_deliveries(self, since: float) -> list[HookDelivery]:
        """Oldest first, from `since` or somewhat earlier."""
        found: list[HookDelivery] = []
        for page in self._connection.pages("/app/hook/deliveries", status="failure"):
            found += map(HookDelivery.model_validate, page)
            if found and found[-1].delivered_at < since:
                break
        return [delivery for delivery in reversed(found) if not 200 <= delivery.status_code < 300]

    def delivery_payload(self, delivery: HookDelivery) -> Any:
        return self._connection.send("GET", f"/app/hook/deliveries/{delivery.id}")["request"]["payload"]

    def close(self) -> None:
        self._http.close()

    def _installation(self, id: int) -> Connection:
        if id not in self._installations:
            self._installations.setdefault(id, self._connect(lambda: self._auth.get_installation_auth(id)))
        return self._installations[id]

    def _connect(self, auth: Callable[[], Auth.Auth]) -> Connection:
        return Connection(self._url, auth, self._http, self._write_interval)


def _check_key(pem: str) -> None:
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise BadInput("the App's private key is not an RSA key in PEM form; use the .pem file that GitHub gave you")
