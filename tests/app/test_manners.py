import pytest

from triagebot.app.posting import was_asked_for_a_repro
from triagebot.github.models import GitHubComment, GitHubIssue


@pytest.mark.parametrize(
    ("author", "body", "asked"),
    [
        ("maintainer", "Can you share a self-contained script?", True),
        ("maintainer", "Please also attach the code that reproduces this.", True),
        ("github-actions[bot]", "To investigate, we need a minimal reproducible example.", True),
        ("maintainer", "Do you have a reproducer?", True),
        ("maintainer", "Please share the output of collect_env. I cannot repro it.", False),
        ("maintainer", "Thanks for the repro.", False),
        ("passer-by", "> Could you provide a repro?\n\nSame here.", False),
        ("reporter", "Do you have a repro? I could not make one.", False),
    ],
)
def test_only_a_request_for_code_from_someone_else_counts(author, body, asked):
    issue = GitHubIssue(number=1, user={"login": "reporter"})
    assert was_asked_for_a_repro(issue, [GitHubComment(id=1, body=body, user={"login": author})]) == asked
