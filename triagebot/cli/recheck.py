"""`triagebot recheck`."""

from typing import Annotated

import typer

from triagebot.cli import options
from triagebot.cli.flags import RunFlags, print_json, with_run_flags

BUDGET = 8 * 3600  # a night


@with_run_flags
def recheck(
    source: Annotated[str, typer.Argument(metavar="FOLDER|OWNER/REPO", help="A folder of reports, or a repository.")],
    flags: RunFlags,
    label: Annotated[list[str] | None, typer.Option(help="Open issues with this label. Repeatable.")] = None,
    milestone: Annotated[str | None, typer.Option(help="Open issues in this milestone, by title or number.")] = None,
    budget: options.BudgetOption = BUDGET,
    fresh: Annotated[bool, typer.Option("--fresh", help="Run every report again, in place of resuming.")] = False,
) -> None:
    """Run many reports and give one table. It posts nothing, and resumes where it stopped."""
    from triagebot.recheck.listing import reports_in
    from triagebot.usecases.rechecking import Recheck

    work = Recheck(reports_in(source, label or [], milestone), flags.run_options(), fresh, budget)

    def print_table() -> None:
        if flags.as_json:
            print_json(work.table.summary())
        else:
            print(work.table.markdown(), end="", flush=True)

    try:
        work.run()
    except KeyboardInterrupt:
        print_table()
        raise
    print_table()
