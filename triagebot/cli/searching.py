"""Runs a search for the command line, and prints what it found."""

from collections.abc import Sequence

from triagebot.answer.terminal import show
from triagebot.cli.flags import RunFlags, print_json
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
            print_json(answer.summary())
        else:
            show(answer.words())
