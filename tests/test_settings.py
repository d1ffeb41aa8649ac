"""`serve` starts with the settings that the operator meant, or not at all."""

import json
import os
import re
from pathlib import Path

import pytest

import repro_runner
from repro_runner import variables
from triagebot.cli.main import serve
from triagebot.errors import BadInput
from triagebot.settings import Settings, settings_file, with_values

CLEAN = """\
TRIAGEBOT_SHADOW=true
TRIAGEBOT_WEBHOOK_SECRET=hush
TRIAGEBOT_REPOSITORIES=PyTorch/pytorch, me/fork
TRIAGEBOT_LIMITS={"seconds": 30}
"""
MISTAKES = [
    ("TRIAGEBOT_SHADOW", "", "it is empty"),
    ("TRIAGEBOT_SHADOW", " ", "it is empty"),
    ("TRIAGEBOT_SHADOW", "ture", "true or false"),
    ("TRIAGEBOT_SHADWO", "true", "did you mean TRIAGEBOT_SHADOW?"),
    ("TRIAGEBOT_SHADOW_MODE", "true", "did you mean TRIAGEBOT_SHADOW?"),
    ("TRIAGE_BOT_SHADOW", "true", "did you mean TRIAGEBOT_SHADOW?"),
    ("TRIAGBOT_SHADOW", "true", "did you mean TRIAGEBOT_SHADOW?"),
    ("TRIAGEBOT_RUNNER_REPO", "me/macs", "did you mean TRIAGEBOT_RUNNER_REPOSITORY?"),
    ("TRIAGEBOT_RUNNER_REPOSITORY", "", "it is empty"),
    ("TRIAGEBOT_RUNNER_REPOSITORY", "git@github.com:me/macs.git", "did you mean me/macs?"),
    ("TRIAGEBOT_RUNNER_APP_ID", "7", "jobs would run on this machine"),
    ("TRIAGEBOT_REPOSITORY", "me/fork", "did you mean TRIAGEBOT_REPOSITORIES?"),
    ("TRIAGEBOT_REPOSITORIES", "a/b, https://me:hush@github.com/me/fork/", "did you mean me/fork?"),
    ("TRIAGEBOT_REPOSITORIES", "pytorch", "OWNER/NAME"),
    ("TRIAGEBOT_REPOSITORIES", ",", "one name or more"),
    ("TRIAGEBOT_LIMITS", '{"second": 30}', 'did you mean "seconds"?'),
    ("TRIAGEBOT_LIMITS", '{"ram": 1}', "memory_bytes"),
    ("TRIAGEBOT_LIMITS", '{"seconds": -1}', '"seconds": it must be greater than 0'),
    ("TRIAGEBOT_LIMITS", "30", "it must be JSON"),
    ("TRIAGEBOT_JOB_SECONDS", "inf", "finite"),
    ("TRIAGEBOT_GITHUB_API_URL", "github", "https://"),
    ("TRIAGEBOT_WEBHOOK_SECRET", "\u201chush\u201d", "curly quotes"),
    ("TRIAGEBOT_DASHBOARD_TOKEN", "hushTRIAGEBOT_SHADOW=true", "runs on into TRIAGEBOT_SHADOW"),
    ("TRIAGEBOT_WEBHOOK_SECRET", "hush TRIAGEBOT_SHADOW=true", "a line of its own"),
    ("TRIAGEBOT_BUILD_GB", "5", "did you mean TRIAGEBOT_BUILDS_GB?"),
    ("TRIAGEBOT_XYZZY", "hush", "no such setting"),
]


@pytest.fixture(autouse=True)
def no_other_variables(monkeypatch):
    for name in os.environ:
        if name.startswith("TRIAGEBOT_") and name != "TRIAGEBOT_DATA_DIR":
            monkeypatch.delenv(name)


def save(text, encoding="utf-8"):
    settings_file().parent.mkdir(parents=True, exist_ok=True)
    settings_file().write_bytes(text.encode(encoding))


def refusal():
    with pytest.raises(BadInput) as error:
        Settings.load_for_serving()
    assert "hush" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(("name", "value", "advice"), MISTAKES)
def test_a_mistake_is_named_in_the_file_and_in_the_environment(monkeypatch, name, value, advice):
    save(f"{name}={value}\n")
    assert name in refusal() and advice in refusal()
    save("")
    monkeypatch.setenv(name, value)
    assert name in refusal() and advice in refusal()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("TRIAGEBOT_SHADOW=false", "set twice"),
        ("SHADOW=true", "did you mean TRIAGEBOT_SHADOW?"),
        ("TRIAGEBOT_SHADOW: true", "not NAME=VALUE"),
        ("TRIAGEBOT_SHADOW", "not NAME=VALUE"),
        ('TRIAGEBOT_CI_TOKEN="hush', "quotes do not match"),
        ("TRIAGEBOT_CI_TOKEN=${NOT_SET_ANYWHERE}", "it is empty"),
        ("TRIAGEBOT_CI_TOKEN\u200b=hush", r"TRIAGEBOT_CI_TOKEN\u200b"),
        ("TRIAGEBOT_BUILDS_GB=5", "in the environment"),
        ("HTTPS_PROXY=http://proxy", "no such setting"),
    ],
)
def test_a_line_that_would_have_no_effect_is_refused_by_its_number(line, advice):
    save(f"{CLEAN}\n{line}\n")
    assert "line 6" in refusal() and advice in refusal()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("TRIAGEBOT_", "  export triagebot_").replace("=", " = ").replace("\n", " # why\n\n"),
        CLEAN.replace("=", "='").replace("\n", "'\n"),
        CLEAN + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    save(text)
    settings = Settings.load_for_serving()
    assert (settings.shadow, settings.webhook_secret.get_secret_value(), settings.limits.seconds) == (True, "hush", 30)
    assert settings.repositories == ["pytorch/pytorch", "me/fork"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_the_encodings_of_windows_are_read(encoding):
    save("TRIAGEBOT_CI_LABEL=caf\xe9\n", encoding)
    assert Settings.load_for_serving().ci_label == "caf\xe9"


def test_an_empty_file_is_fine_and_a_binary_one_is_not():
    save("")
    assert Settings.load_for_serving() == Settings()
    save(CLEAN + "\0\0\0")
    assert "save it as UTF-8" in refusal()


def test_a_link_to_a_missing_file_is_no_empty_file():
    settings_file().parent.mkdir(parents=True)
    settings_file().symlink_to("elsewhere.env")
    assert "cannot read" in refusal()


def test_what_setup_has_written_in_every_release_loads():
    written = {
        "APP_ID": 12,
        "PRIVATE_KEY_FILE": "/Users/Zo\xeb/Library/Application Support/triagebot/app/private-key-12.pem",
        "WEBHOOK_SECRET": 'a#b"c',
        "GITHUB_API_URL": "https://api.github.com",
        "RUNNER_REPOSITORY": "me/macs",
        "PUBLIC_URL": "https://bot.example.org",
        "RUNNER_APP_ID": 13,
        "RUNNER_PRIVATE_KEY_FILE": "/keys/private-key-13.pem",
    }
    text = "".join(
        f"TRIAGEBOT_{name}={json.dumps(str(value), ensure_ascii=False)}\n" for name, value in written.items()
    )
    assert with_values(written) == text
    save(text)
    settings = Settings.load_for_serving()
    loaded = dict(settings, webhook_secret=settings.webhook_secret.get_secret_value())
    assert [str(loaded[name.lower()]) for name in written] == [str(value) for value in written.values()]


def test_the_environment_overrides_the_file_and_may_hold_the_runners_variables(monkeypatch):
    save(CLEAN)
    monkeypatch.setenv("TRIAGEBOT_WEBHOOK_SECRET", "other\n")
    monkeypatch.setenv("TRIAGEBOT_NIGHTLY_INDEX", "")
    monkeypatch.setenv("TRIAGEBOT_BUILDS_GB", "2.5")
    monkeypatch.setenv("TRIAGE_TEAM", "not ours")
    assert Settings.load_for_serving().webhook_secret.get_secret_value() == "other"
    monkeypatch.setenv("TRIAGEBOT_BUILDS_GB", "30GB")
    assert "a number of gigabytes" in refusal()


def test_serve_stops_at_a_mistake(monkeypatch):
    monkeypatch.setenv("TRIAGEBOT_SHADOW", "")
    with pytest.raises(BadInput, match=r"TRIAGEBOT_SHADOW .* it is empty"):
        serve(port=0, poll=True)


def test_other_commands_pass_over_what_they_do_not_need(monkeypatch):
    save("TRIAGEBOT_CI_LABEL=mine\nTRIAGEBOT_XYZZY=1\nnonsense here\n")
    monkeypatch.setenv("TRIAGEBOT_CI_LABEL", "")
    assert Settings.load().ci_label == "mine"


def test_serve_knows_every_variable_that_the_runner_reads():
    sources = "".join(path.read_text() for path in Path(repro_runner.__file__).parent.rglob("*.py"))
    read = set(re.findall(r'(?:TRIAGEBOT_|\{PREFIX\}|_read\(")([A-Z][A-Z_]+)', sources))
    assert {f"TRIAGEBOT_{name}" for name in read} == {*variables.FORMS, "TRIAGEBOT_DATA_DIR"}
