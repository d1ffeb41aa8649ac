"""Reading an issue and its comments from GitHub's REST API."""

from itertools import islice

from triagebot.errors import BadInput
from triagebot.github.connection import Connection
from triagebot.github.errors import GitHubError, Gone, NoAnswer, NotFound
from triagebot.github.tokens import explained, personal_connection
from triagebot.report.thread import MAX_PARTS, Thread
from triagebot.settings import Settings
from triagebot.sources.payloads import thread_from


def fetch_issue(repository: str, number: int, *, or_pull: bool = True) -> Thread:
    name = f"{repository}#{number}"
    with personal_connection() as connection:
        try:
            return _read(connection, f"/repos/{repository}/issues/{number}", name, or_pull)
        except NotFound:
            raise BadInput(f"{name}: no such issue; a private repository needs GITHUB_TOKEN") from None
        except Gone:
            raise BadInput(f"{name}: the issue was deleted") from None
        except NoAnswer as error:
            raise BadInput(f"cannot read {name} from {connection.url}: {error}") from None
        except GitHubError as error:
            raise BadInput(f"{name}: {explained(error)}") from None


def require_known_host(host: str | None, name: str) -> None:
    """A link to another server must not be looked up on github.com, where its number is something else."""
    is_elsewhere = host not in (None, "github.com", "www.github.com")
    if is_elsewhere and "github_api_url" not in Settings.load().model_fields_set:
        raise BadInput(f"{name} is not on github.com; for another server, set TRIAGEBOT_GITHUB_API_URL")


def _read(connection: Connection, path: str, name: str, or_pull: bool) -> Thread:
    issue = connection.send("GET", path)
    if not isinstance(issue, dict):
        raise BadInput(f"{name}: GitHub's answer is not an issue")
    if issue.get("pull_request") and not or_pull:
        raise BadInput("it is a pull request, not an issue")
    comments = []
    if issue.get("comments") != 0:
        # One more than the parser takes, so that it refuses the thread and never reads a part for the whole.
        comments = list(islice(connection.items(f"{path}/comments"), MAX_PARTS + 1))
    return thread_from(issue | {"comments": comments}, name)
