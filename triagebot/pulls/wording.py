"""The sentences of a check, for its comment and for the terminal. `quote` makes a stranger's text safe there."""

from repro_runner.records.evidence import BuildResult
from triagebot.comment.text.prose import Quote, prose
from triagebot.pulls.answers import IssueAnswer
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import short
from triagebot.pulls.guards import AddedTestAnswer
from triagebot.pulls.jobs import MOST_TESTS

# None of these is one of GitHub's closing keywords before a number, since bots copy comments into commit messages.
_OPENINGS = {"fixes": "is fixed by this change", "does_not_fix": "is not fixed", "cannot_tell": "cannot be judged"}


def headline(answer: IssueAnswer, quote: Quote) -> str:
    sentence = f"#{answer.number} {_OPENINGS[answer.result]}: {answer.reason}"
    if answer.detail:
        sentence += f" ({prose(answer.detail, quote)})"
    return sentence + "."


def what_ran(check: PullCheck) -> str:
    wheels = check.wheels
    head = short(wheels.head.commit) + (", with any pull requests below it in its stack" if check.is_stacked else "")
    if not wheels.behind:
        return f"The head is {head}. The base is the merge base, {short(wheels.base.commit)}."
    return (
        f"The head is {head}. The merge base, {short(wheels.merge_base)}, has no CI wheel, so the base is "
        f"{short(wheels.base.commit)}, {wheels.skipped} before it."
    )


def about_test(answer: AddedTestAnswer, quote: Quote) -> str:
    name = quote(answer.name)
    if answer.base is None or answer.head is None:
        return f"{name} was not run."
    if answer.result == "guards":
        return f"{name} fails without the change ({_count(answer.base)}), and passes with it."
    if answer.result == "guards_nothing":
        return f"{name} passes without the change too, so it does not guard it."
    if answer.result == "fails_on_head":
        return f"{name} fails with the change ({_count(answer.head)})."
    if (answer.base.outcome, answer.head.outcome) == ("shows", "clear"):
        return f"{name} fails on the base and passes on the head, which differ by more than this change."
    unsettled = answer.base if answer.head.outcome == "clear" else answer.head
    why = prose(unsettled.reason or "no clear outcome", quote)
    return f"{name} gave no answer on the {unsettled.name}: {why}."


def about_tests(check: PullCheck, answers: list[AddedTestAnswer], quote: Quote) -> list[str]:
    sentences = [about_test(answer, quote) for answer in answers[:MOST_TESTS]]
    if len(answers) > MOST_TESTS:
        sentences.append(f"Only the first {MOST_TESTS} of {len(answers)} were run.")
    if check.added.unread:
        sentences.append(f"Not read for new tests: {quote(', '.join(check.added.unread))}.")
    return sentences


def _count(build: BuildResult) -> str:
    return f"{build.shown} of {build.trials} runs"
