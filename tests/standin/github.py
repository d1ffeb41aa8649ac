"""The stand-in GitHub: the App's identity and its webhook. Installations, issues, commits and Actions are mixed in."""

import hmac
import itertools
import json
import secrets
import ssl
import time
import uuid
from functools import cache
from urllib.parse import parse_qs, urlencode

import httpx
import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.standin.actions import RUNNERS, Actions
from tests.standin.commits import Commits
from tests.standin.description import make
from tests.standin.gists import URL as GISTS_URL
from tests.standin.gists import Gists
from tests.standin.installation import APP_ID, RUNNER_APP_ID, Installation
from tests.standin.issues import REPOSITORY, Issues, iso
from tests.standin.pulls import Pulls
from tests.standin.server import Api, Reply, error, in_process

PUBLIC = ("git/get-commit", "repos/compare-commits-with-basehead", "repos/list-commits")
SLUG = "mps-repro"
SECRET = "a-webhook-secret-for-tests"
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loopback needs none, and loading them is slow


@cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def private_key():
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return _key().private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def signed_headers(name, body, guid, secret=SECRET):
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"X-GitHub-Event": name, "X-GitHub-Delivery": guid, "X-Hub-Signature-256": signature}


class GitHub(Pulls, Installation, Issues, Commits, Actions, Api):
    def __init__(self):
        self.ids = itertools.count(3_000_000_000)  # past 32 bits, as GitHub's are
        self.webhook_url = None
        """Events go here as they happen. With None they are only recorded, as failed deliveries."""
        self.events, self.deliveries, self.manifests = [], [], {}
        self._http = httpx.Client(timeout=10, trust_env=False, verify=NO_CERTIFICATES)
        self.hosts, self.gists = {}, Gists()
        """The clients of the Apps in this process, by address. That of one which is down is None."""
        Pulls.__init__(self)
        Installation.__init__(self)
        Issues.__init__(self)
        Commits.__init__(self)
        Actions.__init__(self)
        Api.__init__(self)

    def close(self):
        Actions.close(self)
        Api.close(self)
        self._http.close()

    def transport(self):
        return in_process({self.url: self._answer, self._blobs.url: self._blob, GISTS_URL: self.gists.answer})

    def client_for(self, url):
        """Returns the client by which GitHub, or a Mac, reaches that address of an App."""
        client = self.hosts.get("/".join(url.split("/")[:3]), self._http)
        if client is None:
            raise httpx.ConnectError("the App is down")
        return client

    def reset(self):
        """Forgets faults and settings, and keeps issues and runs."""
        self._faults, self.files, self.chaos, self.page_size = {}, {}, lambda call: None, 100
        self.runners_are_private, self.tells_run_id, self.listing_lag = True, True, 0

    def emit(self, name, action, repository=REPOSITORY, **parts):
        if (repository == REPOSITORY and not self.is_granted) or (repository == RUNNERS and self.has_runner_app):
            return
        payload = {"action": action, "installation": {"id": self.installation_id}}
        if repository:
            payload["repository"] = self.repository(repository)
        event = {"guid": str(uuid.uuid4()), "name": name, "body": json.dumps(payload | parts).encode()}
        self.events.append(event)
        self.deliver(event, self.webhook_url)

    def deliver(self, event, url):
        try:
            headers = signed_headers(event["name"], event["body"], event["guid"])
            status = self.client_for(url).post(url, content=event["body"], headers=headers).status_code if url else 0
        except httpx.TransportError:
            status = 0
        payload = json.loads(event["body"])
        self.deliveries.append(
            make(
                "hook-delivery",
                id=next(self.ids),
                guid=event["guid"],
                event=event["name"],
                action=payload["action"],
                status_code=status,
                delivered_at=iso(time.time()),
                request={"headers": {}, "payload": payload},
            )
        )
        return status

    def authenticate(self, call):
        credential = call.credential
        if call.headers.get("x-github-api-version") != "2022-11-28":
            self.violations.append(f"{call.operation} names no API version")
        is_public = call.operation in PUBLIC and not credential
        if is_public or call.operation == "apps/create-from-manifest":
            return
        if call.operation.startswith("apps/") and not call.path.endswith("/installation/repositories"):
            try:
                claims = jwt.decode(credential, _key().public_key(), ["RS256"])
                if claims.get("iss") not in (str(APP_ID), str(RUNNER_APP_ID)):
                    raise jwt.InvalidIssuerError
            except jwt.InvalidTokenError:
                raise error(401, "A JSON web token could not be decoded") from None
            assert claims["exp"] <= time.time() + 600
            call.app_id = int(claims["iss"])
        elif credential not in self.tokens:
            raise error(401, "Bad credentials")

    def outside_the_api(self, call):
        """The page that creates an App, with a person who says yes."""
        if call.method != "POST" or not call.path.endswith("/settings/apps/new"):
            self.violations.append(f"{call.method} {call.path} is not in the description")
            return error(404, "Not Found")
        code, manifest = secrets.token_hex(8), json.loads(parse_qs(call.data.decode())["manifest"][0])
        self.manifests[code] = manifest
        back = urlencode({"code": code, "state": call.query["state"]})
        return Reply(302, None, {"Location": f"{manifest['redirect_url']}?{back}"})

    def apps_create_from_manifest(self, call, code):
        if code not in self.manifests:
            raise error(404, "Not Found")
        secret = SECRET if "hook_attributes" in self.manifests[code] else None
        credentials = {"pem": private_key(), "webhook_secret": secret, "client_id": "id", "client_secret": "secret"}
        dispatches = self.manifests[code]["default_permissions"].get("actions") == "write"
        call.app_id = RUNNER_APP_ID if dispatches else APP_ID
        return Reply(201, self.apps_get_authenticated(call) | credentials)

    def apps_get_authenticated(self, call):
        slug = SLUG if call.app_id == APP_ID else f"{SLUG}-runners"
        return make("integration", id=call.app_id, slug=slug, html_url=f"{self.url}/apps/{slug}")

    def apps_list_webhook_deliveries(self, call):
        listed = [d for d in reversed(self.deliveries) if "status" not in call.query or d["status_code"] // 100 != 2]
        items = [{key: delivery[key] for key in make("hook-delivery-item")} for delivery in listed]
        return self.paged(call, items, cursor="cursor")

    def apps_get_webhook_delivery(self, call, delivery_id):
        return next(delivery for delivery in self.deliveries if delivery["id"] == int(delivery_id))
