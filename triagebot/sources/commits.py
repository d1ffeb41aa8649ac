"""From a build's own commit to the commit on PyTorch's main branch that it was made from."""

import re
from typing import Any

import httpx

from triagebot.errors import BadInput
from triagebot.sources.issues import github_client

REPOSITORY = "pytorch/pytorch"
SECONDS = 5  # a link is not worth waiting for
# A release branch gains a few hundred commits. The nightly branch left main years ago, so its merge base is no answer.
MOST_ON_A_BRANCH = 1000
_COMMIT = re.compile(r"[0-9a-f]{40}")
_NIGHTLY_SUBJECT = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")


def main_commit(commit: str) -> str | None:
    """What a nightly's subject names, or else the merge base. None if GitHub does not say, for whatever reason."""
    if not _COMMIT.fullmatch(commit):
        return None
    try:
        with github_client() as client:
            found = _look_up(client, commit)
        return found if found and _COMMIT.fullmatch(found) else None
    except (httpx.HTTPError, httpx.InvalidURL, BadInput, ValueError, LookupError, TypeError, AttributeError):
        return None


def _look_up(client: httpx.Client, commit: str) -> str | None:
    def get(path: str) -> Any:
        return client.get(f"repos/{REPOSITORY}/{path}", timeout=SECONDS).raise_for_status().json()

    subject = get(f"git/commits/{commit}")["message"].partition("\n")[0]
    if "nightly release" in subject:
        named = _NIGHTLY_SUBJECT.match(subject)
        return named[1] if named else None
    comparison = get(f"compare/main...{commit}?per_page=1")
    return comparison["merge_base_commit"]["sha"] if comparison["ahead_by"] <= MOST_ON_A_BRANCH else None
