from contextlib import closing

import pytest

from tests.standin import REPOSITORY, GitHub
from triagebot.cli.ci_access import ci_access

TOKEN = "a-maintainers-token"


@pytest.fixture
def github(monkeypatch):
    """The stand-in, as a maintainer at the command line reaches it."""
    with closing(GitHub()) as github:
        github.tokens.add(TOKEN)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        monkeypatch.setenv("TRIAGEBOT_GITHUB_API_URL", github.url)
        monkeypatch.setenv("TRIAGEBOT_TORCH_SOURCE_URL", github.raw_url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield github
    assert github.violations == []


@pytest.fixture
def access(github):
    with ci_access(REPOSITORY) as access:
        yield access
