"""GitHub as the App sees it: its identity, its installations and its webhook's deliveries."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth, GithubException, GithubIntegration

from triagebot.errors import BadInput
from triagebot.github.actions import Workflow
from triagebot.github.artifacts import Artifacts
from triagebot.github.commits import Commits
from triagebot.github.connection import API_VERSION, PAGE_SIZE, TIMEOUT_SECONDS, Connection, Contact, Token
from triagebot.github.errors import NoAnswer, NotFound, NotInstalled, Refused, Unavailable, error_for
from triagebot.github.issues import Issues
from triagebot.github.models import HookDelivery, Identity, Installation, InstallationToken, Repository
from triagebot.github.pulls import Pulls
from triagebot.github.right_of_way import RightOfWay
from triagebot.github.tokens import token_connection

_JWT_SECONDS = 300  # GitHub takes one that ends at most ten minutes ahead, by its own clock


class GitHubApp:
    """PyGithub asks for the App's identity, installations and tokens. Every other request goes through `http`."""

    def __init__(
        self,
        api_url: str,
        app_id: str,
        private_key: str,
        *,
        write_interval: float = 1,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        sign = partial(jwt.encode, key=_rsa_key(private_key), algorithm="RS256")  # so that the key is parsed once
        self._auth = Auth.AppAuth(app_id, sign_func=sign, jwt_expiry=_JWT_SECONDS)
        self._url, self._write_interval = api_url.rstrip("/"), write_interval
        self.http = httpx.Client(timeout=TIMEOUT_SECONDS, transport=transport)
        """It holds no credentials."""
        self.contact = Contact()
        self.right_of_way = RightOfWay()
        self._connection = Connection(api_url, self._jwt, self.http, 0, self.contact)
        self._installations: dict[int, Connection] = {}
        self._by_token: dict[str, Connection] = {}
        self._slug: str | None = None

    def identity(self) -> Identity:
        """Asks GitHub. A wrong id or key raises Unavailable (401) or NotFound."""
        with self._connection.recording(), self._integration() as integration:
            return Identity.model_validate(integration.get_app().raw_data)

    def slug(self) -> str | None:
        """The name by which people mention the App."""
        if self._slug is None:
            with suppress(Refused):
                self._slug = self.identity().slug
        return self._slug

    def installation(self, repository: str) -> Installation:
        with self._connection.recording(), self._integration() as integration:
            return Installation.model_validate(integration.get_repo_installation(*repository.split("/")).raw_data)

    def installations(self) -> list[Installation]:
        with self._connection.recording(), self._integration() as integration:
            return [Installation.model_validate(found.raw_data) for found in integration.get_installations()]

    def repositories(self, installation: Installation) -> list[Repository]:
        """Lists those that the installation grants. A suspended or removed one grants none."""
        if installation.suspended_at:
            return []
        try:
            listed = self._installation(installation.id).items("/installation/repositories", "repositories")
            return [Repository.model_validate(repository) for repository in listed]
        except NotInstalled:
            return []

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
        connection = self._by_token.setdefault(token, token_connection(self._url, token, self.http))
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
        self.http.close()

    def _installation(self, id: int) -> Connection:
        if id not in self._installations:
            new_token = partial(self._installation_token, id)
            connection = Connection(
                self._url, new_token, self.http, self._write_interval, self.contact, self.right_of_way
            )
            self._installations.setdefault(id, connection)
        return self._installations[id]

    def _jwt(self) -> Token:
        return Token(self._auth.token, time.time() + _JWT_SECONDS)

    def _installation_token(self, id: int) -> Token:
        """Asks for a new token. A 404 here must not pass for one on the file or the issue that it was wanted for."""
        try:
            with self._integration() as integration:
                token = InstallationToken.model_validate(integration.get_access_token(id).raw_data)
        except Refused as refusal:
            if isinstance(refusal, NotFound) or "suspended" in str(refusal):
                raise NotInstalled(f"the App's installation {id} was removed or suspended") from None
            raise
        return Token(token.token, token.expires_at)

    @contextmanager
    def _integration(self) -> Iterator[GithubIntegration]:
        """Makes a client for one call, since threads cannot share PyGithub's, and turns its errors into ours."""
        integration = GithubIntegration(
            auth=self._auth,
            base_url=self._url,
            timeout=TIMEOUT_SECONDS,
            user_agent="triagebot",
            per_page=PAGE_SIZE,
            seconds_between_requests=None,
            seconds_between_writes=None,
            api_version=API_VERSION,
        )
        try:
            with closing(integration):
                yield integration
        except GithubException as error:
            raise error_for(error.status, error.headers or {}, json.dumps(error.data)) from None
        except OSError as error:  # which those of requests are
            raise NoAnswer(f"no usable answer from GitHub ({type(error).__name__})") from None
        except (ValueError, TypeError, KeyError, AttributeError, AssertionError, RuntimeError):
            raise Unavailable("no usable answer from GitHub (it is not of the usual form)") from None


def _rsa_key(pem: str) -> RSAPrivateKey:
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise BadInput("the App's private key is not an RSA key in PEM form; use the .pem file that GitHub gave you")
    return key
