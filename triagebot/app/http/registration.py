"""`triagebot setup`: a page on loopback sends the browser to GitHub with a manifest, and receives the new App."""

import hmac
import json
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from pydantic import ValidationError

from triagebot.app.http.listener import listen
from triagebot.errors import BadInput, TriageError
from triagebot.github import manifest
from triagebot.github.errors import GitHubError
from triagebot.settings import settings_file, with_values
from triagebot.templating import template_environment

_UNEXPECTED_REPLY = (
    "The reply from {} holds no App's credentials. Check that TRIAGEBOT_GITHUB_API_URL is GitHub's API and that no "
    "proxy answers in its place, then reload. If GitHub lists the new App already, delete it there and start again."
)


@dataclass(frozen=True)
class Registration:
    api_url: str
    name: str
    organization: str | None = None
    webhook_url: str | None = None
    runner_repository: str | None = None
    pull_requests: bool = False


def register(registration: Registration, port: int, show: Callable[[str], None]) -> manifest.Credentials:
    """Calls `show` with the address to open, and returns when the App exists and its settings are written.

    With a runner repository, the page goes on to a second App, which starts the jobs there.
    """
    folder = settings_file().parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # GitHub tells the key only once, so there must be a place for it.
    if not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write to {folder}")
    with listen("127.0.0.1", port) as listener:
        flow = _Flow(registration, f"http://127.0.0.1:{listener.getsockname()[1]}")
        show(f"{flow.origin}/?state={flow.state}")
        flow.server.run([listener])
    if flow.credentials is None:
        raise TriageError("stopped before the App was created")
    if flow.wants_runner_app:
        raise TriageError("stopped before the runners' App was created; docs/runner.md says how to add it by hand")
    return flow.credentials


class _Flow:
    def __init__(self, registration: Registration, origin: str) -> None:
        self.registration, self.origin, self.state = registration, origin, secrets.token_urlsafe(24)
        self.credentials: manifest.Credentials | None = None
        self.wants_runner_app = False
        self._used_code = ""
        self._unsaved: manifest.Credentials | None = None
        app = FastAPI(openapi_url=None)
        app.get("/")(self.start)
        app.get("/created")(self.finish)
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def start(self, state: str = "", personal: bool = False) -> HTMLResponse:
        if not self._is_ours(state):
            return _page("problem", 403, problem="Open the address that the command printed.")
        wish = self.registration
        organization = wish.organization
        if self.wants_runner_app:
            organization = None if personal else self._organization_of_the_runners()
        description = manifest.manifest(
            manifest.runner_app_name(wish.name) if self.wants_runner_app else wish.name,
            homepage=f"{manifest.web_url(wish.api_url)}/{organization or ''}",
            redirect_url=f"{self.origin}/created",
            webhook_url=wish.webhook_url,
            actions=self.wants_runner_app,
            pull_requests=wish.pull_requests,
        )
        action = manifest.registration_url(wish.api_url, organization, self.state)
        may_be_personal = organization and organization != wish.organization
        return _page(
            "start",
            action=action,
            manifest=description,
            manifest_json=json.dumps(description),
            organization=organization,
            personal_url=f"/?state={self.state}&personal=true" if may_be_personal else None,
        )

    def _organization_of_the_runners(self) -> str | None:
        """Returns the owner of the runner repository, on which alone a private App of theirs can be installed.

        None stands for the person's own account, which is known only if it owns the first App.
        """
        assert self.credentials and self.registration.runner_repository
        owner = self.registration.runner_repository.partition("/")[0]
        first_owner = self.credentials.owner
        if not self.registration.organization and first_owner and first_owner.login.lower() == owner.lower():
            return None
        return owner

    def finish(self, code: str = "", state: str = "") -> HTMLResponse:
        if not (self._is_ours(state) and code):
            return _page("problem", 403, problem="This answer does not belong to this set-up.")
        if self.credentials and code == self._used_code:  # the page was reloaded between the two Apps
            return self._done(self.credentials)
        try:
            # GitHub tells the key only once, so it is kept for another try at saving it.
            credentials = self._unsaved = self._unsaved or manifest.convert(self.registration.api_url, code)
        except GitHubError as error:
            return _page("problem", 502, problem=f"{error}. Reload to try again; the code lasts an hour.")
        except ValidationError:
            return _page("problem", 502, problem=_UNEXPECTED_REPLY.format(self.registration.api_url))
        try:
            if self.wants_runner_app:
                _save_runner_app(credentials)
            else:
                _save(self.registration, credentials)
        except (OSError, BadInput) as error:
            problem = f"The App was created, but its settings could not be saved: {error}. Mend that and reload."
            return _page("problem", 500, problem=f"{problem} Leave the command running, since only it has the key.")
        self._unsaved, self._used_code = None, code
        self.wants_runner_app = self.credentials is None and self.registration.runner_repository is not None
        self.credentials, self.server.should_exit = self.credentials or credentials, not self.wants_runner_app
        return self._done(credentials)

    def _done(self, created: manifest.Credentials) -> HTMLResponse:
        assert self.credentials
        if self.wants_runner_app:
            return _page("halfway", next_url=f"/?state={self.state}")
        return _page(
            "done",
            app_url=self.credentials.html_url,
            runner_app_url=created.html_url,
            runner_repository=self.registration.runner_repository,
        )

    def _is_ours(self, state: str) -> bool:
        return hmac.compare_digest(state.encode(errors="replace"), self.state.encode())


def _page(name: str, status: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(template_environment().get_template(f"pages/setup/{name}.html.j2").render(**values), status)


def _save(registration: Registration, credentials: manifest.Credentials) -> None:
    secret = credentials.webhook_secret if registration.webhook_url else None
    values = {
        "APP_ID": credentials.id,
        "PRIVATE_KEY_FILE": _save_key(credentials),
        "WEBHOOK_SECRET": secret and secret.get_secret_value(),
        "GITHUB_API_URL": registration.api_url,
        "RUNNER_REPOSITORY": registration.runner_repository,
    }
    webhook_url = registration.webhook_url or ""
    if registration.pull_requests and webhook_url.endswith("/webhook"):
        values["PUBLIC_URL"] = webhook_url.removesuffix("/webhook")
    _write_privately(settings_file(), with_values(values))


def _save_runner_app(credentials: manifest.Credentials) -> None:
    values = {"RUNNER_APP_ID": credentials.id, "RUNNER_PRIVATE_KEY_FILE": _save_key(credentials)}
    _write_privately(settings_file(), with_values(values))


def _save_key(credentials: manifest.Credentials) -> Path:
    key_file = settings_file().with_name(f"private-key-{credentials.id}.pem")
    _write_privately(key_file, credentials.pem.get_secret_value())
    return key_file


def _write_privately(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
