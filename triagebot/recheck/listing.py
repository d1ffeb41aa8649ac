"""The reports of a folder, a label or a milestone."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from triagebot.errors import BadInput
from triagebot.sources.issues import github_client

SUFFIXES = (".md", ".py", ".ipynb", ".json")
PAGE = 100  # the most that GitHub gives
MAX_PAGES = 100  # GitHub refuses later page numbers
_REPOSITORY = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)


def reports_in(source: str, labels: list[str], milestone: str | None) -> dict[str, str]:
    """Each report's name in the table, and the REPORT that reads it."""
    if labels or milestone:
        if not _REPOSITORY.fullmatch(source):
            raise BadInput(f"--label and --milestone need a repository such as pytorch/pytorch, not {source}")
        reports = {name: name for name in _issues(source, labels, milestone)}
    elif Path(source).is_dir():
        files = sorted(path for path in Path(source).absolute().iterdir() if _is_report(path))
        reports = {path.name.encode(errors="replace").decode(): str(path) for path in files}
    else:
        raise BadInput(f"{source} is not a folder. For a repository, add --label or --milestone.")
    if not reports:
        raise BadInput(f"{source} has no such reports")
    return reports


def _is_report(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _issues(repository: str, labels: list[str], milestone: str | None) -> list[str]:
    try:
        with github_client() as client:
            query = {"state": "open"} | ({"labels": ",".join(labels)} if labels else {})
            query |= {"milestone": _milestone_number(client, repository, milestone)} if milestone else {}
            issues = [one for one in _listed(client, f"repos/{repository}/issues", query) if "pull_request" not in one]
            return [f"{repository}#{number}" for number in sorted({int(issue["number"]) for issue in issues})]
    except httpx.HTTPStatusError as error:
        hint = "a private repository and a higher rate limit need GITHUB_TOKEN"
        raise BadInput(f"cannot list {repository}: GitHub answered {error.response.status_code}; {hint}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise BadInput(f"cannot list {repository}: {str(error) or type(error).__name__}") from None
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"cannot list {repository}: GitHub's answer is not a list of issues") from None


def _milestone_number(client: httpx.Client, repository: str, wanted: str) -> str:
    milestones = list(_listed(client, f"repos/{repository}/milestones", {"state": "all"}))
    for field in ("title", "number"):
        for milestone in milestones:
            if str(milestone[field]) == wanted:
                return str(milestone["number"])
    raise BadInput(f"{repository} has no milestone {wanted}")


def _listed(client: httpx.Client, path: str, query: dict[str, str]) -> Iterator[Any]:
    """Pages are asked for by number, so that no Link header can send the token elsewhere."""
    for page in range(1, MAX_PAGES + 1):
        response = client.get(path, params={**query, "per_page": PAGE, "page": page}).raise_for_status()
        yield from (batch := response.json())
        if not batch or ("next" not in response.links and len(batch) < PAGE):
            return
