import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from triagebot.app.issue.config import BrokenConfig, RepositoryConfig, load_config, parse_config
from triagebot.github.issues import Issues

EXAMPLE = (Path(__file__).parents[3] / ".github" / "triagebot.yml").read_bytes()


@pytest.mark.parametrize("text", [b"", b"# nothing yet\n", EXAMPLE])
def test_an_empty_file_and_the_example_give_the_defaults(text):
    assert parse_config(text) == RepositoryConfig()


def test_the_example_shows_every_setting_in_a_form_that_works():
    config = parse_config(re.sub(rb"(?m)^# (?=\w+:( \[|$)|  )", b"", EXAMPLE))
    assert not isinstance(config, BrokenConfig)
    assert config.model_fields_set == set(RepositoryConfig.model_fields)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"shadow: false\nbuilds: [stable", "line 2"),
        (b"- stable", "key: value"),
        (b"builds: [stable]\nbuilds: [nightly]", "line 2: builds is set twice"),
        (b"verdict_labels: {held: a, held: b}", "held is set twice"),
        (b"buidls:", "did you mean builds?"),
        (b"buidls: [stable]", "did you mean builds?"),
        (b"builds: [2.10]", "in quotes"),
        (b"builds: [mine=/bin/sh]", "is not reported, stable, nightly or a version"),
        (b"builds: stable", "builds: Input should be a valid list"),
        (b"extra_packages: ['--index-url=x']", "not a plain name"),
        (b"verdict_labels: {fixd: x}", "verdict_labels.fixd"),
        (b"runners: [m1]", "runners.0"),
        (b"builds: !!python/name:os.system", "line 1"),
        (b"\xff\x00\xfe", "not YAML"),
    ],
)
def test_a_bad_file_is_explained(text, problem):
    assert problem in parse_config(text).problem


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_good_file_is_read_in_each_encoding(encoding):
    assert parse_config("shadow: true\r\n".encode(encoding)) == RepositoryConfig(shadow=True)


@pytest.mark.parametrize(
    "text",
    [
        "shadow: true\nbuidls: []",
        "shadow: true\nshadow: false",
        "shadow: false\n'shadow': true",
        "<<<<<<< ours\nshadow: false\n=======\nshadow: true\n>>>>>>> theirs",
        "{shadow: true, buidls: []}",
        "shadow: false\n---\nshadow: true",
        "shadow: false\nshadwo: true",
        "verdict_labels:\n  shadow: true",
        "shadow_mode: true",
        "Shadow: true",
        "shadow = true",
        "shadow:true",
        "shadow:",
        "shadow: 'false'",
        "dry_run: true",
        "<html>Bad gateway</html>",
        "- stable",
    ],
)
def test_a_broken_file_that_might_ask_for_shadow_mode_gets_it(text):
    for encoding in ENCODINGS:
        config = parse_config(text.encode(encoding))
        assert isinstance(config, BrokenConfig) and config.shadow, encoding


@pytest.mark.parametrize(
    "reply", [[], {"type": "symlink", "target": "gone"}, {"type": "file", "encoding": "none", "content": ""}]
)
def test_a_file_whose_content_github_does_not_send_gets_shadow_mode(reply):
    config = load_config(Issues(SimpleNamespace(send=lambda *request: reply), "pytorch/pytorch"))
    assert isinstance(config, BrokenConfig) and config.shadow


def test_a_file_that_cannot_be_decoded_gets_shadow_mode():
    assert parse_config("shadow: false # café".encode("latin-1")).shadow


@pytest.mark.parametrize(
    "text",
    [b"shadow: false  # live\nnonsense", b"# shadow: true\nbuidls: []", b"builds: [stable", EXAMPLE + b"colour: red"],
)
def test_a_broken_file_that_surely_leaves_shadow_mode_off_can_be_reported(text):
    config = parse_config(text)
    assert isinstance(config, BrokenConfig) and not config.shadow


@pytest.mark.parametrize("key", sorted(RepositoryConfig.model_fields.keys() - {"shadow"}))
def test_an_empty_key_has_its_default(key):
    assert parse_config(f"{key}:\nshadow: true".encode()) == RepositoryConfig(shadow=True)
