import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.report.material import CODE, TITLE, fenced
from triagebot.errors import BadInput
from triagebot.sources import load_spec

URL = "https://github.com/o/r/issues/1"
OTHER = CODE.replace("3", "2")


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        url, api = urlsplit(self.path), self.server
        api.tokens.append(self.headers["Authorization"])
        page = int(parse_qs(url.query).get("page", ["1"])[0])
        answers = {
            "/api/repos/o/r/issues/1": api.issue | {"comments": len(api.comments)},
            "/api/repos/o/r/issues/1/comments": api.comments[(page - 1) * 100 : page * 100],
        }
        self.send_response(api.status if url.path in answers else 404)
        self.end_headers()
        self.wfile.write(api.raw or json.dumps(answers.get(url.path)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.issue = {"title": TITLE, "body": fenced(CODE), "html_url": URL, "url": "api", "user": {"login": "a"}}
        server.comments, server.tokens, server.status, server.raw = [], [], 200, None
        monkeypatch.setenv("TRIAGEBOT_GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}/api")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("GITHUB_TOKEN", raising=False)
        monkeypatch.delenv("GH_TOKEN", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def comment(number, body):
    return {"body": body, "html_url": f"{URL}#issuecomment-{number}", "user": {"login": "b"}}


@pytest.mark.parametrize("report", [URL, f"{URL}/", f"{URL}?x=1#top", "github.com/o/r/issues/1", "o/r#1"])
def test_an_issue_is_read_by_its_url_or_its_short_name(api, report):
    spec = load_spec(report)
    assert (spec.title, spec.code, spec.url) == (TITLE, CODE, URL)
    assert api.tokens == [None]


@pytest.mark.parametrize("variable", ["GITHUB_TOKEN", "GH_TOKEN"])
def test_a_token_in_the_environment_is_used(api, monkeypatch, variable):
    monkeypatch.setenv(variable, "secret\n")
    load_spec(URL)
    assert api.tokens == ["Bearer secret"]


def test_a_malformed_token_is_refused_without_being_shown(api, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "sec\nret")
    with pytest.raises(BadInput, match=r"^GITHUB_TOKEN or GH_TOKEN holds characters that no token has$"):
        load_spec(URL)


def test_a_repro_on_the_third_page_of_comments_is_found(api):
    api.issue["body"] = None
    api.comments = [*(comment(number, "+1") for number in range(200)), comment(200, f"Repro:{fenced(OTHER)}")]
    assert load_spec(URL).code == OTHER


def test_the_url_of_a_comment_takes_its_code(api):
    api.comments = [comment(5, fenced(OTHER))]
    assert load_spec(f"{URL}#issuecomment-5").code == OTHER


@pytest.mark.parametrize(
    ("status", "raw", "complaint"),
    [
        (404, None, "no such issue"),
        (401, None, "refused the token"),
        (403, None, "rate limit"),
        (502, None, "answered 502"),
        (200, b"<html>", "not JSON"),
        (200, b"[]", "not an issue"),
    ],
)
def test_a_bad_answer_gets_one_clear_line(api, status, raw, complaint):
    api.status, api.raw = status, raw
    with pytest.raises(BadInput, match=f"o/r#1: .*{complaint}"):
        load_spec(URL)


def test_a_server_that_is_down_is_named(api):
    api.shutdown()
    api.server_close()
    with pytest.raises(BadInput, match=r"cannot read o/r#1 from http://127\.0\.0\.1"):
        load_spec(URL)


def test_a_url_that_is_no_issues_is_refused_without_a_request(api):
    with pytest.raises(BadInput, match="is not an issue's URL"):
        load_spec("https://github.com/o/r")
    assert api.tokens == []
