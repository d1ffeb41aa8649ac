"""Whether each test that a pull request adds fails without its change."""

from collections.abc import Sequence
from typing import Literal

from repro_runner.records.checking import Record
from repro_runner.records.claims import DisabledTest
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.pulls.answers import as_asked
from triagebot.pulls.check import PullCheck

GuardKind = Literal["guards", "guards_nothing", "fails_on_head", "cannot_tell"]

_WORST_FIRST: tuple[GuardKind, ...] = ("fails_on_head", "cannot_tell", "guards", "guards_nothing")


class AddedTestAnswer(Record):
    test: DisabledTest
    result: GuardKind
    base: BuildResult | None = None
    head: BuildResult | None = None
    """Both are None for a test that was not run."""

    @property
    def name(self) -> str:
        return f"{self.test.suite}.{self.test.name}"


def added_test_answers(check: PullCheck, results: Sequence[Result]) -> list[AddedTestAnswer]:
    """`results` has one Result for each machine. A test that fails on the base of any one of them guards something."""
    machines = [as_asked(result, check).programs() for result in results]
    answers = []
    for index, test in enumerate(check.added.tests):
        on_each = [_answer(check, test, *programs[index].builds) for programs in machines if index < len(programs)]
        not_run = AddedTestAnswer(test=test, result="cannot_tell")
        answers.append(min(on_each, key=lambda answer: _WORST_FIRST.index(answer.result), default=not_run))
    return answers


def _answer(check: PullCheck, test: DisabledTest, base: BuildResult, head: BuildResult) -> AddedTestAnswer:
    kind: GuardKind = "cannot_tell"
    if head.outcome == "shows":
        kind = "fails_on_head"
    elif head.outcome == "clear" and base.outcome == "shows" and not check.other_changes:
        kind = "guards"
    elif head.outcome == base.outcome == "clear":
        kind = "guards_nothing"
    return AddedTestAnswer(test=test, result=kind, base=base, head=head)
