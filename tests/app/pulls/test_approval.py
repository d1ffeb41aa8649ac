import pytest

from triagebot.app.commands.pulls import doubt_about_head
from triagebot.github.models import GitHubComment, Head, PullRequest, WorkflowRun

WRITTEN = 1_000_000


@pytest.mark.parametrize(
    ("updated", "runs_began", "doubt"),
    [
        pytest.param(0, [-600], None, id="unchanged"),
        pytest.param(1, [-600, 5], None, id="dated a second late, and a label has started another run"),
        pytest.param(2, [3], "changed", id="pushed since"),
        pytest.param(2, [-600], "changed", id="returned to an older commit"),
        pytest.param(1, [4], "changed", id="pushed in the next second"),
        pytest.param(1, [], "no_ci", id="pushed in the next second, and read before CI began"),
    ],
)
def test_an_approval_holds_only_for_a_head_that_was_there_before_it(updated, runs_began, doubt):
    branch = Head(ref="fix", sha="a" * 40)
    pull = PullRequest(number=1, head=branch, base=branch, updated_at=WRITTEN + updated)
    runs = [WorkflowRun(id=1, created_at=WRITTEN + offset) for offset in runs_began]
    assert doubt_about_head(GitHubComment(id=1, created_at=WRITTEN), pull, runs) == doubt
