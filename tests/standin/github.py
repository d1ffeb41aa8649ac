"""The stand-in GitHub: the App's identity and its webhook. Issues, commits and Actions are mixed in."""

import hmac
import itertools
import json
import secrets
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
from tests.standin.issues import REPOSITORY, Issues, iso, user
from tests.standin.server import Api, Reply, error

APP_ID, INSTALLATION_ID, SLUG = 4242, 5_000_000_007, "mps-repro"
SECRET = "a-webhook-secret-for-tests"


@cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _installation():
    return make("installation", id=INSTALLATION_ID, account=make("enterprise", **user("pytorch")))


def private_key():
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return _key().private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def signed_headers(name, body, guid, secret=SECRET):
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"X-GitHub-Event": name, "X-GitHub-Delivery": guid, "X-Hub-Signature-256": signature}


class GitHub(Issues, Commits, Actions, Api):
    def __init__(self):
        self.ids = itertools.count(3_000_000_000)  # past 32 bits, as GitHub's are
        self.webhook_url = None
        """Events go here as they happen. With None they are only recorded, as failed deliveries."""
        self.events, self.deliveries, self.tokens, self.manifests = [], [], set(), {}
        self._http = httpx.Client(timeout=10, trust_env=False)
        Issues.__init__(self)
        Commits.__init__(self)
        Actions.__init__(self)
        Api.__init__(self)

    def close(self):
        Actions.close(self)
        Api.close(self)
        self._http.close()

    def reset(self):
        """Forgets faults and settings, and keeps issues and runs."""
        self._faults, self.files, self.chaos, self.page_size = {}, {}, lambda call: None, 100
        self.runners_are_private, self.tells_run_id, self.listing_lag = True, True, 0

    def emit(self, name, action, repository=REPOSITORY, **parts):
        payload = {"action": action, "repository": self.repository(repository), "installation": {"id": INSTALLATION_ID}}
        event = {"guid": str(uuid.uuid4()), "name": name, "body": json.dumps(payload | parts).encode()}
        self.events.append(event)
        self.deliver(event, self.webhook_url)

    def deliver(self, event, url):
        try:
            headers = signed_headers(event["name"], event["body"], event["guid"])
            status = self._http.post(url, content=event["body"], headers=headers).status_code if url else 0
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

    def repository(self, name, schema="repository"):
        private = name == RUNNERS and self.runners_are_private
        return make(schema, id=sum(name.encode()), full_name=name, private=private, default_branch="trunk")

    def authenticate(self, call):
        credential = call.headers.get("authorization", "").partition(" ")[2]
        if call.headers.get("x-github-api-version") != "2022-11-28":
            self.violations.append(f"{call.operation} names no API version")
        is_public = call.operation in ("git/get-commit", "repos/compare-commits-with-basehead") and not credential
        if is_public or call.operation == "apps/create-from-manifest":
            return
        if call.operation.startswith("apps/") and not call.path.startswith("/installation/"):
            try:
                claims = jwt.decode(credential, _key().public_key(), ["RS256"], issuer=str(APP_ID))
            except jwt.InvalidTokenError:
                raise error(401, "A JSON web token could not be decoded") from None
            assert claims["exp"] <= time.time() + 600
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
        return Reply(201, self.apps_get_authenticated(call) | credentials)

    def apps_get_authenticated(self, call):
        return make("integration", id=APP_ID, slug=SLUG, html_url=f"{self.url}/apps/{SLUG}")

    def apps_create_installation_access_token(self, call, installation_id):
        if int(installation_id) != INSTALLATION_ID:
            raise error(404, "Not Found")
        self.tokens.add(
            token := f"ghs_{APP_ID}_eyJ{secrets.token_hex(8)}.{secrets.token_hex(8)}.{secrets.token_hex(8)}"
        )
        return Reply(201, {"token": token, "expires_at": iso(time.time() + 3600)})

    def apps_get_repo_installation(self, call, owner, repo):
        if f"{owner}/{repo}" not in (REPOSITORY, RUNNERS):
            raise error(404, "Not Found")
        return _installation()

    def apps_list_installations(self, call):
        return self.paged(call, [_installation()])

    def apps_list_repos_accessible_to_installation(self, call):
        return self.paged(call, [self.repository(REPOSITORY), self.repository(RUNNERS)], "repositories")

    def apps_list_webhook_deliveries(self, call):
        listed = [d for d in reversed(self.deliveries) if "status" not in call.query or d["status_code"] // 100 != 2]
        items = [{key: delivery[key] for key in make("hook-delivery-item")} for delivery in listed]
        return self.paged(call, items, cursor="cursor")

    def apps_get_webhook_delivery(self, call, delivery_id):
        return next(delivery for delivery in self.deliveries if delivery["id"] == int(delivery_id))

    def repos_get(self, call, owner, repo):
        return self.repository(f"{owner}/{repo}", "full-repository")
