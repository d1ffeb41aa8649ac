"""The reports of a folder, a label or a milestone."""

import re
from pathlib import Path

from triagebot.errors import BadInput
from triagebot.github.connection import Connection
from triagebot.github.errors import GitHubError
from triagebot.github.tokens import explained, personal_connection

SUFFIXES = (".md", ".py", ".ipynb", ".json")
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
    query = {"state": "open"}
    if labels:
        query["labels"] = ",".join(labels)
    try:
        with personal_connection() as connection:
            if milestone:
                query["milestone"] = _milestone_number(connection, repository, milestone)
            listed = connection.items(f"/repos/{repository}/issues", **query)
            numbers = {int(issue["number"]) for issue in listed if "pull_request" not in issue}
    except GitHubError as error:
        raise BadInput(f"cannot list {repository}: {explained(error)}") from None
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"cannot list {repository}: GitHub's answer is not a list of issues") from None
    return [f"{repository}#{number}" for number in sorted(numbers)]


def _milestone_number(connection: Connection, repository: str, wanted: str) -> str:
    milestones = list(connection.items(f"/repos/{repository}/milestones", state="all"))
    for field in ("title", "number"):
        for milestone in milestones:
            if str(milestone[field]) == wanted:
                return str(milestone["number"])
    raise BadInput(f"{repository} has no milestone {wanted}")
