"""What is being checked: one commit of one pull request."""

from typing import Self

from repro_runner.records.checking import Record
from triagebot.github.errors import Refused
from triagebot.github.models import PullRequest
from triagebot.github.pulls import Pulls
from triagebot.pulls.added_tests import AddedTests, find_added_tests
from triagebot.pulls.finding import CiWheel, Wheels

BASE, HEAD = "base", "head"


class PullCheck(Record):
    repository: str
    number: int
    is_stacked: bool = False
    """Its head also holds the pull requests below it."""
    wheels: Wheels
    added: AddedTests = AddedTests()

    @classmethod
    def of(cls, pulls: Pulls, repository: str, pull: PullRequest, wheels: Wheels) -> Self:
        head = wheels.head.commit
        return cls(
            repository=repository,
            number=pull.number,
            is_stacked=_holds_others(pulls, pull, head),
            wheels=wheels,
            added=find_added_tests(pulls, pull, head),
        )

    @property
    def other_changes(self) -> str:
        """Name what the two wheels differ by besides this pull request. It is empty if they differ by nothing else."""
        others = []
        if self.wheels.behind:
            others.append(f"{self.wheels.skipped} of main")
        if self.is_stacked:
            others.append("the pull requests below it in its stack")
        return " and ".join(others)

    @property
    def builds(self) -> dict[str, CiWheel]:
        """By their names in a job, the base first."""
        return {BASE: self.wheels.base, HEAD: self.wheels.head}


def _holds_others(pulls: Pulls, pull: PullRequest, head: str) -> bool:
    """Say whether the head has changes from below it in a stack. Unless GitHub shows that it has none, it does."""
    if not pull.is_stacked:
        return False
    try:
        own_base = pulls.commits.compare(pull.base.ref, head).merge_base
        # ghstack gives even the lowest pull request a base with commits of its own, but they change no file.
        return bool(pulls.commits.compare(pull.target_branch, own_base).files)
    except Refused:
        return True
