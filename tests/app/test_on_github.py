"""One report, from a person's token to the App's comment. docs/development.md says how to point it at real GitHub."""

import os
import sys
from contextlib import closing

import httpx
import pytest

from tests.app.material import headline
from tests.standin import REPOSITORY
from tests.standin.served import Served, eventually
from triagebot.app.issue.replies import is_marked
from triagebot.github.connection import HEADERS

_NAMES = ("repository", "token", "app_id", "private_key_file")
SCRATCH = {name: os.environ.get(f"TRIAGEBOT_TEST_GITHUB_{name.upper()}") for name in _NAMES}
SCRATCH_API_URL = os.environ.get("TRIAGEBOT_TEST_GITHUB_API_URL", "https://api.github.com")

TITLE = "triagebot's integration test: torch.dot raises an error"
BODY = """This fails:

```python
import torch

torch.dot(torch.ones(2), torch.ones(3))
```

```
RuntimeError: inconsistent tensor size, expected tensor [2] and src [3] to have the same number of elements
```
"""


@pytest.fixture(params=["stand-in", "real"])
def target(request, github):
    """The repository, a person's token for it, and the App's settings."""
    if request.param == "stand-in":
        github.tokens.add("a-persons-token")
        return REPOSITORY, "a-persons-token", {"github_api_url": github.url, "poll_seconds": 0.5}
    if not all(SCRATCH.values()):
        pytest.skip("needs TRIAGEBOT_TEST_GITHUB_REPOSITORY, _TOKEN, _APP_ID and _PRIVATE_KEY_FILE")
    settings = {name: SCRATCH[name] for name in ("app_id", "private_key_file")}
    return SCRATCH["repository"], SCRATCH["token"], settings | {"github_api_url": SCRATCH_API_URL, "poll_seconds": 5}


@pytest.mark.long
@pytest.mark.github
def test_a_report_gets_its_comment(target, github, tmp_path):
    repository, token, settings = target
    arguments = ("--poll", "--device=cpu", f"--build=stable={sys.executable}")
    app = Served(github, tmp_path, *arguments, repositories=repository, webhook_secret=None, **settings)
    headers = HEADERS | {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        base_url=f"{settings['github_api_url']}/repos/{repository}", headers=headers, timeout=30
    ) as person:
        number = person.post("/issues", json={"title": TITLE, "body": BODY}).raise_for_status().json()["number"]

        def comments():
            return person.get(f"/issues/{number}/comments").raise_for_status().json()

        try:
            with closing(app.start()):
                eventually(lambda: app.events("post_sent"), seconds=300)
                app.settle()
            (comment,) = eventually(comments, seconds=60)
        finally:
            person.patch(f"/issues/{number}", json={"state": "closed"}).raise_for_status()
    assert comment["user"]["type"] == "Bot" and is_marked(comment["body"])
    assert "reproducible" in headline(comment["body"])
