import gzip

import httpx
import pytest

from tests.report.material import CODE, TITLE, fenced
from triagebot.report import parse
from triagebot.report.thread import MAX_TEXT, Comment, Thread
from triagebot.sources import with_attachments

GIST = "0123456789abcdef0123456789abcdef"
FILE = "https://github.com/user-attachments/files/12/repro.py"


def fetch(body, answer, **fields):
    """The thread with its files, and the requests that were made."""
    requests = []

    def handle(request):
        requests.append(request)
        return answer(request)

    secrets = {"headers": {"Authorization": "Bearer secret"}, "cookies": {"a": "secret"}, "auth": ("a", "secret")}
    with httpx.Client(transport=httpx.MockTransport(handle), follow_redirects=True, **secrets) as client:
        return with_attachments(Thread(title=TITLE, body=body, **fields), client), requests


def script(_):
    return httpx.Response(200, text=CODE)


def test_a_linked_gist_supplies_the_repro():
    files = {"a.py": {"content": CODE}, "log.txt": {"content": "1"}, "b.py": {"content": "x", "truncated": True}}
    link = f"[code](https://gist.github.com/someone/{GIST})."
    thread, requests = fetch(link, lambda _: httpx.Response(200, json={"files": files}))
    assert [str(request.url) for request in requests] == [f"https://api.github.com/gists/{GIST}"]
    assert [file.name for file in thread.attachments] == ["a.py"]
    assert parse(thread).code == CODE


@pytest.mark.parametrize(
    ("link", "address"),
    [
        (FILE, FILE),
        ("https://github.com/o/r/files/3/a.py.txt", "https://github.com/o/r/files/3/a.py.txt"),
        ("https://github.com/o/r/blob/main/src/a.py", "https://raw.githubusercontent.com/o/r/main/src/a.py"),
    ],
)
def test_a_linked_script_is_fetched_with_no_credentials(link, address):
    thread, [request] = fetch(f"See {link}.", script)
    assert (str(request.url), parse(thread).code) == (address, CODE)
    assert {"authorization", "cookie"}.isdisjoint(request.headers)


@pytest.mark.parametrize(
    "body",
    [
        "https://example.test/a.py",
        "https://github.com.example.test/o/r/blob/main/a.py",
        "http://github.com/o/r/blob/main/a.py",
        "https://github.com/o/r/files/3/a.zip",
        "https://github.com/o/r/blob/main/a.py#L10",
        "https://github.com/pytorch/pytorch/blob/main/torch/functional.py",
        FILE + fenced(CODE),
    ],
)
def test_nothing_is_fetched_from_other_hosts_or_when_it_cannot_matter(body):
    assert fetch(body, script)[1] == []


def test_a_bots_link_is_not_followed():
    assert fetch("", script, comments=[Comment(body=FILE, author="x[bot]")])[1] == []


def test_a_named_comments_link_is_its_code():
    url = "https://github.com/o/r/issues/1#issuecomment-2"
    thread, _ = fetch(fenced(CODE.replace("3", "2")), script, comments=[Comment(body=FILE, url=url)])
    assert parse(thread, code_from=url).code == CODE


@pytest.mark.parametrize(
    ("location", "is_followed"),
    [
        ("https://objects.githubusercontent.com/a?signature=1", True),
        ("https://example.test/a.py", False),
        ("http://objects.githubusercontent.com/a", False),
        ("https://objects.githubusercontent.com:8443/a", False),
        ("https://github.com@example.test/a", False),
    ],
)
def test_a_redirect_is_followed_only_within_github(location, is_followed):
    def answer(request):
        return httpx.Response(302, headers={"Location": location}) if request.url == FILE else script(request)

    thread, requests = fetch(FILE, answer)
    assert (len(thread.attachments), len(requests)) == (is_followed, 1 + is_followed)


def timeout(request):
    raise httpx.ReadTimeout("slow", request=request)


def endless(_):
    return httpx.Response(200, content=iter(lambda: b"#" * MAX_TEXT, None))


@pytest.mark.parametrize("link", [FILE, f"https://gist.github.com/{GIST}"])
@pytest.mark.parametrize(
    "answer",
    [
        timeout,
        endless,
        lambda _: httpx.Response(404, text=CODE),
        lambda _: httpx.Response(302, headers={"Location": FILE}),
        lambda _: httpx.Response(200, content=bytes(100)),
        lambda _: httpx.Response(200, content=gzip.compress(CODE.encode()), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_link_that_fails_is_left_out(link, answer):
    assert fetch(link, answer)[0].attachments == []


def test_without_a_network_only_one_link_is_tried():
    def offline(request):
        raise httpx.ConnectError("no route", request=request)

    assert len(fetch(f"{FILE} {FILE.replace('12', '13')}", offline)[1]) == 1


def test_only_the_first_few_of_many_links_are_fetched():
    assert len(fetch(" ".join(FILE.replace("12", str(n)) for n in range(50)), script)[1]) == 5
