"""The stand-in's HTTP side: it routes, validates both ways, and plays faults."""

import json
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from tests.standin.description import route

ENTERPRISE_PATH = "/api/v3"


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: dict
    data: bytes
    operation: str | None = None
    body: object = None
    status: int | None = None
    app_id: int | None = None
    """Whose JWT it has."""

    @property
    def credential(self):
        return self.headers.get("authorization", "").partition(" ")[2]


@dataclass
class Reply(Exception):
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)

    def encoded(self):
        """Returns its body and all its headers, as they are sent."""
        is_json = not isinstance(self.body, bytes | None)
        data = json.dumps(self.body).encode() if is_json else self.body or b""
        kind = {"Content-Type": "application/json; charset=utf-8"} if is_json else {}
        return data, {name: str(value) for name, value in {"Content-Length": len(data), **kind, **self.headers}.items()}


def error(status, message, **headers):
    return Reply(status, {"message": message}, headers)


@dataclass
class Fault:
    """An answer in place of the real one. With `after_effect`, the request is carried out all the same."""

    status: int
    headers: dict = field(default_factory=dict)
    message: str = "Server Error"
    after_effect: bool = False
    body: object = None
    """In place of one that holds only `message`."""

    @classmethod
    def too_quickly(cls):
        detail = {"resource": "IssueComment", "code": "unprocessable", "field": "data"}
        errors = [detail | {"message": "was submitted too quickly"}]
        return cls(422, body={"message": "Validation Failed", "errors": errors})

    @classmethod
    def web_page(cls, after_effect=False):
        """As from a proxy, or during maintenance."""
        return cls(200, {"Content-Type": "text/html"}, after_effect=after_effect, body=b"<html>Back soon</html>")


class Server:
    def __init__(self, answer):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                url, length = urlsplit(self.path), int(self.headers.get("content-length", 0))
                headers = {name.lower(): value for name, value in self.headers.items()}
                if len(data := self.rfile.read(length)) < length:
                    raise ConnectionResetError
                reply = answer(Call(self.command, url.path, dict(parse_qsl(url.query)), headers, data))
                data, headers = reply.encoded()
                self.send_response(reply.status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PATCH = do_DELETE = serve

            def handle(self):
                with suppress(ConnectionError):  # tests kill the App in mid-request
                    super().handle()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.block_on_close = False
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def in_process(answers):
    """Returns a transport that calls the function which `answers` has for an origin. It reaches no other."""

    def handle(request):
        answer = answers.get(f"{request.url.scheme}://{request.url.netloc.decode()}")
        if answer is None:
            raise httpx.ConnectError("the stand-in has no such host")
        path = request.url.raw_path.decode().partition("?")[0]
        reply = answer(Call(request.method, path, dict(request.url.params), dict(request.headers), request.read()))
        data, headers = reply.encoded()
        return httpx.Response(reply.status, headers=headers, stream=httpx.ByteStream(data))

    return httpx.MockTransport(handle)


class Api:
    """Calls the method named after each operation: `issues/create-comment` is `issues_create_comment`."""

    page_size = 100
    checks_replies = True  # which takes most of the time of a call

    def __init__(self):
        self.lock = threading.RLock()
        self.calls, self.violations = [], []
        self.chaos = lambda call: None
        self._faults = {}
        self._server = Server(self._answer)
        self.url = self._server.url
        self.enterprise_url = self.url + ENTERPRISE_PATH

    def fail(self, operation, *faults):
        """The next calls of the operation get these faults, one each."""
        self._faults.setdefault(operation, []).extend(faults)

    def called(self, operation):
        return [call for call in self.calls if call.operation == operation]

    def close(self):
        self._server.close()

    def authenticate(self, call):
        raise NotImplementedError

    def admit(self, call, repository):
        raise NotImplementedError

    def outside_the_api(self, call):
        raise NotImplementedError

    def paged(self, call, items, key=None, cursor="page"):
        size, page = min(int(call.query.get("per_page", 30)), self.page_size), int(call.query.get(cursor, 1))
        following = f"{self.url}{call.path}?{urlencode({**call.query, cursor: page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        shown = items[(page - 1) * size : page * size]
        return Reply(200, {"total_count": len(items), key: shown} if key else shown, headers)

    def _answer(self, call):
        operation, arguments = route(call.method, call.path.removeprefix(ENTERPRISE_PATH))
        if operation is None:
            return self.outside_the_api(call)
        call.operation, call.body = operation.id, json.loads(call.data) if call.data else None
        problems = operation.request_problems(call.query, call.body)
        with self.lock:
            waiting = self._faults.get(operation.id)
            fault = waiting.pop(0) if waiting else None
        fault = fault or self.chaos(call)
        if problems:
            reply = error(422, "Validation Failed")
        elif fault is None or fault.after_effect:
            reply = self._carry_out(call, arguments)
            problems = operation.reply_problems(reply.status, reply.body) if self.checks_replies else []
        if fault:
            reply = Reply(fault.status, fault.body or {"message": fault.message}, fault.headers)
        self.violations += [f"{operation.id}: {problem}" for problem in problems]
        call.status = reply.status
        self.calls.append(call)
        return reply

    def _carry_out(self, call, arguments):
        try:
            with self.lock:
                self.authenticate(call)
                if "repo" in arguments:
                    self.admit(call, f"{arguments['owner']}/{arguments['repo']}")
                reply = getattr(self, call.operation.replace("/", "_").replace("-", "_"))(call, **arguments)
                reply = reply if isinstance(reply, Reply) else Reply(200, reply)
                return Reply(reply.status, json.loads(json.dumps(reply.body)), reply.headers)
        except Reply as refusal:
            return refusal
        except Exception:
            self.violations.append(traceback.format_exc())
            return error(500, "The stand-in broke")
