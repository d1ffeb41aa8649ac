"""Whether a maintainer's command meant the commit that a pull request has now. No I/O.

A comment does not say which commit its writer saw, and the author can push before the App reads it. Dates in commits
are the author's to choose, so only GitHub's own times count.
"""

from collections.abc import Sequence

from triagebot.github.models import GitHubComment, PullRequest, WorkflowRun
from triagebot.store.tables import Doubt

_UPDATE_LAG_SECONDS = 1  # GitHub can date a pull request's update a second after the comment that caused it


def doubt_about_head(command: GitHubComment, pull: PullRequest, runs_of_head: Sequence[WorkflowRun]) -> Doubt | None:
    """None if the pull request is unchanged since the command, and some workflow had started on its head by then.

    The first rules out a return to an older commit. The second rules out a new one in the second after the command.
    """
    if pull.updated_at > command.created_at + _UPDATE_LAG_SECONDS:
        return "changed"
    if not runs_of_head:
        return "no_ci"
    if min(run.created_at for run in runs_of_head) > command.created_at:
        return "changed"
    return None
