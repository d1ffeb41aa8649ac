"""A real `triagebot serve` process that talks to the stand-in."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.standin.github import SECRET, private_key
from tests.standin.installation import APP_ID, RUNNER_APP_ID
from triagebot.store.database import Database

PATIENCE_SECONDS = 600  # only a failing test waits this long


def eventually(condition, seconds=PATIENCE_SECONDS, otherwise=lambda: "the condition never held"):
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, otherwise()
        time.sleep(min(0.06 + waited / 5, 0.5))
    return value


def variables_for(github, folder, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.pem").write_text(private_key())
    settings = {
        "app_id": APP_ID,
        "private_key_file": folder / "key.pem",
        "webhook_secret": SECRET,
        "dashboard_token": "a-dashboard-token-for-tests",
        "github_api_url": github.url,
        "runner_app_id": RUNNER_APP_ID if github.has_runner_app else None,
        "runner_private_key_file": folder / "key.pem" if github.has_runner_app else None,
        "data_dir": folder / "data",
        "watch_runs_per_day": 0,  # the watch reads indexes, so a test that wants it brings its own
        **settings,
    }
    return {f"TRIAGEBOT_{name.upper()}": str(value) for name, value in settings.items() if value is not None}


class Served:
    def __init__(self, github, folder, *arguments, **settings):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        self.github, self.folder, self.url = github, folder, f"http://127.0.0.1:{port}"
        self.webhook_url = f"{self.url}/webhook"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRIAGEBOT_")}
        self.environment = inherited | variables_for(github, folder, public_url=self.url, **settings)
        self.command = [sys.executable, "-m", "triagebot", "serve", "--port", str(port), *map(str, arguments)]
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self.process = None

    def start(self):
        with (self.folder / "serve.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, env=self.environment, stdout=log, stderr=log)
        eventually(self._is_up)
        self.github.take_runs_in_the_background()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def close(self):
        self.stop()
        self.http.close()

    def until(self, condition, seconds=PATIENCE_SECONDS):
        return eventually(condition, seconds)

    def settle(self, seconds=PATIENCE_SECONDS):
        """Waits until all that was delivered has been carried through, after which silence means silence."""
        eventually(lambda: not any(self.metric("triagebot_oldest_seconds").values()), seconds)

    def metric(self, name):
        with_private = {"Authorization": f"Bearer {self.environment.get('TRIAGEBOT_DASHBOARD_TOKEN')}"}
        families = text_string_to_metric_families(self.http.get("/metrics", headers=with_private).text)
        return {tuple(sorted(s.labels.values())): s.value for f in families for s in f.samples if s.name == name}

    def log(self):
        return (self.folder / "serve.log").read_text()

    def events(self, name):
        return [line for line in map(json.loads, self.log().splitlines()) if line["event"] == name]

    def database(self):
        url = self.environment.get("TRIAGEBOT_DATABASE_URL")
        return closing(Database(url) if url else Database.in_file(self.folder / "data/app/triagebot.db"))

    def rows(self, query):
        with self.database() as database, database.read() as session:
            return session.scalars(query).all()

    def _is_up(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get("/healthz").is_success
        except httpx.TransportError:
            return False
