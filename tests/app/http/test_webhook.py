import json
import uuid

import pytest

from tests.app.material import leak_report
from tests.standin import SECRET, Fault
from tests.standin.github import signed_headers
from triagebot.app.http.web import MAX_PAYLOAD_BYTES


@pytest.fixture
def opened(world):
    """The payload of a new issue that has not been delivered."""
    number = world.open(announce=False)
    repository = world.github.repository("pytorch/pytorch")
    return number, json.dumps({"action": "opened", "issue": world.github.issues[number], "repository": repository})


def post(world, body, name="issues", guid=None, secret=SECRET):
    headers = signed_headers(name, body.encode(), guid or str(uuid.uuid4()), secret)
    return world.app.http.post("/webhook", content=body, headers=headers)


def test_a_delivery_is_stored_once(world, opened):
    number, body = opened
    answers = [post(world, body, guid=f"same-{number}") for _ in range(2)]
    assert [(a.status_code, a.json()["status"]) for a in answers] == [(202, "stored"), (200, "duplicate")]
    assert len(world.comments(number)) == 1


@pytest.mark.parametrize("signature", [None, b"", b"sha256=", b"sha256=\xe9", b"sha1=00"])
def test_a_delivery_without_the_signature_is_refused(world, opened, signature):
    number, body = opened
    headers = {"X-GitHub-Event": "issues"} | ({} if signature is None else {"X-Hub-Signature-256": signature})
    assert world.app.http.post("/webhook", content=body, headers=headers).status_code == 401
    assert post(world, body, secret="another secret").status_code == 401
    assert world.comments(number) == []


@pytest.mark.parametrize("body", ["", "not json", "[]", '{"action": "opened"}', "[" * 100_000], ids=len)
def test_a_signed_body_that_is_no_event_is_a_bad_request(world, body):
    assert post(world, body).status_code == 400


def test_events_of_no_interest_are_acknowledged(world, opened):
    assert post(world, '{"zen": "Keep it simple."}', name="ping").json() == {"status": "ignored"}
    assert post(world, opened[1].replace('"opened"', '"pinned"')).json() == {"status": "ignored"}


def test_a_body_larger_than_any_delivery_is_refused(world):
    assert post(world, " " * (MAX_PAYLOAD_BYTES + 1)).status_code == 413


def test_the_webhook_answers_while_github_is_down(world, opened):
    world.github.chaos = lambda call: Fault(503)
    assert post(world, opened[1]).status_code == 202
    world.github.reset()
    assert len(world.comments(opened[0])) == 1


def test_metrics_count_webhooks_and_verdicts(world):
    def counts():
        stored = world.app.metric("triagebot_webhooks_total").get(("stored",), 0)
        return stored, world.app.metric("triagebot_verdicts").get(("reproducible",), 0)

    before = counts()
    world.open(leak_report())
    assert counts()[0] > before[0] and counts()[1] == before[1] + 1
