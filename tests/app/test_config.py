import re
from pathlib import Path

import pytest

from triagebot.app.config import BrokenConfig, RepositoryConfig, parse_config

EXAMPLE = (Path(__file__).parents[2] / ".github" / "triagebot.yml").read_bytes()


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


def test_a_typo_does_not_end_shadow_mode():
    assert parse_config(b"shadow: true\nbuidls: []").shadow
    assert parse_config(b"shadow_mode: true").shadow
    assert not parse_config(b"shadow: false\nbuidls: []").shadow
