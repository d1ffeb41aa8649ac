"""The App's cache of CI artifacts, and the links to them."""

import hashlib
import os
import time
from contextlib import closing
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest, WheelFile
from tests.standin import APP_ID, private_key
from tests.standin.issues import REPOSITORY
from tests.standin.wheels import zipped
from triagebot.app.engine.context import Context
from triagebot.app.executors import relay as relay_module
from triagebot.app.executors.relay import ArtifactName, WheelRelay
from triagebot.app.http.web import wheel_router
from triagebot.github.app import GitHubApp
from triagebot.github.errors import Refused
from triagebot.settings import Settings

CONTENT = zipped({"artifacts.zip": os.urandom(1000)})


@pytest.fixture
def instance(github, tmp_path):
    """Makes an instance of the App, with a cache of its own."""
    with closing(GitHubApp(github.url, str(APP_ID), private_key())) as app:

        def instance(name="one", secret=b"shared", public_url="http://testserver/", **settings):
            settings = Settings(data_dir=tmp_path / name, public_url=public_url, **settings)
            return WheelRelay(Context(settings, None, app, None), secret, "http://testserver/")

        yield instance


def uploaded(github):
    run = github.ci_run("a" * 40, CONTENT)
    return ArtifactName(github.installation_id, REPOSITORY, run.id, hashlib.sha256(CONTENT).hexdigest())


def fetched(relay, github):
    relay.fetch(name := uploaded(github))
    return relay.cached(name)


def link_from(relay, name, hand_over=WheelRelay.with_links):
    build = BuildRequest(name="head", wheel=WheelFile(location=str(name)))
    job = Job(id="job", symptom="leak", program="", script="", builds=[build])
    return hand_over(relay, job).builds[0].wheel.location


def get(relay, link):
    app = FastAPI()
    app.include_router(wheel_router(relay))
    return TestClient(app).get(link)


def test_any_instance_serves_a_link_and_downloads_once(github, instance):
    link, other = link_from(instance(), uploaded(github)), instance("other")
    assert [get(other, link).content for _ in range(2)] == [CONTENT] * 2
    assert len(github.artifact_downloads) == 1


def test_a_link_opens_only_its_own_artifact_and_only_until_it_expires(github, instance, monkeypatch):
    relay, name, another = instance(runner_wait_seconds=60, job_seconds=60), uploaded(github), uploaded(github)
    link = link_from(relay, name)
    refused = [
        link.partition("?")[0],
        link.replace(str(name), str(another)),
        link.replace("expires=", "expires=9"),
        link + "%C3%A9",
        link_from(instance(secret=b"another App's"), name),
    ]
    assert [get(relay, each).status_code for each in refused] == [403] * len(refused)
    later = time.time() + 122
    monkeypatch.setattr(time, "time", lambda: later)
    assert get(relay, link).status_code == 403 and github.artifact_downloads == []


def test_an_artifact_that_has_expired_since_is_said_to_be_gone(github, instance):
    relay = instance()
    link = link_from(relay, uploaded(github))
    github.ci_runs[-1].expired = True
    assert get(relay, link).status_code == 410


def test_without_a_public_address_no_link_is_made(github, instance):
    with pytest.raises(Refused, match="TRIAGEBOT_PUBLIC_URL"):
        link_from(instance(public_url=None), uploaded(github))


def test_a_local_runner_gets_a_link_until_the_artifact_is_cached_and_then_its_path(github, instance):
    relay, name = instance(public_url=None), uploaded(github)
    link = link_from(relay, name, WheelRelay.with_paths)
    assert github.artifact_downloads == [] and get(relay, link).content == CONTENT
    assert Path(link_from(relay, name, WheelRelay.with_paths)).read_bytes() == CONTENT


def test_an_oversized_artifact_is_refused_and_leaves_nothing(github, instance, tmp_path, monkeypatch):
    monkeypatch.setattr(relay_module, "MAX_PACKED_BYTES", len(CONTENT) - 1)
    with pytest.raises(Refused, match="larger than"):
        instance().fetch(uploaded(github))
    assert list((tmp_path / "one/app/wheels").iterdir()) == []


def test_the_cache_drops_what_is_old_and_then_what_was_used_least_recently(github, instance, monkeypatch):
    relay = instance()
    stale, unused, used = (fetched(relay, github) for _ in range(3))
    for path, days in ((stale, 15), (unused, 2), (used, 1)):
        os.utime(path, (0, time.time() - days * 24 * 3600))
    relay.prune()
    assert [path.exists() for path in (stale, unused, used)] == [False, True, True]
    monkeypatch.setattr(relay_module, "MAX_CACHE_BYTES", 2 * len(CONTENT))
    newest = fetched(instance(), github)
    assert [path.exists() for path in (unused, used, newest)] == [False, True, True]


def test_an_operators_token_that_has_expired_is_a_refusal_and_no_outage(github, instance):
    with pytest.raises(Refused, match="401"):
        instance(ci_token="github_pat_that_has_expired").fetch(uploaded(github))
