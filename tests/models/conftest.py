import hashlib
import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from repro_runner.models import ModelStore


def described(name, data):
    if name.endswith(".safetensors"):
        large = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "pointerSize": 130}
        return {"rfilename": name, "size": len(data), "blobId": "0" * 40, "lfs": large}
    return {"rfilename": name, "size": len(data), "blobId": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}


class HubHandler(BaseHTTPRequestHandler):
    """The Hub's listing and its files. Like a mirror, it tells a file's size only when asked about that file."""

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.tokens += self.headers.get_all("Authorization", [])
        model = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        if model not in hub.models:
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        files = hub.models[model]
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        if path.startswith("/api/"):
            siblings = [described(name, files[name]) if hub.lists_digests else {"rfilename": name} for name in files]
            listing = {"id": model, "sha": commit, "gated": model in hub.gated, "siblings": siblings}
            return self.answer(200, json.dumps(listing).encode(), {})
        name = path.partition(f"/resolve/{commit}/")[2]
        if self.command == "GET" and "range" not in self.headers:
            hub.fetched.append(name)
        body = hub.damaged.get(name, files[name])
        return self.answer(200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()})

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.models, server.gated, server.fetched, server.tokens = {}, set(), [], []
    server.lists_digests, server.damaged = False, {}
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    # The client has read its variables by now.
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "client"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    monkeypatch.setenv("TRIAGEBOT_MAX_MODEL_GB", "0.0001")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def store(hub, tmp_path):
    with ExitStack() as held:
        yield ModelStore(tmp_path / "models", held)
