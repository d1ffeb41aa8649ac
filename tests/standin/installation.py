"""The stand-in's installations: what owners do to the watched repository, and what the API then answers."""

import secrets
import time

from tests.standin.actions import RUNNERS
from tests.standin.description import make
from tests.standin.issues import REPOSITORY, iso, user
from tests.standin.server import Reply, error

APP_ID, INSTALLATION_ID = 4242, 5_000_000_007
RUNNER_APP_ID, RUNNER_INSTALLATION_ID = 4243, 5_000_000_008


class Installation:
    def __init__(self):
        self.name, self.former_names = REPOSITORY, set()
        self.repository_id = sum(REPOSITORY.encode())
        self.is_private, self.is_granted = False, True
        self.installation_id = INSTALLATION_ID
        self.has_runner_app = False
        """The runner repository belongs to a second App, and the first may not use Actions."""
        self.tokens, self._runner_tokens = set(), set()

    # What owners do

    def reinstall(self, *, announce=True):
        with self.lock:
            self.installation_id = next(self.ids)
            self.tokens.clear()
        if announce:
            self.emit("installation", "created", None)

    def grant(self, granted, *, announce=True):
        self.is_granted = granted
        if announce:
            self.emit("installation_repositories", "added" if granted else "removed", None)

    def make_private(self, private=True, *, announce=True):
        self.is_private = private
        if announce:
            self.emit("repository", "privatized" if private else "publicized")

    def rename(self, name, *, announce=True):
        with self.lock:
            for item in (*self.issues.values(), *self.comments):
                item["html_url"] = item["html_url"].replace(f"/{self.name}/", f"/{name}/")
            self.name, self.former_names = name, (self.former_names | {self.name}) - {name}
        if announce:
            self.emit("repository", "renamed")

    # The API

    def repository(self, name, schema="repository"):
        if name in (REPOSITORY, self.name):
            id, name, private = self.repository_id, self.name, self.is_private
        else:
            id, private = sum(name.encode()), name == RUNNERS and self.runners_are_private
        return make(schema, id=id, full_name=name, private=private, default_branch="trunk")

    def admit(self, call, name):
        """Raises what GitHub answers before it looks at a request about the repository `name`."""
        if name in self.former_names:
            moved = call.path.replace(f"/repos/{name}", f"/repositories/{self.repository_id}")
            raise error(301 if call.method == "GET" else 307, "Moved Permanently", Location=self.url + moved)
        if name == self.name:
            is_granted, is_private = self.is_granted and not self._is_the_runner_app(call), self.is_private
        elif name == RUNNERS:
            is_granted, is_private = self.has_runner_app == self._is_the_runner_app(call), self.runners_are_private
        else:
            return
        if not is_granted and (is_private or call.operation == "apps/get-repo-installation"):
            raise error(404, "Not Found")
        if not is_granted and call.method != "GET":  # anyone may read what is public
            raise error(403, "Resource not accessible by integration")

    def apps_create_installation_access_token(self, call, installation_id):
        if int(installation_id) != self._installation(call)["id"]:
            raise error(404, "Not Found")
        token = f"ghs_{APP_ID}_eyJ{secrets.token_hex(8)}.{secrets.token_hex(8)}.{secrets.token_hex(8)}"
        self.tokens.add(token)
        if self._is_the_runner_app(call):
            self._runner_tokens.add(token)
        return Reply(201, {"token": token, "expires_at": iso(time.time() + 3600)})

    def apps_get_repo_installation(self, call, owner, repo):
        if f"{owner}/{repo}" not in (self.name, RUNNERS):
            raise error(404, "Not Found")
        return self._installation(call)

    def apps_list_installations(self, call):
        return self.paged(call, [self._installation(call)])

    def apps_list_repos_accessible_to_installation(self, call):
        names = [self.name] if self.is_granted and not self._is_the_runner_app(call) else []
        if self.has_runner_app == self._is_the_runner_app(call):
            names.append(RUNNERS)
        return self.paged(call, [self.repository(name) for name in names], "repositories")

    def repos_get(self, call, owner, repo):
        return self.repository(f"{owner}/{repo}", "full-repository")

    def _is_the_runner_app(self, call):
        return call.app_id == RUNNER_APP_ID or call.credential in self._runner_tokens

    def _installation(self, call):
        id = RUNNER_INSTALLATION_ID if self._is_the_runner_app(call) else self.installation_id
        return make("installation", id=id, account=make("enterprise", **user("pytorch")))
