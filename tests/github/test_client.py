import socket
import time
from contextlib import closing

import httpx
import pytest

from tests.standin import APP_ID, REPOSITORY, RUNNERS, Fault, GitHub, private_key
from tests.standin.installation import INSTALLATION_ID
from triagebot.github import errors
from triagebot.github.app import GitHubApp
from triagebot.github.signature import is_signed


@pytest.fixture
def github():
    with closing(GitHub()) as github:
        yield github
    assert github.violations == []


@pytest.fixture
def app(github):
    with closing(GitHubApp(github.url, str(APP_ID), private_key(), write_interval=0)) as app:
        yield app


@pytest.fixture
def issues(app, github):
    github.open_issue("# A title\nA body")
    return app.issues(REPOSITORY, INSTALLATION_ID)


def test_the_signature_agrees_with_githubs_published_example():
    header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed(b"Hello, World!", header, "It's a Secret to Everybody")
    assert not is_signed(b"Hello, World?", header, "It's a Secret to Everybody")


@pytest.mark.parametrize(
    ("status", "kind"),
    [(502, "Unavailable"), (401, "Unavailable"), (403, "Refused"), (422, "Refused"), (404, "NotFound"), (307, "Moved")],
)
def test_a_failed_write_is_sent_once_and_raises(github, issues, status, kind):
    github.fail("issues/create-comment", Fault(status))
    with pytest.raises(errors.GitHubError) as raised:
        issues.create_comment(1, "Hello")
    assert (type(raised.value).__name__, len(github.called("issues/create-comment"))) == (kind, 1)


@pytest.mark.parametrize("operation", ["issues/list-comments", "apps/create-installation-access-token"])
@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (lambda: Fault(403, {"Retry-After": 500}), 500),
        (lambda: Fault(403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 900}), 900),
        (lambda: Fault(403, message="You have exceeded a secondary rate limit."), 60),
        (lambda: Fault(429), 60),
    ],
)
def test_a_rate_limit_stops_the_installations_requests_for_as_long_as_github_says(
    github, issues, operation, fault, seconds
):
    began = time.time()
    github.fail(operation, fault())
    with pytest.raises(errors.RateLimited) as raised:
        issues.comments(1)
    assert began + seconds - 1 <= raised.value.until <= time.time() + seconds
    sent = len(github.calls)
    with pytest.raises(errors.RateLimited):
        issues.get(1)
    assert len(github.calls) == sent


def test_one_token_serves_many_requests_and_lists_are_read_to_their_end(github, issues):
    github.page_size = 2
    ids = [issues.create_comment(1, f"Number {number}") for number in range(5)]
    assert [comment.id for comment in issues.comments(1)] == ids
    assert len(github.tokens) == 1


@pytest.mark.parametrize(("fate", "error"), [("deleted", errors.Gone), ("transferred", errors.Moved)])
def test_an_issue_that_went_away_is_not_followed(github, issues, fate, error):
    github.remove(1, fate)
    with pytest.raises(error):
        issues.get(1)


def test_a_server_that_is_down_is_unavailable():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with closing(GitHubApp(url, "1", private_key())) as app, pytest.raises(errors.Unavailable):
            app.slug()


def test_an_artifact_is_downloaded_from_its_own_host_within_a_size_limit(github, app):
    workflow = app.workflow(RUNNERS, INSTALLATION_ID, "repro.yml")
    id = workflow.dispatch("trunk", {"job_id": "one", "job": "", "runner": "[]"})
    github.complete(github.runs[0], {"result.json": "{}"})
    assert workflow.artifact(id, "result", 1000) == github.runs[0].artifact
    with pytest.raises(errors.Refused, match="larger than"):
        workflow.artifact(id, "result", 10)


@pytest.mark.parametrize(
    ("body", "violation"), [({"body": 1}, "not of type"), ({"body": "a", "bdoy": "b"}, "unknown key bdoy")]
)
def test_the_stand_in_notices_a_request_that_the_description_forbids(github, body, violation):
    assert httpx.post(f"{github.url}/repos/{REPOSITORY}/issues/1/comments", json=body).status_code == 422
    assert violation in github.violations.pop()


def test_the_stand_in_notices_a_reply_that_the_description_forbids(github, issues):
    del github.issues[1]["node_id"]
    issues.get(1)
    assert "'node_id' is a required property" in github.violations.pop()


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (Fault.too_quickly(), errors.Unavailable),
        (Fault(422, body={"message": "Validation Failed", "errors": [{"code": "abuse"}]}), errors.Unavailable),
        (Fault(422, body={"message": "Validation Failed", "errors": ["Body is too long"]}), errors.Refused),
        (Fault.web_page(), errors.Unavailable),
        (Fault(200, body=b"\xff\xfe\xfd"), errors.Unavailable),
    ],
)
def test_an_answer_is_sorted_by_its_body_too_and_recorded(github, app, issues, fault, kind):
    github.fail("issues/create-comment", fault)
    with pytest.raises(kind) as raised:
        issues.create_comment(1, "Hello")
    assert (app.contact.refusal, app.contact.succeeded_at) == (str(raised.value), None)
    issues.get(1)
    assert app.contact.succeeded_at > app.contact.refused_at


def test_a_removed_installation_does_not_pass_for_a_missing_file(github, issues):
    github.reinstall()
    with pytest.raises(errors.NotInstalled):
        issues.file(".github/triagebot.yml")


def test_no_redirect_of_the_api_is_followed(github, issues):
    github.rename("pytorch/torch")
    for request in (lambda: issues.file("README.md"), lambda: issues.create_comment(1, "Hello")):
        with pytest.raises(errors.Moved):
            request()


def test_enterprise_server_is_not_asked_for_the_id_of_a_run(github):
    with closing(GitHubApp(github.enterprise_url, str(APP_ID), private_key(), write_interval=0)) as app:
        workflow = app.workflow(RUNNERS, INSTALLATION_ID, "repro.yml")
        assert workflow.dispatch("trunk", {"job_id": "one", "job": "", "runner": "[]"}) is None
        assert workflow.find_run("one", 0).id == github.runs[0].id
