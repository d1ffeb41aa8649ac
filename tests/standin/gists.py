"""Gists, which an App reads without credentials from api.github.com, whatever server it is installed on."""

import time

from tests.standin.server import Reply, error

URL = "https://api.github.com"


class Gists:
    def __init__(self):
        self.is_limited = lambda: False
        self.refusals = 0
        self._code = {}

    def add(self, code):
        id = f"{len(self._code):032x}"
        self._code[id] = code
        return f"https://gist.github.com/reporter/{id}"

    def answer(self, call):
        assert "authorization" not in call.headers
        if self.is_limited():
            self.refusals += 1
            limit = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 1}
            return error(403, "API rate limit exceeded for 203.0.113.7.", **limit)
        code = self._code.get(call.path.removeprefix("/gists/"))
        return Reply(200, {"files": {"repro.py": {"content": code}}}) if code else error(404, "Not Found")
