"""`triagebot verify`."""

from typing import TYPE_CHECKING, Annotated

import typer

from triagebot.cli.flags import RunFlags, print_json, with_run_flags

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
    from triagebot.usecases.verifying import verify_pull

    verification = verify_pull(pull, flags.run_options(), issues=issue or (), commit=commit)
    if flags.as_json:
        print_json(verification.summary())
    else:
        _show(verification)
    if flags.out:
        verification.save(flags.out)


def _show(verification: "PullAnswers") -> None:
    from triagebot.answer.terminal import show
    from triagebot.pulls import wording
    from triagebot.pulls.finding import NoWheels, short

    check = verification.check
    if isinstance(check, NoWheels):
        print(f"{verification.name} cannot be judged. {check.message}")
        return
    issues = [wording.issue_answer(issue) for issue in verification.answers]
    show(*issues, *wording.added_tests_answers(check, verification.test_results))
    print(f"\n{wording.what_ran(check)}")
    if verification.pushed_since:
        print(f"{short(verification.pushed_since)} has been pushed since, and was not run.")
