"""What is being checked: one commit of one pull request."""

from typing import Self

from repro_runner.records.base import Record
from triagebot.github.models import PullRequest
from triagebot.pulls.added_tests import AddedTests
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
    def of(cls, repository: str, pull: PullRequest, wheels: Wheels, added: AddedTests) -> Self:
        return cls(repository=repository, number=pull.number, is_stacked=pull.is_stacked, wheels=wheels, added=added)

    @property
    def builds(self) -> dict[str, CiWheel]:
        """By their names in a job, the base first."""
        return {BASE: self.wheels.base, HEAD: self.wheels.head}
