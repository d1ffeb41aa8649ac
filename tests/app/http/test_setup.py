import html
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.standin import APP_ID, RUNNER_APP_ID, RUNNERS, SECRET, Fault, private_key
from triagebot.cli.setup import setup
from triagebot.errors import BadInput
from triagebot.settings import Settings, settings_file


@contextmanager
def setting_up(github, *arguments):
    command = [sys.executable, "-m", "triagebot", "setup", "--no-browser", *arguments]
    environment = os.environ | {"TRIAGEBOT_GITHUB_API_URL": github.url}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def submit_the_form(url):
    page = httpx.get(url, timeout=60).text
    action, manifest = (html.unescape(re.search(f'{name}="(.*?)"', page)[1]) for name in ("action", "value"))
    return action, httpx.post(action, data={"manifest": manifest}, follow_redirects=True, timeout=60)


def test_setup_creates_the_app_and_writes_settings_that_only_the_owner_can_read(github):
    flags = ["--org", "pytorch", "--webhook-url", "https://bot.example.org", "--runner-repository", RUNNERS]
    with setting_up(github, *flags, "--name", '"><b>bot') as (process, url):
        assert httpx.get(url.replace("/?state=", "/created?code=x&state=no"), timeout=60).status_code == 403
        github.fail("apps/create-from-manifest", Fault(502))
        action, failed = submit_the_form(url)
        assert "/organizations/pytorch/settings/apps/new" in action and failed.status_code == 502
        for _ in ("try again", "reload"):
            assert "One App of two" in httpx.get(failed.url, timeout=60).text
        assert submit_the_form(url)[1].text.count("/installations/new") == 2
        assert process.wait(60) == 0 and SECRET not in process.stdout.read()

    manifest, for_runners = github.manifests.values()
    assert (manifest["name"], manifest["hook_attributes"]) == ('"><b>bot', {"url": "https://bot.example.org/webhook"})
    assert manifest["default_permissions"] == {"issues": "write", "contents": "read", "metadata": "read"}
    assert "workflow_run" not in manifest["default_events"] and "default_events" not in for_runners
    assert for_runners["default_permissions"] == {"actions": "write", "metadata": "read"}
    settings = Settings.load()
    assert (settings.runner_app_id, settings.runner_private_key_file.read_text()) == (str(RUNNER_APP_ID), private_key())
    assert (settings.app_id, settings.runner_repository, settings.github_api_url) == (str(APP_ID), RUNNERS, github.url)
    assert (settings.webhook_secret.get_secret_value(), settings.private_key_file.read_text()) == (
        SECRET,
        private_key(),
    )
    assert {path.stat().st_mode & 0o777 for path in (settings_file(), settings.private_key_file)} == {0o600}
    with pytest.raises(BadInput, match="--force"):
        setup()


@pytest.mark.parametrize("flags", [["--org", "another"], []])
def test_the_runners_app_is_made_under_the_owner_of_their_repository(github, flags):
    with setting_up(github, *flags, "--runner-repository", RUNNERS) as (_, url):
        submit_the_form(url)
        as_a_person = re.search(r'href="/\?(state=[^"]*personal=true)', httpx.get(url, timeout=60).text)[1]
        assert "/organizations/" not in httpx.get(f"{url.partition('?')[0]}?{html.unescape(as_a_person)}").text
        assert "/organizations/pytorch/settings/apps/new" in submit_the_form(url)[0]


def test_an_app_without_a_url_or_runners_asks_for_no_webhook_and_no_actions(github):
    with setting_up(github) as (process, url):
        submit_the_form(url)
        assert "serve --poll" in process.stdout.read()
    (manifest,) = github.manifests.values()
    assert "hook_attributes" not in manifest and "actions" not in manifest["default_permissions"]
    assert Settings.load().webhook_secret is None


def test_pull_requests_are_asked_for_only_on_request_and_bring_the_address_for_their_wheels(github):
    with setting_up(github, "--pull-requests", "--webhook-url", "https://bot.example.org/mps/webhook") as (
        process,
        url,
    ):
        submit_the_form(url)
        assert process.wait(60) == 0
    (manifest,) = github.manifests.values()
    assert manifest["default_permissions"].items() >= {("pull_requests", "write"), ("actions", "read")}
    assert "checks" not in manifest["default_permissions"]
    assert Settings.load().public_url == "https://bot.example.org/mps"


def test_force_replaces_the_app_and_keeps_what_was_added_by_hand(github):
    by_hand = (
        "# careful\nexport TRIAGEBOT_SHADOW=true\nTRIAGEBOT_LIMITS='{\n\"seconds\": 30}'\nTRIAGEBOT_RUNS_PER_DAY=3"
    )
    settings_file().parent.mkdir(parents=True)
    settings_file().write_text(f"triagebot_app_id=1\nTRIAGEBOT_WEBHOOK_SECRET=old\n{by_hand}")
    with setting_up(github, "--force") as (process, url):
        submit_the_form(url)
        assert process.wait(60) == 0
    settings = Settings.load()
    assert (settings.app_id, settings.webhook_secret) == (str(APP_ID), None)
    assert (settings.shadow, settings.limits.seconds, settings.runs_per_day) == (True, 30, 3)
    assert settings_file().read_text().startswith(by_hand)


def test_an_unexpected_reply_or_a_failed_save_gets_advice_and_loses_nothing(github):
    with setting_up(github) as (process, url):
        github.fail("apps/create-from-manifest", Fault(200, message="Welcome to the proxy"))
        _, unexpected = submit_the_form(url)
        assert (unexpected.status_code, "TRIAGEBOT_GITHUB_API_URL" in unexpected.text) == (502, True)
        (obstacle := settings_file().with_suffix(".new")).mkdir()
        assert "could not be saved" in httpx.get(unexpected.url, timeout=60).text
        obstacle.rmdir()
        github.manifests.clear()  # the code has been used
        assert "/installations/new" in httpx.get(unexpected.url, timeout=60).text
        assert process.wait(60) == 0
    assert Settings.load().private_key_file.read_text() == private_key()


@pytest.mark.parametrize("url", ["http://localhost:8000/webhook", "bot.example.org"])
def test_a_webhook_url_that_github_would_refuse_is_refused_first(url):
    with pytest.raises(BadInput, match="--webhook-url"):
        setup(webhook_url=url)
