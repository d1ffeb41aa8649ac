"""The check of a pull request as Answers, as its one comment and as the JSON that `verify --json` prints."""

from collections.abc import Sequence

from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS, markdown
from triagebot.answer.model import Answer, Block, Footer, Heading, Json, Notes
from triagebot.answer.summary import summary_of
from triagebot.answer.text import Text, commit, vouched_for
from triagebot.answer.verdict import shortened, verdict_answer
from triagebot.answer.words.rows import machine_name
from triagebot.pulls.answers import IssueAnswer
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import short
from triagebot.pulls.guards import AddedTestAnswer, added_test_answers
from triagebot.pulls.jobs import MOST_TESTS

MOST_NOTES = 10  # on each issue, in the comment
# None of these is one of GitHub's closing keywords before a number, since bots copy comments into commit messages.
_OPENINGS = {
    "fixes": Text("is fixed by this change"),
    "does_not_fix": Text("is not fixed"),
    "cannot_tell": Text("cannot be judged"),
}
_FOOTER = Footer(Text("Measured on CI's wheels of both commits, and judged by fixed rules, with no language model."))


def issue_answer(issue: IssueAnswer) -> Answer:
    headline = Text("#{} {}: {}", issue.number, _OPENINGS[issue.result], vouched_for(issue.reason))
    if issue.detail:
        headline += Text(" ({:prose})", issue.detail)
    headline += Text(".")
    if not (issue.spec and issue.verdict and issue.verdict.deciding):
        return Answer(headline)
    of_the_run = verdict_answer(issue.spec, issue.verdict)
    return Answer(headline, of_the_run.tables, of_the_run.notes)


def added_tests_answers(check: PullCheck, test_results: Sequence[Result]) -> list[Answer]:
    """Give one answer about all the tests that the pull request adds, or none if there is nothing to say."""
    tests = added_test_answers(check, test_results)
    notes = [_about_test(test) for test in tests[:MOST_TESTS]]
    if len(tests) > MOST_TESTS:
        notes.append(Text("Only the first {} of {} were run.", MOST_TESTS, len(tests)))
    if check.added.unread:
        notes.append(Text("Not read for new tests: {}.", ", ".join(check.added.unread)))
    return [Answer(Text("The tests that it adds"), notes=notes)] if notes else []


def _about_test(test: AddedTestAnswer) -> Text:
    if test.base is None or test.head is None:
        return Text("{} was not run.", test.name)
    if test.result == "guards":
        return Text("{} fails without the change ({}), and passes with it.", test.name, _count(test.base))
    if test.result == "guards_nothing":
        return Text("{} passes without the change too, so it does not guard it.", test.name)
    if test.result == "fails_on_head":
        return Text("{} fails with the change ({}).", test.name, _count(test.head))
    if (test.base.outcome, test.head.outcome) == ("shows", "clear"):
        return Text("{} fails on the base and passes on the head, which differ by more than this change.", test.name)
    unsettled = test.base if test.head.outcome == "clear" else test.head
    why = unsettled.reason or "no clear outcome"
    return Text("{} gave no answer on the {:prose}: {:prose}.", test.name, unsettled.name, why)


def _count(build: BuildResult) -> Text:
    return Text("{} of {} runs", build.shown, build.trials)


def what_ran(check: PullCheck) -> Text:
    wheels = check.wheels
    head, base = commit(short(wheels.head.commit)), commit(short(wheels.base.commit))
    if check.is_stacked:
        head += Text(", with any pull requests below it in its stack")
    if not wheels.behind:
        return Text("The head is {}. The base is the merge base, {}.", head, base)
    return Text(
        "The head is {head}. The merge base, {merge_base}, has no CI wheel, so the base is {base}, {skipped:prose} "
        "before it.",
        head=head,
        merge_base=commit(short(wheels.merge_base)),
        base=base,
        skipped=wheels.skipped,
    )


def render_pull_comment(check: PullCheck, answers: Sequence[IssueAnswer], test_results: Sequence[Result] = ()) -> str:
    """Write the comment. The curves, and then the tables, are left out if it would be too long with them."""
    for has_tables, has_curves in ((True, True), (True, False), (False, False)):
        blocks: list[Block] = []
        for issue in answers:
            answer = issue_answer(issue)
            blocks.append(Heading(answer.headline))
            if has_tables and answer.tables:
                blocks += [shortened(table, charts=has_curves) for table in answer.tables]
                blocks.append(Notes([*answer.notes[:MOST_NOTES], *_on_the_machines(issue)]))
        for answer in added_tests_answers(check, test_results):
            blocks += [Heading(answer.headline), Notes(answer.notes)]
        comment = markdown([*blocks, what_ran(check), _FOOTER])
        if len(comment) <= MAX_COMMENT_CHARACTERS:
            break
    return comment


def _on_the_machines(issue: IssueAnswer) -> list[Text]:
    machines = [one.result.machine for one in issue.verdict.machines] if issue.verdict else []
    return [Text("Ran on {}, sandbox {}.", machine_name(machine), machine.sandbox) for machine in machines]


def pull_summary(check: PullCheck, answers: Sequence[IssueAnswer], test_results: Sequence[Result] = ()) -> Json:
    return {
        "pull": f"{check.repository}#{check.number}",
        "head": check.wheels.head.commit,
        "base": check.wheels.base.commit,
        "merge_base": check.wheels.merge_base,
        "issues": issues_summary(answers),
        "tests": [_test_summary(answer) for answer in added_test_answers(check, test_results)],
    }


def issues_summary(answers: Sequence[IssueAnswer]) -> Json:
    """Give each issue's JSON by its number. It has the keys of `run --json` too, if it could be read."""
    summaries = {}
    for answer in answers:
        of_the_run = summary_of(answer.spec, answer.verdict) if answer.spec and answer.verdict else {"verdict": None}
        headline = str(issue_answer(answer).headline)
        summaries[str(answer.number)] = {"result": answer.result, **of_the_run, "headline": headline}
    return summaries


def _test_summary(answer: AddedTestAnswer) -> Json:
    return {
        "name": answer.name,
        "file": answer.test.path,
        "result": answer.result,
        "base": answer.base and answer.base.outcome,
        "head": answer.head and answer.head.outcome,
        "headline": str(_about_test(answer)),
    }
