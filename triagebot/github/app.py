"""GitHub as the App sees it: its identity, its installations and its webhook's deliveries."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from triagebot.errors import BadInput
from triagebot.github.actions import Workflow
from triagebot.github.artifacts import Artifacts
from triagebot.github.commits import Commits
from triagebot.github.connection import TIMEOUT_SECONDS, Connection, Contact, Token
from triagebot.github.errors import NotFound, NotInstalled, Refused
from triagebot.github.issues import Issues
from triagebot.github.models import HookDelivery, Identity, Installation, InstallationToken, Repository
from triagebot.github.pulls import Pulls
from triagebot.github.tokens import token_connection

# GitHub takes a JWT that ends at most ten minutes ahead, by its own clock.
_JWT_SECONDS, _CLOCK_SKEW_SECONDS = 300, 60


class GitHubApp:
    def __init__(self, api_url: str, app_id: str, private_key: str, *, write_interval: float = 1) -> None:
        self._app_id, self._key = app_id, _rsa_key(private_key)
        self._url, self._write_interval = api_url, write_interval
        self._http = httpx.Client(timeout=TIMEOUT_SECONDS)
        self.contact = Contact()
        self._connection = Connection(api_url, self._jwt, self._http, 0, self.contact)
        # Apart from `contact`: a token that is granted says nothing about the call that needed it.
        self._token_connection = Connection(api_url, self._jwt, self._http, 0, Contact())
        self._installations: dict[int, Connection] = {}
        self._by_token: dict[str, Connection] = {}
        self._slug: str | None = None

    def identity(self) -> Identity:
        """Asks GitHub. A wrong id or key raises Unavailable (401) or NotFound."""
        return Identity.model_validate(self._connection.send("GET", "/app"))

    def slug(self) -> str | None:
        """The name by which people mention the App."""
        if self._slug is None:
            with suppress(Refused):
                self._slug = self.identity().slug
        return self._slug

    def installation(self, repository: str) -> Installation:
        return Installation.model_validate(self._connection.send("GET", f"/repos/{repository}/installation"))

    def installation_id(self, repository: str) -> int:
        return self.installation(repository).id

    def installations(self) -> list[tuple[Installation, list[Repository]]]:
        """Each with the repositories that it grants. A suspended one grants none."""
        found = []
        for installation in map(Installation.model_validate, self._connection.items("/app/installations")):
            granted = []
            if not installation.suspended_at:
                with suppress(NotInstalled):  # since the list was made
                    listed = self._installation(installation.id).items("/installation/repositories", "repositories")
                    granted = [Repository.model_validate(repository) for repository in listed]
            found.append((installation, granted))
        return found

    def repositories(self) -> Iterator[tuple[Installation, Repository]]:
        for installation, repositories in self.installations():
            for repository in repositories:
                yield installation, repository

    def issues(self, repository: str, installation_id: int) -> Issues:
        return Issues(self._installation(installation_id), repository)

    def commits(self, repository: str, installation_id: int) -> Commits:
        return Commits(self._installation(installation_id), repository)

    def pulls(self, repository: str, installation_id: int) -> Pulls:
        return Pulls(self._installation(installation_id), repository)

    def artifacts(self, repository: str, installation_id: int, token: str | None = None) -> Artifacts:
        """`token` reads them in the installation's place."""
        if not token:
            return Artifacts(self._installation(installation_id), repository)
        # Kept, since a connection remembers its rate limit.
        connection = self._by_token.setdefault(token, token_connection(self._url, token, self._http))
        return Artifacts(connection, repository)

    def workflow(self, repository: str, installation_id: int, file: str) -> Workflow:
        return Workflow(self._installation(installation_id), repository, file)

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
            new_token = partial(self._installation_token, id)
            connection = Connection(self._url, new_token, self._http, self._write_interval, self.contact)
            self._installations.setdefault(id, connection)
        return self._installations[id]

    def _jwt(self) -> Token:
        now = int(time.time())
        claims = {"iss": self._app_id, "iat": now - _CLOCK_SKEW_SECONDS, "exp": now + _JWT_SECONDS}
        return Token(jwt.encode(claims, self._key, "RS256"), now + _JWT_SECONDS)

    def _installation_token(self, id: int) -> Token:
        """A 404 here must not pass for one on the file or the issue that the token was wanted for."""
        try:
            granted = self._token_connection.send("POST", f"/app/installations/{id}/access_tokens")
        except Refused as refusal:
            if isinstance(refusal, NotFound) or "suspended" in str(refusal):
                raise NotInstalled(f"the App's installation {id} was removed or suspended") from None
            raise
        token = InstallationToken.model_validate(granted)
        return Token(token.token, token.expires_at)


def _rsa_key(pem: str) -> RSAPrivateKey:
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise BadInput("the App's private key is not an RSA key in PEM form; use the .pem file that GitHub gave you")
    return key
