"""`triagebot verify`."""

from typing import TYPE_CHECKING, Annotated

import typer

from triagebot.cli.flags import RunFlags, with_run_flags

if TYPE_CHECKING:
    from triagebot.usecases.verifying import PullAnswers


@with_run_flags
def verify(
    pull: Annotated[str, typer.Argument(metavar="PULL", help="A pull request's URL, or owner/repo#N.")],
    flags: RunFlags,
    issue: Annotated[
        list[int] | None, typer.Option("--issue", min=1, help="Check this issue, not those that it names. Repeatable.")
    ] = None,
    commit: Annotated[
        str | None, typer.Option("--commit", metavar="SHA", help="Run nothing unless this commit is still its head.")
    ] = None,
) -> None:
    """Say whether a pull request fixes the issues that it names, on CI's wheels of its base and its head."""
    from triagebot.cli.display import print_json
    from triagebot.usecases.verifying import verify_pull

    verification = verify_pull(pull, flags.run_options(), issues=issue or (), commit=commit)
    if flags.as_json:
        print_json(verification.summary())
    else:
        print("\n".join(_lines(verification)))
    if flags.out:
        verification.save(flags.out)


def _lines(verification: "PullAnswers") -> list[str]:
    from repro_runner.terminal import printable
    from triagebot.comment.words.cases import cases_of
    from triagebot.comment.words.notes import notes
    from triagebot.comment.words.rows import OUTCOMES, rows_of
    from triagebot.pulls import wording
    from triagebot.pulls.finding import NoWheels, short
    from triagebot.pulls.guards import added_test_answers

    check = verification.check
    if isinstance(check, NoWheels):
        return [f"{verification.name} cannot be judged. {check.message}"]
    lines = []
    for answer in verification.answers:
        lines.append(wording.headline(answer, printable))
        deciding = answer.verdict.deciding if answer.verdict else None
        cases = cases_of(deciding.result, printable) if deciding else []
        for case in cases:
            prefix = f"{case.name}, " if len(cases) > 1 else ""
            for row in rows_of(case.result, printable):
                outcome = f"{OUTCOMES[row.outcome]} {row.count}".strip()
                lines.append(f"  {prefix}{row.build}: {outcome}; {row.evidence}".removesuffix("; "))
        if answer.spec and answer.verdict and deciding:
            lines += [f"  {note}" for note in notes(answer.spec, answer.verdict, printable)]
        lines.append("")
    lines += wording.about_tests(check, added_test_answers(check, verification.test_results), printable)
    lines.append(wording.what_ran(check))
    if verification.pushed_since:
        lines.append(f"{short(verification.pushed_since)} has been pushed since, and was not run.")
    return lines
