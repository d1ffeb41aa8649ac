"""A package index on loopback, and small wheels to put in it."""

import hashlib
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from repro_runner.builds.packages import IN_EVERY_BUILD


def write_wheel(folder, name, version, *, requires=(), tag="py3-none-any", source=""):
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n{source}",
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return wheel


def write_what_every_build_needs(folder):
    """So that a folder of wheels needs no index."""
    for name in IN_EVERY_BUILD:
        write_wheel(folder, name, "2.1.0")
    return folder


class PackageIndex:
    """Serves the files in `folder` as a simple index."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.folder = folder
        self.requests = []
        self.down = False
        self.yanked = set()
        self.before_download = lambda name: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def add(self, name, *versions, **details):
        return [write_wheel(self.folder, name, version, **details) for version in versions][-1]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path):
        self.requests.append(path)
        kind, name = unquote(path).strip("/").split("/")
        if self.down:
            return None
        if kind == "files":
            self.before_download(name)
            return (self.folder / name).read_bytes()
        return "".join(map(self._link, sorted(self.folder.glob(f"{name}-*")))).encode() or None

    def _link(self, file):
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        yanked = " data-yanked" if file.name in self.yanked else ""
        return f'<a href="../../files/{quote(file.name)}#sha256={digest}"{yanked}>{file.name}</a>\n'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.index.answer(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/octet-stream")
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
