"""Runs a search for the command line, and prints what it found."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from repro_runner.terminal import printable
from triagebot.cli import display
from triagebot.cli.flags import RunFlags
from triagebot.comment.searches.wording import sentences
from triagebot.report.spec import ReproSpec
from triagebot.usecases.searching import SearchAnswer, run_search


def search(
    kind: str, spec: ReproSpec, flags: RunFlags, arguments: Sequence[str], budget: float, *, commits: bool = False
) -> None:
    """A search that is interrupted still reports what it has."""
    so_far: list[SearchAnswer] = []

    def keep(answer: SearchAnswer) -> None:
        so_far[:] = [answer]
        if flags.out:
            answer.offline().save_result(flags.out)

    try:
        answer = run_search(kind, spec, flags.run_options(), arguments, budget, keep)
        if commits:
            keep(answer)
            answer = answer.narrowed_to_a_commit(flags.run_options())
    except KeyboardInterrupt:
        if so_far:
            _report(so_far[0], flags)
        raise
    _report(answer, flags)


def _report(answer: SearchAnswer, flags: RunFlags) -> None:
    try:
        if flags.out:
            answer.save(flags.out)
    finally:
        if flags.as_json:
            display.print_json(answer.summary())
        else:
            _show(answer)


def _show(answer: SearchAnswer) -> None:
    console, definition, found = Console(highlight=False), answer.definition, answer.found
    headline, *notes = sentences(answer.result, printable)
    console.print(Text(headline, style="bold"))
    heading, rows = definition.table(found, printable)
    if rows:
        console.print(display.table_of(rows, heading))
    for note in notes:
        console.print(Text(note))
    for pointer in definition.pointers(found, printable):
        console.print(Text(pointer), soft_wrap=True)
    if answer.narrowed:
        console.print(Text(answer.narrowed.sentence(printable), style="bold"))
    for listing in definition.listings(found):
        code = "".join(character if character.isprintable() or character == "\n" else " " for character in listing.code)
        console.print(Text(f"\n{code.rstrip()}"), soft_wrap=True)
